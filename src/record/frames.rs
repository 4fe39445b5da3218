//! Which frame of a stack is to blame: the innermost of the user's own code.

use super::{Frame, Layer};

/// A path with one of these in it belongs to something that was installed.
const INSTALLED: &[&str] = &[
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3",
    "/lib64/python3",
    "/usr/include/",
    "/include/c++/",
    "/lib/gcc/",
    "/usr/local/cuda",
    "/opt/cuda",
    "/targets/x86_64-linux/",
    "/targets/sbsa-linux/",
    "/rustc/",
    "/rustlib/",
    "/.cargo/registry/",
    "/.cargo/git/",
    "/cargo/registry/",
    "/torchinductor_",
];
/// Libraries that may come with their lines, and are never the user's.
const SYSTEM_LIBRARIES: &[&str] = &[
    "/libcuda.so",
    "/libcudart",
    "/libc.so",
    "/libpthread",
    "/libstdc++",
    "/libffi",
    "/libpython",
    "/bin/python",
    "/ld-linux",
];
const PACKAGES: &[&str] = &["/site-packages/", "/dist-packages/"];
const FRAMEWORKS: &[&str] = &["/torch/", "/cupy/", "/jax/", "/numba/", "/numba_cuda/"];

/// By a part of its path, the library that takes each framework's segments from the driver.
const CACHES: [(&str, Layer); 3] =
    [("/libc10_cuda", Layer::Torch), ("/cupy/cuda/memory.", Layer::Cupy), ("/xla_cuda_plugin", Layer::Jax)];

fn has_any(path: &Option<String>, parts: &[&str]) -> bool {
    // A relative path may start with the part.
    path.as_ref().is_some_and(|path| parts.iter().any(|part| path.contains(part) || path.starts_with(&part[1..])))
}

impl Frame {
    pub fn is_users_own(&self) -> bool {
        // Python names code that has no file in angle brackets. Of those, only a program given as text is the user's.
        let is_real = |file: &String| !file.starts_with('<') || file == "<stdin>";
        self.file.as_ref().is_some_and(is_real)
            && self.line > Some(0)
            && !has_any(&self.file, INSTALLED)
            && !self.is_in_a_library()
    }

    fn is_in_a_library(&self) -> bool {
        has_any(&self.library, INSTALLED) || has_any(&self.library, SYSTEM_LIBRARIES)
    }

    /// Whether it is in the CUDA runtime, which is often linked into the program itself.
    fn is_in_the_runtime(&self) -> bool {
        let is_runtime = |name: &String| {
            let is_call = name.strip_prefix("cuda").is_some_and(|rest| rest.starts_with(char::is_uppercase));
            is_call || name.contains("cudart")
        };
        self.function.as_ref().is_none_or(is_runtime)
    }

    /// `serve.py:19`, or the library if there is no line.
    pub fn place(&self) -> String {
        match (&self.file, self.line, &self.library) {
            (Some(file), Some(line), _) => format!("{}:{line}", shortened(file)),
            (Some(file), None, _) => shortened(file).into(),
            (None, _, Some(library)) => library.rsplit('/').next().unwrap_or_default().into(),
            (None, _, None) => self.function.clone().unwrap_or_else(|| "an unknown place".into()),
        }
    }
}

impl std::fmt::Display for Frame {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.function {
            Some(function) if self.file.is_some() || self.library.is_some() => {
                write!(f, "{} ({})", crate::text::clipped(function, 80), self.place())
            }
            _ => f.write_str(&self.place()),
        }
    }
}

/// A path from the current folder, or from the folder of installed packages.
fn shortened(file: &str) -> &str {
    let here = std::env::current_dir().unwrap_or_default();
    let below_here = std::path::Path::new(file).strip_prefix(here).ok().and_then(|path| path.to_str());
    file.rsplit_once("-packages/").map(|(_, rest)| rest).or(below_here).unwrap_or(file)
}

/// The position of the frame to blame. Where none is the user's own, the nearest thing to it is.
pub fn blamed(frames: &[Frame]) -> Option<usize> {
    let is_python = |frame: &Frame| frame.library.is_none() && frame.file.is_some();
    let is_in_a_package = |frame: &Frame| is_python(frame) && has_any(&frame.file, PACKAGES);
    let choices: [&dyn Fn(&Frame) -> bool; 7] = [
        &Frame::is_users_own,
        &|frame| frame.file.as_deref() == Some("<string>"),
        &|frame| is_in_a_package(frame) && !has_any(&frame.file, FRAMEWORKS),
        &|frame| frame.library.is_some() && !frame.is_in_a_library() && !frame.is_in_the_runtime(),
        &is_in_a_package,
        &|frame| !has_any(&frame.library, SYSTEM_LIBRARIES),
        &|_| true,
    ];
    choices.into_iter().find_map(|choice| frames.iter().position(choice))
}

/// The framework whose cache made this call to the driver, if one did.
pub fn cache_of(frames: &[Frame]) -> Option<Layer> {
    let caller = frames
        .iter()
        .find(|frame| !has_any(&frame.library, SYSTEM_LIBRARIES) && !has_any(&frame.library, &["/cupy_backends/"]))?;
    CACHES.iter().find(|(part, _)| has_any(&caller.library, &[part])).map(|(_, layer)| *layer)
}

/// Whether this call is from PyTorch's or CuPy's cache of pinned memory, whose own buffers cannot be followed.
pub fn is_in_a_pinned_cache(frames: &[Frame]) -> bool {
    let is_torch = |frame: &Frame| frame.function.as_ref().is_some_and(|name| name.contains("CachingHostAllocator"));
    frames.iter().any(|frame| is_torch(frame) || has_any(&frame.library, &["/cupy/cuda/pinned_memory."]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    /// `function library file`, with `-` for what is missing.
    fn frame(text: &str) -> Frame {
        let parts: Vec<Option<String>> = text.split(' ').map(|part| (part != "-").then(|| part.into())).collect();
        Frame {
            function: parts[0].clone(),
            library: parts[1].clone(),
            file: parts[2].clone(),
            line: Some(1),
            source: Vec::new(),
        }
    }

    #[rstest]
    #[case::python(&["forward - /v/lib/python3.12/site-packages/torch/a.py", "f - <frozen>", "step - /w/a.py", "main - /w/a.py"], 2)]
    #[case::an_extension(&["- /l/libcudart.so.13 -", "make /w/ext.so /w/ext.cu", "step - /w/a.py"], 1)]
    #[case::a_header(&["cudaMalloc /w/a -", "cudaMalloc<int> /w/a /usr/local/cuda/include/cuda_runtime.h", "step /w/a /w/a.cu"], 2)]
    #[case::rust(&["alloc /w/a /h/.cargo/registry/src/cudarc/a.rs", "step /w/a /w/src/main.rs"], 1)]
    #[case::no_lines(&["libcudart_static_1 /w/a -", "cudaMalloc /w/a -", "decode /w/a -", "main /w/a -"], 2)]
    #[case::an_installed_program(&["f - /v/site-packages/torch/a.py", "serve - /v/site-packages/server/a.py"], 1)]
    #[case::a_librarys_thread(&["- /v/site-packages/torch/a.so -", "pin - /v/site-packages/torch/a.py", "run - /usr/lib/python3.12/threading.py"], 1)]
    fn the_frame_to_blame(#[case] frames: &[&str], #[case] position: usize) {
        assert_eq!(blamed(&frames.iter().map(|text| frame(text)).collect::<Vec<_>>()), Some(position));
    }
}
