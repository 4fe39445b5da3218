//! Sites at which growth is meant.

use crate::trace::{Frame, blamed};
use std::path::Path;
use std::sync::Arc;

/// A file, a `FILE:LINE`, a function or a library.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ignore(pub String);

impl Ignore {
    /// A line or a function matches anywhere in a stack. A file or a library must be the site or lie beneath it,
    /// since every stack leads back to the main file.
    pub fn matches(&self, frames: &[Arc<Frame>]) -> bool {
        let beneath = &frames[..blamed(frames).map_or(0, |position| position + 1)];
        frames.iter().any(|frame| self.is_line(frame) || self.is_function(frame))
            || beneath.iter().any(|frame| is_file(frame, &self.0) || self.is_library(frame))
    }

    fn is_line(&self, frame: &Frame) -> bool {
        let is_it = |(file, line): (&str, &str)| {
            is_file(frame, file) && frame.line.is_some() && line.parse().ok() == frame.line
        };
        self.0.rsplit_once(':').is_some_and(is_it)
    }

    /// With or without its namespace and its parameters.
    fn is_function(&self, frame: &Frame) -> bool {
        let Some(name) = frame.function.as_deref().and_then(|name| name.split('(').next()) else { return false };
        name.strip_suffix(&self.0).is_some_and(|before| before.is_empty() || before.ends_with("::"))
    }

    /// `libcudnn.so.9`, `libcudnn` and `cuDNN` all match the files of cuDNN, and `timm` that package.
    fn is_library(&self, frame: &Frame) -> bool {
        let wanted = self.0.to_lowercase();
        let file = frame.library.as_deref().and_then(|path| path.rsplit('/').next()).unwrap_or_default().to_lowercase();
        let starts = |name: &str| {
            name.strip_prefix(&wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '_', '-']))
        };
        let is_in_the_package = |path: &String| path.contains(&format!("-packages/{}/", self.0));
        starts(&file)
            || file.strip_prefix("lib").is_some_and(starts)
            || frame.file.iter().chain(&frame.library).any(is_in_the_package)
    }
}

/// The path may be given from any of its folders on.
fn is_file(frame: &Frame, path: &str) -> bool {
    let path = path.trim_start_matches("./");
    !path.is_empty()
        && frame.file.as_ref().is_some_and(|file| Path::new(file).ends_with(path) || Path::new(path).ends_with(file))
}
