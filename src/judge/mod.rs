//! From a case and its readings to a verdict and a cause. Nothing here touches a GPU or a file.

mod cause;
mod compare;
mod noise;
mod trace;
mod verdict;

pub use compare::{Comparison, Limits, compare};
pub use noise::{Next, Noise, Sight, View, ended_clean, next_attempt, trusted};
pub use trace::{Culprit, Evidence, Problem, Stop, Trace};
pub use verdict::{Judgement, Leak, Subject, judge};
