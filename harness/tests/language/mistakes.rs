//! `check` finds all the mistakes of a file at once, and answers a framework's word with ours.

use super::*;
use rstest::rstest;
use serde_json::json;

/// The line, message and help of each mistake.
fn mistakes(text: &str) -> Vec<(u64, String)> {
    let checked = Folder::new().write("a.yaml", text).run("check a.yaml --format json").exits(2).json();
    let shown = |error: &Value| (error["line"].as_u64().unwrap(), format!("{} {}", error["message"], error["help"]));
    checked["errors"].as_array().unwrap().iter().map(shown).collect()
}

#[track_caller]
fn assert_finds(text: &str, expected: &[(u64, &str)]) {
    let found = mistakes(text);
    let agrees = |((line, text), (wanted_line, words)): (&(u64, String), &(u64, &str))| {
        line == wanted_line && text.contains(words)
    };
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(agrees), "{found:#?}");
}

const FROM_MEMORY: &str = "allocators: [pytorch]
tolerance: 2 MiB
steps:
  - alloc: {name: a, size: 64 MiB, pinned: true}
  - alloc: {name: b, size: 4G, count: many}
  - touch: [a, b]
  - synchronize
  - expect: {allocated: 64 MiB}
  - del: a
  - gc
  - torch.cuda.empty_cache()
  - sleep: 2s
  - verify: c
  - free: c
  - expect: {device: 0, since: start}
";

#[test]
fn a_case_written_from_memory_takes_one_look() {
    let expected = [
        (1, "did you mean `torch`"),
        (2, "`ends` says what may stay held"),
        (4, "`kind: pinned`"),
        (5, "`4 GiB` or `4 GB`"),
        (5, "a whole number"),
        (7, "is `sync`"),
        (8, "the meter is `used`"),
        (9, "the step is `free`"),
        (10, "no step is needed"),
        (11, "is `trim`"),
        (12, "within: 2s"),
        (13, "unknown name `c`"),
        (15, "no earlier `mark`"),
    ];
    assert_finds(FROM_MEMORY, &expected);
    let checked =
        Folder::new().write("a.yaml", FROM_MEMORY).run("check a.yaml").exits(2).says("0 cases valid, 1 broken");
    assert_eq!(checked.err.matches("--> a.yaml:").count(), expected.len());
    assert!(!checked.err.contains("choose from `"), "{}", checked.err);
}

#[rstest]
#[case::a_misspelt_key_is_not_also_missing("steps: [alloc: {name: a, sise: 1}, free: a]", &[(1, "did you mean `size`")])]
#[case::a_bad_kind_spoils_no_other_key("steps: [alloc: {name: a, size: 1, kind: pined, flags: mapped}]", &[(1, "`pinned`")])]
#[case::within_a_block("steps:\n- repeat:\n    times: x\n    steps: [aloc]", &[(3, "whole number"), (4, "`alloc`")])]
#[case::once_for_all_passes("steps: [repeat: {for: {n: [1, 2]}, steps: [mark: $n, aloc]}]", &[(1, "unknown step `aloc`\"")])]
#[case::once_for_all_combinations("matrix: {n: [1, 2]}\nsteps: [mark: $n, free: a]", &[(2, "unknown name `a`\"")])]
#[case::after_a_child("steps:\n- process: {steps: [free: a]}\n- free: b", &[(2, "`a`"), (3, "`b`")])]
#[case::in_every_key("rounds: 0\nenv: {A: 1, B: 2}\nknown: {cause: x}", &[(1, "needs `steps`"), (1, "1 or more"), (2, "`A`"), (2, "`B`"), (3, "`x`")])]
fn one_mistake_is_one_error(#[case] text: &str, #[case] expected: &[(u64, &str)]) {
    assert_finds(text, expected);
}

#[test]
fn a_file_of_nothing_but_mistakes_gets_fifty() {
    assert_eq!(mistakes(&format!("steps:\n{}", "- what\n".repeat(5000))).len(), 50);
}

#[test]
fn fails_takes_its_step_directly() {
    let digest = |step: &str| {
        let listed = Folder::new().write("a.yaml", format!("steps: [fails: {step}]")).run("list a.yaml --format json");
        listed.exits(0).json()["cases"][0]["digest"].clone()
    };
    let alloc = "alloc: {name: a, size: 200%}";
    assert_eq!(
        digest(&format!("{{{alloc}, with: out_of_memory}}")),
        digest(&format!("{{step: {{{alloc}}}, with: out_of_memory}}"))
    );
}

#[rstest]
#[case(
    "allocators: [torch]\nsteps: [create: {name: g, kind: graph, size: 1}]",
    "a framework makes a graph with `capture"
)]
#[case("allocators: all\nsteps: [launch: fft, launch: local]", "so the case never runs")]
fn a_case_that_can_only_skip_gets_a_warning(#[case] text: &str, #[case] words: &str) {
    Folder::new().write("a.yaml", text).run("check a.yaml --strict").exits(3).says("warning: a.yaml:1:").says(words);
}

#[test]
fn the_headline_says_that_a_cache_has_lost_nothing() {
    let result = Folder::new().result("steps: [alloc: {name: a, size: 64 MiB, kind: pooled}, free: a]", "");
    assert!(result["problems"][0]["message"].as_str().unwrap().contains("64 MiB is cached, and not lost"), "{result}");
}

#[rstest]
#[case(&format!("should: leak\n{CLEAN}"), "nothing leaked")]
#[case(&format!("should: fail\n{CLEAN}"), "every expectation held")]
#[case(&format!("should: cached\n{LEAKY}"), "in another way")]
#[case(&format!("should: leak\nends: {{device: 64 MiB}}\n{LEAKY}"), "`ends` allows")]
fn a_control_that_is_not_caught_blames_no_meter_for_nothing(#[case] case: &str, #[case] words: &str) {
    let help = Folder::new().result(case, "")["problems"][0]["help"].to_string();
    assert!(help.contains(words) && !help.contains("blind"), "{help}");
}

/// A value that each required key takes.
fn example(key: &str) -> Value {
    match key {
        "steps" => json!(["sync"]),
        "step" => json!("sync"),
        "kind" => json!("stream"),
        "kernel" => json!("local"),
        "advice" => json!("read-mostly"),
        "to" => json!("host"),
        _ => json!(1),
    }
}

#[test]
fn the_schema_requires_just_the_keys_that_the_parser_does() {
    let folder = Folder::new();
    let schema = folder.run("schema").json();
    let steps = schema["definitions"]["step"]["anyOf"][1]["properties"].as_object().unwrap();
    let mut lacking = Vec::new();
    for (step, forms) in steps {
        let form = &forms["anyOf"][0];
        let choices = form["allOf"].as_array().into_iter().flatten().map(|choice| &choice["anyOf"][0]["required"][0]);
        let keys: Vec<&str> =
            form["required"].as_array().into_iter().flatten().chain(choices).filter_map(Value::as_str).collect();
        for left_out in keys.iter().map(Some).chain([None]) {
            let body: Value =
                keys.iter().filter(|key| Some(*key) != left_out).map(|key| (*key, example(key))).collect();
            let name = format!("{step}-{}", left_out.unwrap_or(&"whole"));
            folder.write(&format!("cases/{name}.yaml"), json!({"steps": [{step: body}]}).to_string());
            lacking.extend(left_out.map(|_| name));
        }
    }
    let checked = folder.run("check --format json").json();
    let lacks_a_key = |error: &&Value| {
        ["` needs ", "names no meter"].iter().any(|words| error["message"].to_string().contains(words))
    };
    let mut refused: Vec<&str> = checked["errors"]
        .as_array()
        .unwrap()
        .iter()
        .filter(lacks_a_key)
        .filter_map(|error| error["case"].as_str())
        .collect();
    refused.sort_unstable();
    lacking.sort();
    assert!(lacking.len() > 35);
    assert_eq!(refused, lacking);
}

#[test]
fn the_schema_allows_an_error_beside_the_step_that_fails() {
    let schema = Folder::new().run("schema").json();
    let forms = schema["definitions"]["step"]["anyOf"][1]["properties"]["fails"]["anyOf"].as_array().unwrap();
    let form = forms.iter().find(|form| form["required"] == json!(["with"])).unwrap();
    let alloc = form["properties"]["alloc"]["$ref"].as_str().unwrap();
    assert!(schema.pointer(alloc.trim_start_matches('#')).is_some());
}
