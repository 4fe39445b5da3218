//! Reads the CSV log of RMM's logging adaptor.

use super::replay::{Event, Trace};
use crate::allocator::DRIVER;
use crate::text::{counted, decode, quoted};

const NEITHER: &str = "it is neither an RMM log (`Time,Action,Pointer,Size,Stream`) nor a PyTorch memory snapshot";

fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None if text == "(nil)" => Some(0),
        None => text.parse().ok(),
    }
}

pub fn read(bytes: Vec<u8>) -> Result<Trace, String> {
    let text = decode(&bytes).map_err(|before| match before.matches('\n').count() {
        0 => NEITHER.into(),
        lines => format!("line {} is not UTF-8 or UTF-16 text", lines + 1),
    })?;
    drop(bytes);
    // A log that was pasted from a report can have other text above its heading.
    let is_heading = |text: &str| text.to_lowercase().contains("pointer") && text.to_lowercase().contains("action");
    let heading = text.lines().take(100).find(|line| is_heading(line)).ok_or(NEITHER)?;
    let delimiter =
        [b',', b';', b'\t'].into_iter().find(|delimiter| heading.as_bytes().contains(delimiter)).unwrap_or(b',');
    let mut builder = csv::ReaderBuilder::new();
    let mut reader = builder
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let mut records = reader
        .records()
        .map_while(Result::ok)
        .filter(|record| record.iter().any(|field| !field.is_empty() && field != "```"))
        .peekable();
    let heading = records.find(|record| is_heading(record.as_slice())).ok_or(NEITHER)?;
    let column = |name: &str| heading.iter().position(|field| field.eq_ignore_ascii_case(name));
    let [Some(action), Some(pointer), Some(size)] = ["action", "pointer", "size"].map(column) else {
        return Err(NEITHER.into());
    };
    let stream = column("stream");

    let mut trace = Trace { allocator: DRIVER, origin: "an RMM log", ..Trace::default() };
    let mut failures = 0;
    while let Some(record) = records.next() {
        let field = |index: usize| {
            let text = record.get(index).ok_or_else(|| format!("it has no {}", &heading[index]))?;
            number(text)
                .filter(|value| index != size || *value < 1 << 62)
                .ok_or_else(|| format!("{} is no {}", quoted(text), &heading[index]))
        };
        let event = match record.get(action).unwrap_or_default().to_lowercase().as_str() {
            _ if record.len() < heading.len() => Err(format!("it has {} of {} fields", record.len(), heading.len())),
            // Logs that were joined repeat their heading.
            "action" => continue,
            "allocate failure" => {
                failures += 1;
                continue;
            }
            "allocate" => field(pointer).and_then(|address| {
                Ok(Event::Alloc { address, size: field(size)? as i64, stream: stream.map_or(Ok(0), field)? })
            }),
            "free" => field(pointer).map(|address| Event::Free { address }),
            other => Err(format!("{} is no action", quoted(other))),
        };
        let line = record.position().map_or(0, csv::Position::line);
        match event {
            Ok(event) => trace.events.push(event),
            Err(_)
                if records.peek().is_none()
                    && !record.as_slice().contains('\n')
                    && (!text.ends_with('\n') || record.len() < heading.len()) =>
            {
                trace.notes.push(format!("the log is cut off in line {line}, which is left out"));
                trace.frees_the_rest = true;
            }
            Err(why) => return Err(format!("line {line}: {why}")),
        }
    }
    trace.notes.extend((failures > 0).then(|| format!("left out {}", counted(failures, "failed allocation"))));
    Ok(trace)
}
