//! The `memback` program.

fn main() -> std::process::ExitCode {
    memback::cli()
}
