//! The simulated GPU can pose as a second card and as a second driver, so that an upgrade can be rehearsed.
//! The figures of those are made up.

use crate::units::{GIB, KIB, MIB};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pose {
    is_larger: bool,
    is_upgraded: bool,
}

impl Pose {
    /// `sim` or `sim-b`, alone or with `@580` or `@590`.
    pub fn named(name: &str) -> Option<Pose> {
        let (gpu, driver) = name.split_once('@').unwrap_or((name, "580"));
        let is_second = |word: &str, words: [&str; 2]| words.contains(&word).then_some(word == words[1]);
        Some(Pose { is_larger: is_second(gpu, ["sim", "sim-b"])?, is_upgraded: is_second(driver, ["580", "590"])? })
    }

    pub fn gpu(self) -> &'static str {
        if self.is_larger { "sim-b" } else { "sim" }
    }

    pub fn driver(self) -> &'static str {
        if self.is_upgraded { "590-sim" } else { "580-sim" }
    }

    pub fn total(self) -> i64 {
        if self.is_larger { 140 * GIB } else { 85_017_493_504 }
    }

    /// What a context takes beyond the first driver's.
    pub fn more_for_a_context(self) -> i64 {
        if self.is_upgraded { 8 * MIB } else { 0 }
    }

    /// Each stream takes this much from blocks that the context has already begun to fill.
    pub fn stream(self) -> i64 {
        if self.is_upgraded { 544 * KIB } else { 560 * KIB }
    }
}
