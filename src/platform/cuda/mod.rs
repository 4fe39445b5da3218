//! The real driver. Every call goes through the macro in `library`.

#[macro_use]
mod library;
mod backend;
mod callback;
mod capture;
mod heap;
mod inspect;
mod kernels;
mod memory;
mod nvml;
mod objects;
mod observer;
mod pointers;
mod processes;
mod registered;
mod stubs;

pub use backend::Cuda;
pub use heap::HEAP_BLOCKS_PTX;
pub use inspect::inspect_cuda;
pub use kernels::{HEAP_PTX, STOCK_PTX};
pub use nvml::Card;
pub use observer::CudaObserver;
pub use pointers::check_addresses;
pub use registered::RegisteredPages;
pub use stubs::{LIBRARY_PATH, library_path_without_stubs};
