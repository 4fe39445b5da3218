//! What a stack says of its buffers: which library asked for them, and what they are for.

use super::frames::{SYSTEM_LIBRARIES, has_any};
use super::{Frame, Layer};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// By a part of its path, the library that takes each framework's segments from the driver.
const CACHES: [(&str, Layer); 4] = [
    ("/libc10_cuda", Layer::Torch),
    ("/cupy/cuda/memory.", Layer::Cupy),
    ("/xla_cuda_plugin", Layer::Jax),
    ("/jax_plugins/", Layer::Jax),
];
const LIBRARIES: [(&str, &str); 9] = [
    ("/libcublas", "cuBLAS"),
    ("/libcudnn", "cuDNN"),
    ("/libcufft", "cuFFT"),
    ("/libcurand", "cuRAND"),
    ("/libcusolver", "cuSOLVER"),
    ("/libcusparse", "cuSPARSE"),
    ("/libnccl", "NCCL"),
    ("/libnpp", "NPP"),
    ("/libnvjpeg", "nvJPEG"),
];
/// Allocators whose buffers cannot be followed: a name, parts of their paths, and a part of their functions' names.
const ALLOCATORS: [(&str, &[&str], &str); 4] = [
    ("TensorFlow", &["/libtensorflow", "/tensorflow/"], "tensorflow::"),
    ("ONNX Runtime", &["/libonnxruntime", "/onnxruntime/"], "onnxruntime::"),
    ("RMM", &["/librmm", "/rmm/"], "rmm::mr::"),
    ("a pluggable allocator", &[], "CUDAPluggableAllocator"),
];
/// Parts of the names of functions that fill a pool.
const POOLS: [&str; 3] = ["pool_memory_resource", "arena_memory_resource", "BFC"];

/// Who made a call to the driver, other than the program itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Caller {
    /// A framework's cache, whose own buffers can be followed.
    Cache(Layer),
    /// An allocator whose own cannot. Unless it is known to be a pool, it may pass each request on.
    Allocator {
        name: &'static str,
        is_a_pool: bool,
    },
    Library(&'static str),
}

pub fn caller_of(frames: &[Arc<Frame>]) -> Option<Caller> {
    let is_plumbing =
        |frame: &Frame| has_any(&frame.library, SYSTEM_LIBRARIES) || has_any(&frame.library, &["/cupy_backends/"]);
    let direct = &frames.iter().find(|frame| !is_plumbing(frame))?.library;
    let cache = CACHES.iter().find(|(part, _)| has_any(direct, &[part])).map(|(_, layer)| Caller::Cache(*layer));
    let library = || LIBRARIES.iter().find(|(part, _)| has_any(direct, &[part])).map(|(_, name)| Caller::Library(name));
    let calls = |frame: &Frame, part: &str| frame.function.as_ref().is_some_and(|name| name.contains(part));
    let allocator = || {
        let (name, ..) = ALLOCATORS.iter().find(|(_, paths, function)| {
            let is_in_it = |frame: &Arc<Frame>| {
                has_any(&frame.library, paths) || has_any(&frame.file, paths) || calls(frame, function)
            };
            // What the user's own Python allocates beneath a framework's callback is not the framework's.
            frames.iter().take_while(|frame| frame.library.is_some() || !frame.is_users_own()).any(is_in_it)
        })?;
        let is_a_pool = frames.iter().any(|frame| POOLS.iter().any(|part| calls(frame, part)));
        Some(Caller::Allocator { name, is_a_pool })
    };
    cache.or_else(library).or_else(allocator)
}

/// Whether this call is from PyTorch's or CuPy's cache of pinned memory, whose own buffers cannot be followed.
pub fn is_in_a_pinned_cache(frames: &[Arc<Frame>]) -> Option<Layer> {
    frames.iter().find_map(|frame| match &frame.function {
        Some(name) if name.contains("CachingHostAllocator") => Some(Layer::Torch),
        _ => has_any(&frame.library, &["/cupy/cuda/pinned_memory."]).then_some(Layer::Cupy),
    })
}

/// Whether this call is from XLA's or PyTorch's pool of events, which makes one only when all that it has are in use.
pub fn is_in_a_pool_of_events(frames: &[Arc<Frame>]) -> bool {
    frames.iter().any(|frame| has_any(&frame.function, &["EventPool::"]))
}

/// Whether PyTorch makes this call as it gets a handle or a workspace for cuBLAS.
pub fn sets_up_cublas(frames: &[Arc<Frame>]) -> bool {
    frames.iter().any(|frame| has_any(&frame.function, &["getCurrentCUDABlasHandle", "getCUDABlasLtWorkspace"]))
}

/// Whether cuBLAS is multiplying matrices. It loads each of its kernels when a shape first calls for it.
pub fn is_in_a_matmul(frames: &[Arc<Frame>]) -> bool {
    frames.iter().any(|frame| has_any(&frame.library, &["/libcublas"]) && has_any(&frame.function, &["Matmul"]))
}

/// What one of PyTorch's tensors is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Parameters,
    Gradients,
    OptimizerState,
    /// What a module's forward pass has made.
    Activations,
    /// What an autograd graph keeps for a backward pass. Only Python can say so.
    SavedActivations,
}

/// A call that makes one step's tensors, layer by layer: of a module, of `backward`, of `step` or of a constructor.
#[derive(Clone, Copy, Debug)]
pub struct ModelCall {
    /// A constructor of the user's own has none.
    pub role: Option<Role>,
    /// The position of its frame.
    pub position: usize,
}

/// `None` if the frame is no such call.
fn role_in(frame: &Frame) -> Option<Option<Role>> {
    let is_in = |part: &str| has_any(&frame.file, &[part]);
    Some(match frame.function.as_deref()? {
        "_call_impl" if is_in("/torch/nn/modules/") => Some(Role::Activations),
        "_apply" | "__init__" if is_in("/torch/nn/modules/") => Some(Role::Parameters),
        "from_pretrained" => Some(Role::Parameters),
        "_engine_run_backward" | "backward" | "grad" if is_in("/torch/autograd/") => Some(Role::Gradients),
        _ if is_in("/torch/optim/optimizer.py") => Some(Role::OptimizerState),
        "__init__" | "deepcopy" => None,
        _ => return None,
    })
}

/// Whether the user's code was called by an optimiser's `step`, as Lightning calls a whole training step.
pub fn is_in_an_optimizers_closure(frames: &[Arc<Frame>]) -> bool {
    let inner = frames.iter().position(|frame| role_in(frame) == Some(Some(Role::OptimizerState)));
    frames[..inner.unwrap_or(0)].iter().any(|frame| frame.is_users_own())
}

/// The innermost such frame says what the tensor is for, and the outermost of its sort is the call.
pub fn call_in(frames: &[Arc<Frame>]) -> Option<ModelCall> {
    let mut roles = frames.iter().filter_map(|frame| role_in(frame));
    let role = roles.clone().flatten().next();
    roles.next()?;
    let is_building = |role: Option<Role>| matches!(role, None | Some(Role::Parameters));
    let is_of_its_sort = |other: Option<Role>| other == role || (is_building(other) && is_building(role));
    let position = frames.iter().rposition(|frame| role_in(frame).is_some_and(is_of_its_sort))?;
    Some(ModelCall { role, position })
}
