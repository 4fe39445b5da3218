//! `serve` follows no address on its allocator's word alone.

use crate::support::*;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

#[test]
fn a_served_allocator_cannot_have_memback_write_anywhere_it_likes() {
    let folder = Folder::standin();
    let mut command = folder.program(built("examples", "allocator"));
    let mut worker = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut requests = worker.stdin.take().unwrap();
    // The first line is the worker's greeting.
    let mut answers = BufReader::new(worker.stdout.take().unwrap()).lines().skip(1);
    let mut ask = |request: Value| -> Value {
        writeln!(requests, "{request}").unwrap();
        serde_json::from_str(&answers.next().expect("the worker crashed").unwrap()).unwrap()
    };
    ask(json!({"op": "select", "gpu": 0, "uuid": "GPU-abababab-abab-abab-abab-ababababab00"}));
    let [device, pinned] = ["device", "pinned"]
        .map(|kind| ask(json!({"op": "probe", "kind": kind, "size": MIB}))["address"].as_u64().unwrap());

    let buffers = [
        ("pinned", pinned, MIB, true),
        ("pinned", pinned + 512, 1024, true),
        ("device", device, MIB, true),
        ("pinned", pinned, MIB + 1, false),
        ("pinned", device, MIB, false),
        ("pinned", 4096, MIB, false),
        ("pinned", u64::MAX, MIB, false),
        ("managed", 4096, MIB, false),
        ("device", 4096, MIB, false),
    ];
    for (kind, address, size, is_sound) in buffers {
        let buffer = json!({"id": 1, "address": address, "size": size, "kind": kind});
        for request in [
            json!({"op": "fill", "buffer": buffer, "byte": 7, "from": "host"}),
            json!({"op": "check", "buffer": buffer, "offset": 0, "size": size, "byte": 7}),
            json!({"op": "copy", "from": null, "to": buffer, "size": size, "byte": 7}),
            json!({"op": "copy", "from": buffer, "to": null, "size": size, "byte": 7}),
        ] {
            let answer = ask(request.clone());
            let refusal = format!("the driver does not know {size} bytes of {kind} memory there");
            let is_refused = answer["error"] == "broken" && answer.to_string().contains(&refusal);
            assert!(if is_sound { answer["error"].is_null() } else { is_refused }, "{request}: {answer}");
        }
    }
    drop(requests);
    assert!(worker.wait().unwrap().success());
}
