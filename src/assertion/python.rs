//! For the Python package, which starts this program and speaks with it in lines of JSON.
//!
//! The package calls the function when it is told to, and says what holds a buffer. All judging is done here.
//! Both come from one wheel, so these messages have no version.

use super::examiner::{Abandoned, Examiner, Question, Subject, plain_text, real_host};
use crate::model::{Error, Exit};
use crate::platform::Device;
use crate::record::{Attached, LiveBuffers};
use crate::report;
use crate::units::{Size, parse_duration};
use serde::Deserialize;
use serde_json::{Value, json};
use std::io::Write;

/// The options of one check, as the user wrote them.
#[derive(Deserialize)]
struct Request {
    name: String,
    rounds: Option<u64>,
    timeout: Option<String>,
    peak: Option<String>,
}

impl Request {
    fn question(self) -> Result<Question, String> {
        let mut question = Question::about(self.name);
        question.rounds = self.rounds.unwrap_or_default();
        if let Some(text) = self.timeout {
            question.timeout = parse_duration(&text).map_err(|error| format!("timeout: {error}"))?;
        }
        if let Some(text) = self.peak {
            question.peak = Some(text.parse().map_err(|error| format!("peak: {error}"))?);
        }
        if question.peak.is_some_and(Size::is_negative) {
            return Err("peak: a size cannot be negative".into());
        }
        Ok(question)
    }
}

struct Package;

impl Package {
    fn tell(&self, message: Value) {
        // A package that has gone shows when its answer is due.
        let _ = std::io::stdout().write_all(format!("{message}\n").as_bytes());
    }

    fn listen(&self) -> Option<Value> {
        serde_json::from_str(&std::io::stdin().lines().next()?.ok()?).ok()
    }

    fn ask(&self, request: Value) -> Result<Value, Abandoned> {
        self.tell(request);
        self.listen().filter(|answer| answer.get("abandon").is_none()).ok_or(Abandoned)
    }
}

impl Subject for Package {
    fn round(&mut self) -> Result<(), Abandoned> {
        self.ask(json!({"do": "round"})).map(drop)
    }

    fn hold(&mut self, size: i64) -> Result<(), Abandoned> {
        self.ask(json!({"do": "hold", "size": size})).map(drop)
    }

    fn holders(&mut self, sites: LiveBuffers) -> Result<Vec<Option<String>>, Abandoned> {
        let mut answer = self.ask(json!({"do": "holders", "sites": sites}))?;
        Ok(serde_json::from_value(answer["holders"].take()).unwrap_or_default())
    }
}

/// Judges one function after another, until the package has gone.
pub fn judge_for_python() -> Result<Exit, Error> {
    let mut examiner = match start() {
        Ok(examiner) => examiner,
        Err(refusal) => {
            Package.tell(refusal);
            return Ok(Exit::NoAnswer);
        }
    };
    Package.tell(json!({"ready": true}));
    while let Some(request) = Package.listen() {
        match serde_json::from_value(request).map_err(|error| error.to_string()).and_then(Request::question) {
            Ok(question) => answer(&mut examiner, &question),
            Err(mistake) => Package.tell(json!({"mistake": mistake})),
        }
    }
    Ok(Exit::Fine)
}

/// The error is the message for the package.
fn start() -> Result<Examiner, Value> {
    let device = std::env::var("MEMBACK_DEVICE").unwrap_or_default().parse();
    let device = device.map_err(|error| json!({"mistake": format!("MEMBACK_DEVICE: {error}")}))?;
    let is_required = matches!(device, Device::Cuda(_));
    let host = real_host(device).map_err(|reason| json!({"no_gpu": reason, "is_required": is_required}))?;
    let recorder = Attached::start(|folder| {
        let attached = Package.ask(json!({"do": "attach", "folder": folder.to_string_lossy()}));
        attached.map(drop).map_err(|Abandoned| "the recorder does not load".into())
    });
    Ok(Examiner::new(host, recorder.map_err(|reason| json!({"no_answer": reason}))?))
}

fn answer(examiner: &mut Examiner, question: &Question) {
    examiner.recorder.restart();
    let findings = Package.ask(json!({"do": "prepare"})).and_then(|_| examiner.examine(question, &mut Package));
    examiner.recorder.pause();
    if let Ok(findings) = findings {
        let (report, text) = (report::findings::json(&findings), plain_text(&findings));
        Package.tell(json!({"report": report, "text": text, "used_gpu": examiner.recorder.has_seen_use()}));
    }
}
