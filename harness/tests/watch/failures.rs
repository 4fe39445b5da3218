//! Exit 0 never hides that the program failed.

use super::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rstest::rstest;

#[rstest]
#[case::an_exit_code("exit(7);", "fail: the program exited with status 7")]
#[case::a_crash("raise(SIGSEGV);", "fail: the program crashed with SIGSEGV")]
#[case::a_signal_that_is_not_the_users("raise(SIGTERM);", "fail: the program was stopped by SIGTERM")]
#[case::the_code_of_one("exit(128 + SIGINT);", "fail: the program exited with status 130")]
fn a_program_that_fails_after_its_work_fails(#[case] ending: &str, #[case] words: &str) {
    let folder = running(&format!("{STEADY} {ending}"));
    folder.run("watch -o run -- ./a").exits(1).says(words).says("note: until it failed: no growth");
    assert_eq!(verdict(&folder.run("explain run --format json").exits(1).json()), "fail");
    folder.run("watch --no-record --interval 1ms -- ./a").exits(1).says("fail: the program");
}

#[test]
fn so_does_one_that_fails_at_once() {
    Folder::standin().run("watch -- sh -c 'exit 7'").exits(1).says("fail: the program exited with status 7");
}

#[rstest]
#[case::by_the_signal("", 0)]
#[case::with_a_crash_on_its_way_out("signal(SIGTERM, (void (*)(int))abort);", 1)]
fn a_program_that_the_user_stops_has_not_failed(#[case] handler: &str, #[case] code: i32) {
    let folder = running(&format!("{handler} {STEADY} fclose(fopen(\"ready\", \"w\")); pause();"));
    let mut watch = folder.spawn("watch -- ./a");
    eventually("the program is ready", || folder.path("ready").exists());
    kill(Pid::from_raw(watch.id() as i32), Signal::SIGTERM).unwrap();
    assert_eq!(watch.wait().unwrap().code(), Some(code));
}
