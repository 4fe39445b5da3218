//! Turns the hook's stacks into functions, files and lines, and adds the user's source to them.

use super::Frame;
use super::install::FOLDER_PREFIX;
use super::secrets::hide_in_code;
use crate::text::clipped;
use addr2line::Loader;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::Path;
use std::time::SystemTime;

/// How many lines are kept on each side of a frame's own.
const LINES_AROUND: u32 = 2;
const LONGEST_LINE: usize = 300;
const LARGEST_SOURCE: u64 = 8 << 20;
/// A trace can name any file, and only source code belongs in a report.
const SOURCE_EXTENSIONS: &[&str] = &[
    "py", "pyx", "c", "cc", "cpp", "cxx", "cu", "cuh", "h", "hh", "hpp", "inl", "rs", "go", "jl", "zig", "f90", "cuf",
];

#[derive(Default)]
pub struct Symbols {
    /// By its path and the time of its last change, since a program may build a library again and reload it.
    libraries: HashMap<(String, Option<SystemTime>), Option<Loader>>,
    sources: Sources,
}

impl Symbols {
    /// The frames of a stack's text, which `What::Stack` describes.
    pub fn frames(&mut self, text: &str) -> Vec<Frame> {
        let mut frames = Vec::new();
        for part in text.split('\0') {
            match part.split_once('\t') {
                Some(("n", rest)) => frames.extend(self.native(rest).into_iter().flatten()),
                Some(("p", rest)) => frames.extend(python(rest)),
                _ => {}
            }
        }
        frames.truncate(frames.iter().position(is_where_memback_calls).unwrap_or(usize::MAX));
        frames.retain(|frame| !frame.file.as_ref().is_some_and(|file| file.contains(FOLDER_PREFIX)));
        frames.iter_mut().for_each(|frame| self.sources.add_to(frame));
        frames
    }

    /// One address gives a frame for each function that is inlined there, innermost first.
    fn native(&mut self, text: &str) -> Option<Vec<Frame>> {
        let (offset, library) = text.split_once('\t')?;
        let offset: u64 = offset.parse().ok()?;
        let bare = Frame { library: Some(library.into()), ..Frame::default() };
        let changed = std::fs::metadata(library).and_then(|file| file.modified()).ok();
        let Some(loader) = self.libraries.entry((library.into(), changed)).or_insert_with(|| Loader::new(library).ok())
        else {
            return Some(vec![bare]);
        };
        let mut frames = Vec::new();
        if let Ok(mut inlined) = loader.find_frames(offset) {
            while let Ok(Some(found)) = inlined.next() {
                let function = found.function.as_ref().and_then(|name| name.demangle().ok()).map(Into::into);
                let (file, line) =
                    found.location.map_or((None, None), |place| (place.file.map(Into::into), place.line));
                frames.push(Frame { function, file, line, ..bare.clone() });
            }
        }
        if frames.is_empty() {
            frames.push(bare);
        }
        if let Some(outermost) = frames.last_mut().filter(|frame| frame.function.is_none()) {
            outermost.function = symbol_at(loader, offset);
        }
        Some(frames)
    }
}

/// A library with no table of symbols names only what it exports, and the nearest of those may be far away.
fn symbol_at(loader: &Loader, offset: u64) -> Option<String> {
    const LARGEST_FUNCTION: u64 = 16 << 10;
    let symbol = loader.find_symbol_info(offset).filter(|symbol| offset - symbol.address() < LARGEST_FUNCTION)?;
    Some(addr2line::demangle_auto(symbol.name().into(), None).into())
}

fn python(text: &str) -> Option<Frame> {
    let (line, rest) = text.split_once('\t')?;
    let (function, file) = rest.split_once('\t')?;
    Some(Frame {
        function: Some(function.into()),
        file: Some(file.into()),
        line: line.parse().ok(),
        ..Frame::default()
    })
}

/// Whether this is memback calling a user's function. What led up to that says nothing of the function.
fn is_where_memback_calls(frame: &Frame) -> bool {
    let in_python = |file: &String| file.contains(FOLDER_PREFIX) && file.ends_with("memback_attached.py");
    let in_rust = |function: &String| function.trim_start_matches('<').starts_with("memback::");
    frame.file.as_ref().is_some_and(in_python) || frame.function.as_ref().is_some_and(in_rust)
}

/// The user's source files, each read once.
#[derive(Default)]
pub struct Sources(HashMap<String, Vec<Line>>);

struct Line {
    text: String,
    shown: OnceCell<String>,
}

impl Sources {
    pub fn add_to(&mut self, frame: &mut Frame) {
        let (true, Some(file), Some(line)) = (frame.is_users_own(), &frame.file, frame.line) else { return };
        let lines = self.0.entry(file.clone()).or_insert_with(|| read_source(file.as_ref()).unwrap_or_default());
        let shown = |number: u32| {
            let Line { text, shown } = lines.get(number as usize - 1)?;
            Some((number, shown.get_or_init(|| clipped(&hide_in_code(text), LONGEST_LINE).into()).clone()))
        };
        let around = line.saturating_sub(LINES_AROUND).max(1)..=line.saturating_add(LINES_AROUND);
        frame.source = around.filter_map(shown).collect();
    }
}

fn read_source(path: &Path) -> Option<Vec<Line>> {
    let is_source = SOURCE_EXTENSIONS.contains(&path.extension()?.to_str()?);
    let metadata = path.metadata().ok()?;
    if !is_source || !metadata.is_file() || metadata.len() > LARGEST_SOURCE {
        return None;
    }
    let bytes = std::fs::read(path).ok()?;
    // A key that is cut in two might not be known for one, so more is searched than is shown.
    let line = |text: &str| Line { text: clipped(text, 2 * LONGEST_LINE).into(), shown: OnceCell::new() };
    Some(String::from_utf8_lossy(&bytes).lines().map(line).collect())
}
