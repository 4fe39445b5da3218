//! `memback call`.

use super::*;
use rstest::rstest;

#[rstest]
fn a_python_function_is_named_with_its_line_and_its_holder(#[values("model.py", "model")] code: &str) {
    let folder = with_code();
    let report = folder.run(&format!("call {code}:step --setup setup --arg false --format json")).exits(1).json();
    let site = loses_512_bytes(&report, "model.py", 4);
    assert_eq!(site["held_by"], format!("state.losses, a list of {}", report["rounds"]));
    assert_eq!(site["stack"].as_array().unwrap().last().unwrap()["function"], "step");
    folder.run(&format!("call {code}:step --setup setup --arg true")).exits(0).says("pass: nothing lost in");
}

#[test]
fn a_function_of_a_library_is_named_with_its_line() {
    let folder = with_code().with("MEMBACK_PYTHON", "/no/python");
    loses_512_bytes(&folder.run("call native.so:step --arg leak --format json").exits(1).json(), "native.c", 5);
    folder.run("call native.so:step --arg fixed").exits(0);
}

#[test]
fn the_saved_case_has_the_same_verdict_and_replaces_nothing() {
    let folder = with_code().with("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True");
    let call = "call model.py:step --setup setup --arg false --rounds 5 --save cases/a/step.yaml --html page.html";
    folder.run(call).exits(1).says("--allow-code cases/a/step.yaml");
    let saved = folder.read("cases/a/step.yaml");
    assert!(saved.contains("code: \"../../model.py\"") && saved.contains("expandable_segments"), "{saved}");
    assert!(folder.read("page.html").contains("Held by state.losses"));
    loses_512_bytes(&folder.results("--allow-code")[0], "model.py", 4);
    folder.run("call model.py:load --save cases/a/step.yaml").exits(2).says("exists already");
    assert_eq!(folder.read("cases/a/step.yaml"), saved);
}

#[rstest]
#[case::no_function("model.py", 2, "names no function")]
#[case::no_file("absent.py:step", 2, "cannot read `absent.py`")]
#[case::no_module("absent:step", 2, "ModuleNotFoundError")]
#[case::source("native.c:step", 2, "native code is built first")]
#[case::misspelt("model.py:stpe", 2, "did you mean `step`?")]
#[case::not_exported("native.so:stpe", 2, "exports no `stpe`")]
#[case::a_fraction_for_c("native.so:step --arg 0.5", 2, "whole numbers")]
#[case::wrong_language("native.so:step --allocator torch", 2, "torch")]
#[case::an_exception("model.py:fail", 1, "fail: `fail` raised KeyError: 'no such layer'")]
#[case::its_traceback("model.py:fail", 1, "model.py\", line 14, in fail")]
#[case::what_it_printed("model.py:fail", 1, "about to fail")]
#[case::as_json("model.py:fail --format json", 1, "\"verdict\":\"fail\"")]
#[case::a_crash_in_python("model.py:crash", 1, "line 16 in crash")]
#[case::a_crash_in_c("native.so:crash", 1, "SIGABRT")]
#[case::no_use_of_the_gpu("model.py:gc.isenabled", 3, "was not seen to allocate")]
#[case::no_gpu("model.py:load --device sim", 3, "code needs a real GPU")]
fn what_goes_wrong_is_said(#[case] arguments: &str, #[case] code: i32, #[case] words: &str) {
    with_code().run(&format!("call {arguments}")).exits(code).says(words);
}

#[test]
fn a_function_that_hangs_is_ended_with_its_place() {
    let folder = with_code();
    folder.write("hang.py", "import time\ndef step():\n    time.sleep(600)");
    folder.run("call hang.py:step --timeout 3s").exits(1).says("timed out").says("line 3 in step");
}

#[test]
fn a_leak_that_would_fill_the_card_is_stopped_at_half() {
    let folder = with_code();
    folder.write("big.py", "from gpu import Buffer\nkept = []\ndef step(): kept.append(Buffer(1 << 29))");
    let report = folder.run("call big.py:step --rounds 3 --format json").exits(1).json();
    assert_eq!(verdict(&report), "leak, growing");
    assert!(report["rounds"].as_u64().unwrap() < 32, "{report:#}");
}

#[test]
fn growth_that_no_hook_sees_has_no_site() {
    let folder = with_code();
    // The heap's limit takes memory that is no buffer.
    let step = "def step(): cuda.cuCtxSetLimit(2, ctypes.c_size_t(next(sizes) << 20)); Buffer()";
    folder.write("heap.py", format!("import ctypes, itertools\nfrom gpu import *\nsizes = itertools.count(1)\n{step}"));
    folder.run("call heap.py:step").exits(1).says("with no known site");
}

#[rstest]
#[case::all_are_loaded_in_the_end(450, "pass")]
#[case::without_end(1_000_000, "leak, growing")]
fn modules_that_are_loaded_ever_more_rarely_get_more_rounds(#[case] last_round: u32, #[case] expected: &str) {
    let folder = with_code();
    let source = format!(
        "import ctypes, itertools
from gpu import Buffer
cuda, rounds = ctypes.CDLL('libcuda.so.1'), itertools.count()
def step():
    Buffer(512)
    number = next(rounds)
    if number < 80 or (number % 3 == 0 and number < {last_round}):
        assert cuda.cuModuleLoadData(ctypes.byref(ctypes.c_void_p()), b'text') == 0"
    );
    folder.write("kernels.py", source);
    assert_eq!(verdict(&folder.run("call kernels.py:step --format json").json()), expected);
}

#[test]
fn a_large_bounded_cache_gets_the_rounds_to_fill() {
    let folder = with_code();
    let code = "import functools, itertools\nfrom gpu import Buffer\nkeys = itertools.count()\n\
        load = functools.lru_cache(1024)(lambda key: Buffer())\ndef step(): load(next(keys))";
    folder.write("cache.py", code).run("call cache.py:step").exits(0).says("so any leak is rarer than that");
}

#[test]
fn a_loss_in_one_slow_call_of_a_hundred_is_found() {
    let folder = with_code();
    let code = "import itertools, time\nfrom gpu import Buffer\nkept, calls = [], itertools.count(1)\n\
        def step():\n it = Buffer(64 << 20); time.sleep(0.01)\n if next(calls) % 100 == 0: kept.append(it)";
    folder.write("rare.py", code).run("call rare.py:step").exits(1).says("leak: memory grows at rare.py:5");
}

#[test]
fn a_function_has_an_account_a_budget_and_sites_to_ignore() {
    let (folder, call) = (with_code(), "call model.py:step --setup setup --arg");
    let report = folder.run(&format!("{call} false --ignore load --format json")).exits(0).json();
    assert_eq!(report["accounts"][1]["sites"][0]["line"], 4, "{report:#}");
    folder.run(&format!("{call} true --peak 600")).exits(1).says("over the budget of 600 B");
}
