//! Starts the embedded Python worker for a framework.

use super::Framework;
use std::path::Path;
use std::process::Command;

/// Inherited variables that start like this would change what an allocator does, so they are removed.
pub const SCRUBBED: &[&str] = &[
    "PYTORCH_",
    "CUPY_GPU_MEMORY_LIMIT",
    "CUPY_ENABLE_UMP",
    "NUMBA_CUDA_M",
    "NUMBA_ENABLE_CUDASIM",
    "NUMBA_DISABLE_CUDA",
    "XLA_PYTHON_CLIENT_",
    "XLA_CLIENT_",
    "XLA_FLAGS",
    "JAX_PLATFORM",
    "TF_FORCE_",
    "TF_GPU_",
    "TF_CUDA_MALLOC_",
    "CUBLAS_WORKSPACE_CONFIG",
    "CUBLASLT_WORKSPACE_SIZE",
];

/// The names and sources of the modules that drive `library`, each after those that it imports.
pub fn modules(library: Framework) -> [(String, &'static str); 3] {
    let adapter = match library {
        Framework::Torch => include_str!("memback_torch.py"),
        Framework::Cupy => include_str!("memback_cupy.py"),
        Framework::Numba => include_str!("memback_numba.py"),
        Framework::Jax => include_str!("memback_jax.py"),
    };
    [
        ("memback_driver".into(), include_str!("memback_driver.py")),
        ("memback_adapter".into(), include_str!("memback_adapter.py")),
        (format!("memback_{library}"), adapter),
    ]
}

/// `settings` is a JSON object for `serve.py`, to which the modules are added.
pub fn python_command(python: &Path, library: Framework, mut settings: serde_json::Value) -> Command {
    settings["library"] = library.to_string().into();
    settings["modules"] = serde_json::json!(modules(library));
    let mut command = Command::new(python);
    command.args(["-c", include_str!("serve.py"), &settings.to_string()]);
    command
}
