//! A simulated GPU that follows the rules measured on an H100, and for managed memory those that
//! NVIDIA's open kernel driver shows.

mod backend;
mod card;
mod heap;
mod observer;
mod pool;
mod pose;
mod space;

pub use backend::Sim;
pub use observer::SimObserver;
pub use pose::Pose;
