//! One test for each case in `cases/` and each of its allocators.

fn main() -> std::process::ExitCode {
    memback::harness(memback::Cases::Own)
}
