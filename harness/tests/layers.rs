//! Holds the source to the rules in docs/architecture.md.

use crate::support::repository;
use rstest::rstest;
use std::collections::BTreeSet;
use syn::visit::Visit;

/// Each module may use only those before it, so there can be no cycle.
const LAYERS: &str = "text units figures version model files system case trace heap judge account platform \
    allocator measure workload capture analysis worker snapshot run report tools assertion cli harness";

/// A source file, without its unit tests.
struct File {
    path: String,
    layer: String,
    code: String,
}

fn sources() -> Vec<File> {
    let root = repository("src/");
    let entries = walkdir::WalkDir::new(&root).into_iter().map(Result::unwrap);
    let file = |entry: walkdir::DirEntry| {
        let path = entry.path().to_str()?.strip_prefix(&root)?.to_owned();
        let layer = path.strip_suffix(".rs")?.split('/').next()?.to_owned();
        let code = std::fs::read_to_string(entry.path()).unwrap().split("#[cfg(test)]\nmod tests").next()?.to_owned();
        (!["lib", "main", "build"].contains(&&*layer)).then_some(File { path, layer, code })
    };
    entries.filter_map(file).collect()
}

fn modules_used(file: &File) -> BTreeSet<&str> {
    assert!(!file.code.contains("crate::{"), "{}: give each module a `use` of its own", file.path);
    let lines = file.code.lines().filter(|line| !line.trim_start().starts_with("//"));
    let paths = lines.flat_map(|line| line.split("crate::").skip(1));
    paths.filter_map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_').next()).collect()
}

#[test]
fn each_layer_uses_only_those_before_it() {
    let layers: Vec<&str> = LAYERS.split_whitespace().collect();
    let page = std::fs::read_to_string(repository("docs/architecture.md")).unwrap();
    for file in sources() {
        let own = layers.iter().position(|layer| *layer == file.layer);
        let allowed = &layers[..=own.unwrap_or_else(|| panic!("{} is in no layer", file.path))];
        for used in modules_used(&file) {
            assert!(allowed.contains(&used), "{} uses `{used}`, which is a later layer", file.path);
        }
        // `super` from the top of a layer would be a way round.
        let is_top = file.path.trim_end_matches("/mod.rs").trim_end_matches(".rs") == file.layer;
        let way_round = if is_top { "super::" } else { "super::super" };
        assert!(!file.code.contains(way_round), "{}", file.path);
        assert!(page.contains(&format!("`{}", file.layer)), "docs/architecture.md lacks `{}`", file.layer);
    }
}

#[rstest]
#[case::pure("model heap judge account", &["std::fs", "std::io", "std::env", "std::thread", "std::time::Instant", "Command::", "crate::files", "crate::system"])]
#[case::knows_no_step("platform measure", &["Action", "Step ", "case::Case", "case::*"])]
#[case::knows_no_case("measure", &["crate::case"])]
#[case::starts_no_process("measure workload", &["std::process", "Command::new"])]
#[case::sees_no_simulator("judge measure workload worker", &["simulated", "Sim", "Cuda", "Card::"])]
#[case::names_no_library("measure workload worker run report cli", &["== \"jax", "== \"torch", "== \"cupy", "== \"numba", "== \"driver"])]
#[case::is_safe("model case trace heap judge account measure workload analysis worker snapshot run report tools assertion cli harness", &["unsafe {", "unsafe fn", "unsafe impl"])]
fn a_layer_keeps_its_rule(#[case] layers: &str, #[case] forbidden: &[&str]) {
    for file in sources().iter().filter(|file| layers.split(' ').any(|layer| layer == file.layer)) {
        for word in forbidden {
            assert!(!file.code.contains(word), "{} has `{word}`", file.path);
        }
    }
}

const STEPS_AND_LIBRARIES: [&str; 5] = ["Action", "Block", "Verb", "Engine", "Framework"];

/// Counts the `match` expressions over steps or libraries, and those of them that have a `_` arm.
#[derive(Default)]
struct Matches {
    all: usize,
    with_catch_all: usize,
}

impl Visit<'_> for Matches {
    fn visit_expr_match(&mut self, expression: &syn::ExprMatch) {
        struct Names(bool);
        impl Visit<'_> for Names {
            fn visit_path(&mut self, path: &syn::Path) {
                self.0 |= STEPS_AND_LIBRARIES.iter().any(|name| path.segments[0].ident == name);
            }
        }
        let mut names = Names(false);
        expression.arms.iter().for_each(|arm| names.visit_pat(&arm.pat));
        if names.0 {
            self.all += 1;
            let is_catch_all = |arm: &syn::Arm| matches!(arm.pat, syn::Pat::Wild(_)) && arm.guard.is_none();
            self.with_catch_all += usize::from(expression.arms.iter().any(is_catch_all));
        }
        syn::visit::visit_expr_match(self, expression);
    }
}

#[test]
fn no_match_over_steps_or_libraries_has_a_catch_all() {
    let mut matches = Matches::default();
    let names_one = |file: &File| STEPS_AND_LIBRARIES.iter().any(|name| file.code.contains(&format!("{name}::")));
    for file in sources().into_iter().filter(names_one) {
        matches.visit_file(&syn::parse_file(&file.code).unwrap());
        assert_eq!(matches.with_catch_all, 0, "in {}, a new step or library would compile unhandled", file.path);
    }
    assert!(matches.all > 15);
}
