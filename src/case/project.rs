//! Finds the folder that has a user's cases and snapshots, from anywhere within it.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

const CASES: &str = "cases";
const SNAPSHOTS: &str = "snapshots";
/// The mode bit of a folder in which every user keeps files, such as /tmp.
const STICKY: u32 = 0o1000;

pub struct Project {
    /// Empty for the current folder, so that paths in messages are short.
    pub root: PathBuf,
    /// The folders in the root that are named `cases`, in any letter case. The first is the suite.
    pub cases: Vec<PathBuf>,
}

impl Project {
    pub fn at(root: PathBuf) -> Project {
        let entries = std::fs::read_dir(Path::new(".").join(&root)).into_iter().flatten().flatten();
        let names = entries.map(|entry| entry.file_name()).filter(|name| name.eq_ignore_ascii_case(CASES));
        // A link that leads nowhere counts, so that it is an error, and no other suite runs in its place.
        let mut cases: Vec<PathBuf> = names.map(|name| root.join(name)).filter(|path| !path.is_file()).collect();
        cases.sort_by_key(|path| (!path.ends_with(CASES), path.clone()));
        Project { root, cases }
    }

    /// The nearest folder, from the current one upwards, that has cases. Failing that, it is the nearest that has
    /// snapshots, which are then of the built-in suite. Failing that, it is the current folder.
    pub fn find() -> Project {
        let depth = std::env::current_dir().map_or(1, |folder| folder.ancestors().count());
        let above = (1..depth).map(|levels| std::iter::repeat_n("..", levels).collect::<PathBuf>());
        let roots = std::iter::once(PathBuf::new()).chain(above.take_while(|folder| !is_shared(folder)));
        let mut projects: Vec<Project> = roots.map(Project::at).collect();
        let with_cases = projects.iter().position(|project| !project.cases.is_empty());
        let nearest = with_cases.or_else(|| projects.iter().position(Project::has_snapshots));
        projects.swap_remove(nearest.unwrap_or(0))
    }

    /// Where the project's cases are, or where its first one would go.
    pub fn cases_folder(&self) -> PathBuf {
        self.cases.first().cloned().unwrap_or_else(|| self.root.join(CASES))
    }

    pub fn snapshots_folder(&self) -> PathBuf {
        self.root.join(SNAPSHOTS)
    }

    /// Other tools have a `snapshots` folder too. memback's files are under `<gpu>/<driver>/<allocator>`.
    fn has_snapshots(&self) -> bool {
        /// A folder of backups can have the same name, and be vast.
        const MOST_ENTRIES: usize = 1000;
        let entries = WalkDir::new(self.snapshots_folder()).into_iter().take(MOST_ENTRIES).flatten();
        let mut deep = entries.filter(|entry| entry.depth() > 3);
        deep.any(|entry| entry.file_name().to_string_lossy().split('.').skip(1).any(|part| part == "snap"))
    }
}

/// Anyone can put cases in such a folder, so it is nobody's project.
fn is_shared(folder: &Path) -> bool {
    folder.metadata().is_ok_and(|metadata| metadata.permissions().mode() & STICKY != 0)
}
