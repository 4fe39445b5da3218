//! Finds case files, names them and reads their text.

use super::MAX_FILE;
use crate::model::{Error, Parsed, Pos};
use crate::text::{decode, is_active};
use include_dir::{Dir, include_dir};
use std::io::Read;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

static BUILTIN: Dir = include_dir!("$CARGO_MANIFEST_DIR/cases");

/// Where a case comes from.
#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    /// As it is shown in messages.
    pub path: PathBuf,
    embedded: Option<&'static [u8]>,
}

impl Source {
    pub fn text(&self) -> Parsed<String> {
        if self.name.chars().any(is_active) {
            return Err(Pos::default().mistake("the file's name has a control character"));
        }
        self.embedded.map_or_else(|| read_limited(&self.path), decoded)
    }
}

/// Reads a YAML file of at most 64 MiB.
pub fn read_limited(path: &Path) -> Parsed<String> {
    let unreadable = |error: std::io::Error| Pos::default().mistake(format!("cannot read the file: {error}"));
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(Pos::default().mistake("this is not a regular file"));
    }
    if metadata.len() > MAX_FILE {
        return Err(Pos::default().mistake("the file is too large: the limit is 64 MiB"));
    }
    let mut bytes = Vec::new();
    std::fs::File::open(path).and_then(|file| file.take(MAX_FILE).read_to_end(&mut bytes)).map_err(unreadable)?;
    decoded(&bytes)
}

fn decoded(bytes: &[u8]) -> Parsed<String> {
    decode(bytes).map_err(|before| {
        let last = before.rsplit('\n').next().unwrap_or_default();
        let at = Pos { line: before.matches('\n').count() as u32 + 1, column: last.chars().count() as u32 + 1 };
        at.mistake("this is not UTF-8 or UTF-16 text").help("save the file as UTF-8")
    })
}

fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| ["yaml", "yml"].iter().any(|yaml| extension.eq_ignore_ascii_case(yaml)))
}

fn name_of(relative: &Path) -> String {
    if is_yaml(relative) { relative.with_extension("") } else { relative.into() }.to_string_lossy().into_owned()
}

/// The suite that is compiled into the binary, in order of name.
pub fn builtin() -> Vec<Source> {
    let (mut folders, mut sources) = (vec![&BUILTIN], Vec::new());
    while let Some(folder) = folders.pop() {
        folders.extend(folder.dirs());
        sources.extend(folder.files().filter(|file| is_yaml(file.path())).map(|file| Source {
            name: name_of(file.path()),
            path: Path::new("<built-in>").join(file.path()),
            embedded: Some(file.contents()),
        }));
    }
    sources.sort_by(|a, b| a.name.cmp(&b.name));
    sources
}

/// The folder that names are relative to, for a file or folder that the user gave.
fn root_of(given: &Path, cases: Option<&Path>) -> std::io::Result<(PathBuf, PathBuf)> {
    // The last component stays as it is, so that a link to a case is named by where the link is.
    let (folder, absolute) = match (given.parent(), given.file_name()) {
        (Some(parent), Some(file)) if !given.is_dir() => {
            let folder = Path::new(".").join(parent).canonicalize()?;
            (folder.clone(), folder.join(file))
        }
        _ => given.canonicalize().map(|folder| (folder.clone(), folder))?,
    };
    let nearest = || folder.ancestors().find(|ancestor| ancestor.ends_with("cases"));
    Ok((cases.filter(|cases| folder.starts_with(cases)).or_else(nearest).unwrap_or(&folder).into(), absolute))
}

/// The cases in `paths`, in order of name. With no path: those in the folder `cases`, or the built-in
/// ones if there is no such folder.
pub fn discover(paths: &[PathBuf], cases: &Path, with_builtin: bool) -> Result<Vec<Source>, Error> {
    let default = [cases.to_owned()];
    let paths = if paths.is_empty() && cases.is_dir() { &default } else { paths };
    let cases = cases.canonicalize().ok();
    let mut sources = Vec::new();
    for given in paths {
        given.metadata().map_err(|error| Error::io("read", given, error))?;
        let (root, absolute) = root_of(given, cases.as_deref()).map_err(|error| Error::io("read", given, error))?;
        let visible =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        for entry in WalkDir::new(given).follow_links(true).into_iter().filter_entry(visible) {
            let path = match entry {
                Ok(entry) if !entry.file_type().is_dir() && (entry.depth() == 0 || is_yaml(entry.path())) => {
                    entry.into_path()
                }
                Ok(_) => continue,
                // A link that leads nowhere is one broken case, and a loop holds nothing new.
                Err(error) => match error.path() {
                    _ if error.loop_ancestor().is_some() => continue,
                    Some(path) if is_yaml(path) => path.into(),
                    Some(path) if path.is_symlink() => continue,
                    _ => return Err(Error::Input(format!("cannot list the cases: {error}"))),
                },
            };
            let full: PathBuf = absolute.join(path.strip_prefix(given).unwrap_or(&path)).components().collect();
            sources.push((
                full.clone(),
                Source { name: name_of(full.strip_prefix(&root).unwrap_or(&full)), path, embedded: None },
            ));
        }
    }
    sources.sort_by(|a, b| (&a.1.name, &a.0).cmp(&(&b.1.name, &b.0)));
    sources.dedup_by(|a, b| a.0 == b.0);
    let mut sources: Vec<Source> = sources.into_iter().map(|(_, source)| source).collect();
    if with_builtin || paths.is_empty() {
        let is_copy = |builtin: &Source| {
            sources.iter().any(|own| own.name == builtin.name && own.text().ok() == builtin.text().ok())
        };
        sources.extend(builtin().into_iter().filter(|builtin| !is_copy(builtin)).collect::<Vec<_>>());
        sources.sort_by(|a, b| a.name.cmp(&b.name));
    }
    Ok(sources)
}
