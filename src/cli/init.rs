//! `memback init`.

use super::common::{Done, note, say};
use crate::allocator::DRIVER;
use crate::case::Project;
use crate::case::schema::schema;
use crate::files;
use crate::model::{Error, Exit, Kind};
use std::path::{Path, PathBuf};
use toml_edit::{ArrayOfTables, DocumentMut, InlineTable, Item, Table, table, value};

pub const SCHEMA: &str = "memback.schema.json";
/// memback is in no registry, so a version alone would not find it.
const BUILT_FROM: &str = env!("CARGO_MANIFEST_DIR");
const TEST: &str = "memback_cases";
const MAIN: &str = "\
//! One test for each case in `cases/`, and for each of memback's own.

fn main() -> std::process::ExitCode {
    memback::harness(memback::Cases::OwnAndBuiltIn)
}
";

/// Set up a repository with an example case and the schema for editors. No file is overwritten
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  memback init\n  memback init --harness --from ../memback")]
pub struct Args {
    /// The folder to set up [default: the current one]
    folder: Option<PathBuf>,
    /// Also give the crate there a nextest harness, which runs the built-in suite beside its own cases
    #[arg(long, alias = "nextest")]
    harness: bool,
    /// Where the crate gets memback: a path or a git URL [default: where this program was built from]
    #[arg(long, value_name = "SOURCE", requires = "harness")]
    from: Option<String>,
}

/// The URL that Cargo takes, if this is one, or is git's short form `user@host:path`.
fn git_url(source: &str) -> Option<String> {
    let short = || source.split_once(':').filter(|(host, _)| host.contains('@') && !host.contains('/'));
    source.contains("://").then(|| source.into()).or_else(|| short().map(|(host, path)| format!("ssh://{host}/{path}")))
}

fn write(path: &str, text: &str) -> Result<bool, Error> {
    let written = files::create(path.as_ref(), text)?;
    say(&format!("{} {path}\n", if written { "wrote" } else { "kept " }));
    Ok(written)
}

impl Args {
    pub fn run(mut self) -> Done {
        // Cargo takes a path from the crate's folder, and the user gave it from this one.
        if let Some(from) = self.from.as_mut().filter(|from| self.folder.is_some() && git_url(from).is_none()) {
            *from = std::path::absolute(&*from)
                .map_err(|error| Error::io("find", from.as_ref(), error))?
                .to_string_lossy()
                .into();
        }
        if let Some(folder) = &self.folder {
            std::fs::create_dir_all(folder)
                .and_then(|()| std::env::set_current_dir(folder))
                .map_err(|error| Error::io("use", folder, error))?;
        }
        // A crate that cannot take the harness is found out before anything is written.
        let manifest = self.harness.then(|| self.manifest()).transpose()?;
        write(SCHEMA, &schema())?;
        let project = Project::at(PathBuf::new());
        let example = project.cases_folder().join("example.yaml");
        write(&example.to_string_lossy(), &super::new::template(&project.root, &example, Kind::Device, DRIVER, None))?;
        write("snapshots/.gitignore", "*.snap.new\n*.snap.failed\n")?;
        if let Some(manifest) = manifest {
            write(&format!("tests/{TEST}.rs"), MAIN)?;
            let config = include_str!("../templates/nextest.toml");
            if !write(".config/nextest.toml", config)?
                && !std::fs::read_to_string(".config/nextest.toml").is_ok_and(|text| text.contains(TEST))
            {
                note("add this to .config/nextest.toml:");
                say(config);
            }
            if let Some(text) = manifest {
                files::replace("Cargo.toml".as_ref(), &text)?;
                say("added the test and its dependency to Cargo.toml\n");
            }
        }
        say(if self.harness { "next: cargo nextest run\n" } else { "next: memback run --builtin\n" });
        Ok(Exit::Fine)
    }

    /// The crate's manifest with the harness in it, or `None` if it has that already.
    fn manifest(&self) -> Result<Option<String>, Error> {
        let path = Path::new("Cargo.toml");
        let unusable = |why: &dyn std::fmt::Display| Error::io("add the harness to", path, why);
        let before = std::fs::read_to_string(path).map_err(|error| unusable(&error))?;
        let mut manifest: DocumentMut =
            before.parse().map_err(|error: toml_edit::TomlError| unusable(&error.message()))?;
        if !manifest.contains_key("package") {
            return Err(unusable(&"it has no [package]; run this in one of the workspace's crates"));
        }
        let mut source = InlineTable::new();
        match self.from.as_deref() {
            Some(from) => match git_url(from) {
                Some(url) => source.insert("git", url.into()),
                None => source.insert("path", from.into()),
            },
            None => source.insert("path", BUILT_FROM.into()),
        };
        let lists_it =
            |section| manifest.get(section).is_some_and(|dependencies: &Item| dependencies.get("memback").is_some());
        if !lists_it("dependencies") && !lists_it("dev-dependencies") {
            if self.from.is_none() {
                note(&format!(
                    "the crate gets memback from {BUILT_FROM}; for other machines, put a git URL in Cargo.toml"
                ));
            }
            let dependencies = manifest.entry("dev-dependencies").or_insert(table()).as_table_like_mut();
            dependencies
                .ok_or_else(|| unusable(&"`dev-dependencies` is no table"))?
                .entry("memback")
                .or_insert(value(source));
        } else if self.from.is_some() {
            note("Cargo.toml names memback already, so --from changes nothing");
        }
        let tests =
            manifest.entry("test").or_insert(Item::ArrayOfTables(ArrayOfTables::new())).as_array_of_tables_mut();
        let tests = tests.ok_or_else(|| unusable(&"its tests are not written as [[test]]"))?;
        if !tests.iter().any(|test| test.get("name").and_then(Item::as_str) == Some(TEST)) {
            tests.push(Table::from_iter([("name", value(TEST)), ("harness", value(false))]));
        }
        Ok(Some(manifest.to_string()).filter(|after| *after != before))
    }
}
