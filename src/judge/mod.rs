//! From readings or a heap to a verdict and a cause. Nothing here touches a GPU, a file or a clock.

mod aftermath;
mod ages;
mod assessment;
mod cause;
mod compare;
mod floor;
mod further;
mod ignore;
mod noise;
mod program;
mod sites;
mod stacks;
mod trace;
mod verdict;

pub use assessment::{Doubt, GrowthAssessment, ROUNDS_OF_CHANCE};
pub use compare::{Comparison, Limits, compare, missed};
pub use floor::{Growth, Trend};
pub use further::{Further, RuledOut, Tracked, judge_further};
pub use ignore::Ignore;
pub use noise::{Attempted, Coverage, Next, Noise, View, ended_clean, next_attempt, trusted};
pub use program::{Conclusion, Options, conclude, hidden_pools};
pub use sites::SiteGrowth;
pub use trace::{Culprit, Evidence, Problem, Stop, Trace};
pub use verdict::{Judgement, Leak, Subject, judge};
