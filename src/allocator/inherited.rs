//! The environment variables that a worker does not inherit, since they would change its readings.

use crate::case::ENV_NAMES;
use std::ffi::OsStr;

/// Beside the names that a case can set, these are the beginnings of others with the same kind of effect.
const PREFIXES: &[&str] = &[
    "CUDA_DEVICE_MAX_",
    "CUDA_MODULE_",
    "PYTORCH_",
    "CUPY_ENABLE_UMP",
    "NUMBA_CUDA_M",
    "NUMBA_ENABLE_CUDASIM",
    "NUMBA_DISABLE_CUDA",
    "XLA_PYTHON_CLIENT_",
    "XLA_CLIENT_",
    "XLA_FLAGS",
    "JAX_PLATFORM",
    "RMM_",
    "TF_FORCE_",
    "TF_GPU_",
    "TF_CUDA_MALLOC_",
    "CUBLASLT_WORKSPACE_SIZE",
];

pub fn is_allocator_setting(name: &OsStr) -> bool {
    ENV_NAMES.iter().chain(PREFIXES).any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
}
