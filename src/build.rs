//! Rebuilds the crate when the built-in suite changes, which `include_dir!` cannot ask for itself.

fn main() {
    println!("cargo::rerun-if-changed=cases");
    println!("cargo::rerun-if-changed=src/build.rs");
}
