//! From readings to a verdict and a cause. Nothing here touches a GPU, a file or a clock.

mod cause;
mod compare;
mod doubts;
mod further;
mod growth;
mod noise;
mod rounds;
mod timeline;
mod trace;
mod verdict;

pub use compare::{Comparison, Limits, compare, missed};
pub use further::{Further, RuledOut, Tracked, judge_further};
pub use growth::{Growth, Series, Trend};
pub use noise::{Attempted, Coverage, Next, Noise, View, ended_clean, next_attempt, trusted};
pub use rounds::{ROUNDS_OF_GROWTH, Rises, Standing, standing};
pub use timeline::{Course, Level, MANY_RISES, Moment, Timeline};
pub use trace::{Culprit, Evidence, Problem, Stop, Trace};
pub use verdict::{Judgement, Leak, Subject, judge};
