//! Planted faults as they are written: `no-free:pinned,every=3`.

use crate::model::{Kind, words};
use crate::text::{quoted, suggest};
use crate::units::{Size, parse_duration};
use serde::{Deserialize, Serialize};
use std::str::FromStr;
use std::time::Duration;
use strum::VariantNames;

words! {
    FaultName "kebab-case" {
        NoFree, Late, NoTrim, NoReset, Overwrite, Crash, Hang, Beneath, PoolForgets, Neighbour, NoNvml,
    }
}

/// A fault, and which buffers it applies to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub text: String,
    pub name: FaultName,
    pub kind: Option<Kind>,
    pub every: u64,
    pub below: i64,
    pub above: i64,
    pub touched: bool,
    /// Only frees of a buffer that is not the newest live one.
    pub unordered: bool,
    /// How late a late release is.
    pub by: Duration,
    /// How much is lost beneath the allocator, where that is not the size of the allocation.
    pub size: Option<i64>,
}

impl FromStr for Fault {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, options) = text.split_once(':').unwrap_or((text, ""));
        let unknown =
            |what, word: &str, choices: &[&str]| format!("unknown {what} {}: {}", quoted(word), suggest(word, choices));
        let mut fault = Fault {
            text: text.trim().into(),
            name: name.trim().parse().map_err(|_| unknown("fault", name, FaultName::VARIANTS))?,
            kind: None,
            every: 1,
            below: i64::MAX,
            above: -1,
            touched: false,
            unordered: false,
            by: Duration::from_secs(2),
            size: None,
        };
        for option in options.split(',').map(str::trim).filter(|option| !option.is_empty()) {
            let (key, value) = option.split_once('=').unwrap_or((option, ""));
            let size = || value.parse().map(Size::nominal);
            match key {
                "every" => {
                    fault.every = value.parse().ok().filter(|n| *n > 0).ok_or("`every` takes a number from 1")?
                }
                "below" => fault.below = size()?,
                "above" => fault.above = size()?,
                "size" => fault.size = Some(size()?.clamp(1, crate::platform::BATCH)),
                "by" => fault.by = parse_duration(value)?,
                "touched" => fault.touched = true,
                "unordered" => fault.unordered = true,
                _ => {
                    let choices =
                        [&["every", "below", "above", "size", "by", "touched", "unordered"], Kind::VARIANTS].concat();
                    fault.kind = Some(key.parse().map_err(|_| unknown("option", key, &choices))?);
                }
            }
        }
        Ok(fault)
    }
}
