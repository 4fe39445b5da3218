//! The real calls into libcuda and NVML, against the stand-in.

mod environment;
mod older;
mod pages;
mod registered;

use crate::support::*;
use rstest::rstest;

#[test]
fn managed_cases_make_their_calls() {
    let folder = Folder::standin();
    let cases =
        ["touched-by-the-device", "prefetched", "prefetched-back", "attached", "double-free", "reset", "untouched"];
    let advised =
        "steps: [alloc: {name: a, size: 2 MiB, kind: managed}, advise: {name: a, advice: prefer-host}, free: a]";
    folder.write("advised.yaml", advised);
    let results = folder.results(&format!(
        "advised.yaml {}",
        cases.map(|case| repository(&format!("cases/managed/{case}.yaml"))).join(" ")
    ));
    assert_eq!(results.iter().map(verdict).collect::<Vec<_>>(), ["pass"; 8]);
    for call in [
        "cuMemAllocManaged",
        "cuLaunchKernel",
        "cuMemPrefetchAsync",
        "cuMemAdvise",
        "cuStreamAttachMemAsync",
        "cuMemFree_v2",
    ] {
        assert!(folder.read("calls").contains(call), "{call}");
    }
    assert_eq!(verdict(&folder.result(advised, "--fault no-free")), "leak, not-released");
}

#[rstest]
fn the_drivers_surface_passes(
    #[values("graph", "kernel", "vmm", "context", "threads", "registered", "gpus", "streams")] part: &str,
) {
    let results = Folder::standin()
        .with("STANDIN_GPUS", "2")
        .with("STANDIN_LOG", "")
        .results(&repository(&format!("cases/{part} --allocator driver")));
    assert!(results.len() > 1 && results.iter().all(|result| verdict(result) == "pass"), "{results:?}");
}

#[test]
fn a_broken_driver_is_an_error_and_never_a_simulation() {
    let folder = Folder::standin().with("STANDIN_INIT", "1000");
    folder.write("cases/a.yaml", CLEAN).run("run").exits(3).says("cuInit returned error 1000");
    Ran::of(&mut folder.program(built("deps", "cases-"))).exits(101).says("cuInit returned error 1000");
    folder.write("lib/libcuda.so.570.1.2", "junk").run("run").exits(3).says("does not load");
}

#[test]
fn without_nvml_a_verdict_has_to_repeat() {
    let folder = Folder::standin().with("STANDIN_NO_NVML", "1");
    for (case, expected, attempts) in [(CLEAN, "pass", 2), (LEAKY, "leak, never-freed", 3)] {
        let result = folder.result(case, "");
        assert_eq!(
            (verdict(&result), &result["attempts"], &result["disturbed"]),
            (expected.into(), &attempts.into(), &false.into())
        );
    }
}

#[test]
fn cases_spread_over_the_gpus_unless_one_is_named() {
    let folder = Folder::standin().with("STANDIN_GPUS", "2");
    // A case that waits for its GPU's twin to be taken can only end if both are in use at once.
    folder.write("hang.yaml", CLEAN).write("cases/a.yaml", CLEAN);
    let mut holder = folder.spawn("run hang.yaml --fault hang");
    eventually("the first GPU is taken", || folder.read("calls").contains("Retain 0"));
    folder.run("run --no-snapshots").exits(0);
    assert!(folder.read("calls").contains("Retain 1"));
    Ran::of(folder.command("run --device cuda:0").env("MEMBACK_LOCK_WAIT", "50ms"))
        .exits(3)
        .says("running hang::driver");
    folder.run("run --device cuda:2").exits(3).says("no cuda:2");
    holder.kill().and_then(|()| holder.wait()).unwrap();
}

#[test]
fn plain_cases_share_a_context_and_others_do_not() {
    let folder = Folder::standin();
    (0..5).for_each(|number| _ = folder.write(&format!("cases/{number}.yaml"), CLEAN));
    folder.write("cases/limit.yaml", "steps: [set: {stack: 1 KiB}]").run("run").exits(0);
    assert_eq!(folder.read("calls").matches("Retain").count(), 2);
}

#[test]
fn the_doctor_proves_each_meter_and_warns() {
    let folder = Folder::standin().with("STANDIN_INTEGRATED", "1");
    let works = |folder: &Folder| {
        let report =
            folder.run("doctor --format json").exits(0).says("integrated GPU").says("libcuda.so.570.1.2").json();
        report["meters"].as_array().unwrap().iter().map(|meter| meter["works"] == true).collect::<Vec<_>>()
    };
    assert_eq!(works(&folder), [true; 6]);
    assert_eq!(works(&folder.with("STANDIN_NO_NVML", "1")), [true, false, true, true, true, true]);
}

#[test]
fn exported_programs_print_the_same_readings() {
    let folder = Folder::standin().with("STANDIN_GPUS", "2").with("STANDIN_LOG", "");
    folder.write("cases/odd.yaml", "about: '*/ \"??/ %s'\nsteps: [alloc: {name: 'é\"); */', size: 1 MiB, count: 9}, free: {name: 'é\"); */', order: shuffled}]");
    let cases = "odd reports/f2-six-buffers device/double-free device/reset device/intact-beside-churn pinned/staging pool/two-pools \
        vmm/retained process/ipc threads/no-context gpus/reset-one reports/warp-graph-allocation managed/attached controls/cached";
    for case in cases.split_whitespace() {
        let file = if case == "odd" { "cases/odd.yaml".into() } else { repository(&format!("cases/{case}.yaml")) };
        let result = &folder.results(&format!("{file} --allocator driver"))[0];
        folder.run(&format!("export {case} -o case.c")).exits(0);
        let ran =
            Ran::of(&mut folder.program(folder.compile("case.c", "case"))).exits((result["observed"] != "pass").into());
        let printed = ran.out.lines().filter(|line| line.starts_with(|c: char| matches!(c, '1'..='9')));
        let read = result["readings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| format!("{}\t{}\t{}", it["line"], it["device"], it["host"]));
        assert_eq!(
            printed.map(|line| line.rsplit_once('\t').unwrap().0).collect::<Vec<_>>(),
            read.collect::<Vec<_>>(),
            "{case}"
        );
    }
}
