//! What the judge makes of some buffers.

use super::Growth;
use crate::heap::Level;
use serde::{Deserialize, Serialize};

/// What can rise by chance gets this many rounds to stop, or more if it rises steadily.
pub const ROUNDS_OF_CHANCE: u64 = 300;

/// Why a run does not show whether a site grows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Doubt {
    #[default]
    TooShort,
    /// A large part of all that is held piled up in one phase.
    OnePhase,
    /// It may be the layers of one call, or their cache of keys and values.
    OneCall,
    /// As many buffers from before the run were freed meanwhile.
    Replacing,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct GrowthAssessment {
    pub growth: Growth,
    pub doubt: Doubt,
    /// What it gains in a second, or in a round. One slow step changes these, so no verdict rests on them.
    pub byte_rate: f64,
    pub count_rate: f64,
    /// What is overdue, or what the floor has gained.
    pub gained: Level,
    /// The tick of its last rise, unless it may rise by chance.
    pub last_rise: u64,
    /// Whether more rounds could change the answer.
    pub is_open: bool,
    /// What it comes to if its site's pile-ups are a large part of all that is held.
    pub(super) if_large: Growth,
    pub(super) occasions: usize,
    pub(super) late_occasions: usize,
}

/// What it takes to show a leak of things that are made on demand.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct BeyondChance {
    pub late_occasions: usize,
    pub count: i64,
}

impl GrowthAssessment {
    pub(super) fn at_most(self, growth: Growth, doubt: Doubt) -> Self {
        if self.growth > growth { GrowthAssessment { growth, doubt, is_open: true, ..self } } else { self }
    }

    pub(super) fn or_worse(self, other: Self) -> Self {
        let worse = if other.growth > self.growth { other } else { self };
        GrowthAssessment { is_open: self.is_open || other.is_open, ..worse }
    }

    /// For what rises now and then with no leak: whenever more is needed than ever before.
    pub(super) fn allowing_for_chance(self, beyond: BeyondChance, end: u64) -> Self {
        let is_beyond = self.late_occasions >= beyond.late_occasions && self.gained.count >= beyond.count;
        let is_sure = self.growth == Growth::Grows && is_beyond;
        let growth = if is_sure { self.growth } else { self.growth.min(Growth::Levelled) };
        let is_open = self.growth > growth && (self.growth == Growth::Grows || end < ROUNDS_OF_CHANCE);
        GrowthAssessment { growth, is_open, if_large: Growth::Flat, last_rise: 0, ..self }
    }
}
