//! Python's stacks, which the hook reads from the interpreter's memory.

use super::*;
use rstest::rstest;

/// Line 6 leaks, within a generator, a method and a thread, in a function whose name is not ASCII.
const PROGRAM: &str = "import threading
class Server:
    def größe(self):
        yield (
            cuda.cuMemAlloc_v2(byref(c_uint64()), c_size_t(1 << 20)))
def serve():
    cuda.cuCtxSetCurrent(context)
    for _ in range(40):
        list(Server().größe()); work()
thread = threading.Thread(target=serve); thread.start(); thread.join()";

fn assert_the_stack_is_read(python: &str) {
    let site = blames(in_python(PROGRAM).run(&format!("watch --format json -- {python} a.py")), "a.py", 6);
    let in_the_program = |frame: &&Value| frame["file"].as_str().is_some_and(|file| file.ends_with("/a.py"));
    let stack = site["stack"].as_array().unwrap().iter().filter(in_the_program);
    let stack: Vec<String> =
        stack.map(|frame| format!("{} {}", frame["function"].as_str().unwrap(), frame["line"])).collect();
    assert_eq!(stack, ["größe 6", "serve 10"]);
}

#[test]
fn the_stack_of_this_machines_python_is_read() {
    assert_the_stack_is_read("python3");
}

fn of_version(version: &str) -> String {
    repository(&format!("target/tools/python{version}/bin/python"))
}

#[rstest]
#[ignore = "needs the Pythons that .ci/run installs"]
fn the_stack_of_each_version_is_read(#[values("3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15")] version: &str) {
    assert_the_stack_is_read(&of_version(version));
    super::holders::assert_a_list_is_named(&of_version(version));
}

#[test]
#[ignore = "needs the Pythons that .ci/run installs"]
fn another_version_gets_the_native_stack_and_a_note() {
    let ran = in_python(PROGRAM).run(&format!("watch -- {} a.py", of_version("3.9")));
    ran.exits(1).says("allocated here: ").says("so its stacks are native ones");
}
