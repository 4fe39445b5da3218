//! The CUDA driver and the simulated GPU, behind one seam, with their meters and planted faults.

mod cuda;
mod fault;
mod faulty;
mod host_memory;
mod machine;
mod nvml;
mod sim;

pub use cuda::{Cuda, HEAP_PTX, STOCK_PTX, inspect_cuda};
pub use fault::{Fault, FaultName};
pub use faulty::Faulty;
pub use host_memory::{HostMeter, available_host_memory, pinned_by, system_shmem};
pub use machine::{Device, Gpu, Host, Machine};
pub use nvml::{Card, OwnMeter};
pub use sim::Sim;
