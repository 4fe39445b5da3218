//! Gives a repository a GitHub workflow that runs its cases on each real GPU, and decides for all of them.

use super::{url, write};
use crate::case::scalar;
use crate::cli::common::note;
use crate::model::Error;
use crate::text::{is_active, quoted};
use std::path::Path;

const FILE: &str = ".github/workflows/memback.yml";
const TEMPLATE: &str = include_str!("../../templates/workflow.yml");
/// Where the template gets memback.
const VARIABLE: &str = "${{ vars.MEMBACK_FROM }}";
/// pip downloads a URL with one of these endings. Any other is taken for a git repository.
const ARCHIVES: [&str; 3] = [".whl", ".tar.gz", ".zip"];

pub struct Workflow {
    /// The argument of `pip install`, if the user gave one.
    source: Option<String>,
}

impl Workflow {
    pub fn plan(from: Option<&str>) -> Result<Workflow, Error> {
        // GitHub works out `${{ }}` even inside a quoted string.
        if let Some(from) = from
            && (from.trim().is_empty() || from.contains("${{") || from.chars().any(is_active))
        {
            return Err(Error::Input(format!("--from {} is no path or URL that a workflow can hold", quoted(from))));
        }
        Ok(Workflow { source: from.map(for_pip) })
    }

    pub fn write(self) -> Result<(), Error> {
        let source = self.source.as_deref();
        let text = source.map_or_else(|| TEMPLATE.into(), |source| TEMPLATE.replace(VARIABLE, &scalar(source)));
        if !write(FILE, &text)? {
            if source.is_some() {
                note(&format!("{FILE} is there already, so --from changes nothing"));
            }
            return Ok(());
        }
        match source {
            None => note("set the repository's variable MEMBACK_FROM to a wheel of memback, or to git+URL"),
            Some(path) if path.starts_with('/') || path.starts_with("./..") => {
                note(&format!("the workflow installs {path}, which is outside this folder: the runner must have it"));
            }
            Some(_) => {}
        }
        let here = std::env::current_dir().unwrap_or_default();
        if let Some(top) = here.ancestors().find(|folder| folder.join(".git").exists())
            && top != here
        {
            note(&format!("GitHub reads workflows only in {}: move it there", top.join(".github/workflows").display()));
        }
        Ok(())
    }
}

fn for_pip(from: &str) -> String {
    if let Some(url) = url(from) {
        let location = url.split(['?', '#']).next().unwrap_or_default();
        let is_ready = url.starts_with("git+") || ARCHIVES.iter().any(|ending| location.ends_with(ending));
        return if is_ready { url } else { format!("git+{url}") };
    }
    let here = std::env::current_dir().unwrap_or_default();
    let path = Path::new(from);
    let path = path.strip_prefix(&here).or_else(|_| path.strip_prefix(".")).unwrap_or(path);
    // pip would look a bare name up in a registry, where anybody could have taken it.
    Path::new(".").join(path).display().to_string()
}
