//! The CUDA driver and the simulated GPU, behind one seam.

mod backend;
mod cuda;
mod host_memory;
mod machine;
mod nvml;
mod sim;
mod sizes;

pub use backend::Backend;
pub use cuda::{Cuda, HEAP_PTX, STOCK_PTX, inspect_cuda};
pub use host_memory::{HostMeter, available_host_memory, pinned_by, system_shmem};
pub use machine::{Device, Gpu, Host};
pub use nvml::{Card, OwnMeter};
pub use sim::Sim;
pub use sizes::{BATCH, BLOCK};
