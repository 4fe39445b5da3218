//! Reasons to doubt that a program's memory has stopped rising. `end` is the position at which its run ended.

use super::growth::{WAVES, longest_wait};
use super::{MANY_RISES, Trend};

/// How often the floor rose once the first quarter was over.
pub fn late_rises(trend: &Trend, end: u64) -> usize {
    trend.rises.iter().filter(|rise| rise.at > end / 4).count()
}

/// A program cannot be given more rounds, and its last phase may only be another kind of work. So late rises
/// are over only if it has been quiet for as long as they went on.
pub fn has_stopped_too_lately(trend: &Trend, end: u64) -> bool {
    match &trend.rises[trend.rises.len() - late_rises(trend, end)..] {
        [first, _, .., last] => last.at - first.at > end.saturating_sub(last.at),
        _ => false,
    }
}

/// The floor shows only between waves. So after several rises, the next can be due and not show for some waves more.
pub fn waves_may_hide_the_next_rise(trend: &Trend, end: u64) -> bool {
    let has_risen_again_and_again = trend.rises.len() > 2 && late_rises(trend, end) > 0;
    let shows_by = trend.last_rise() + longest_wait(&trend.rises) + WAVES * trend.wave;
    trend.wave > 0 && has_risen_again_and_again && end < shows_by
}

/// What a long wave leaves behind looks like a warm-up, until more waves have left nothing.
pub fn has_left_some_in_few_waves(count: &Trend, end: u64) -> bool {
    let has_left_more_again = count.gained > 0 && count.is_overdue;
    (count.gained >= MANY_RISES as i64 || has_left_more_again) && end < WAVES * count.wave
}

/// Whether no more is `left` at the very end than the floor held when the first quarter was over.
pub fn has_given_back_its_late_rises(count: &Trend, left: i64, end: u64) -> bool {
    left <= count.rises.iter().rfind(|rise| rise.at <= end / 4).map_or(0, |rise| rise.value)
}

/// A last wave builds up about as the longest did. It may take a quarter longer, and go at half the pace.
pub fn is_too_slow_for_a_wave(count: &Trend, end: u64) -> bool {
    let [first, .., last] = &count.rises[count.rises.len() - late_rises(count, end)..] else { return false };
    let (length, wave_length) = ((last.at - first.at) as f64, count.wave as f64);
    let (pace, wave_pace) = ((last.value - first.value) as f64 / length, count.wave_height as f64 / wave_length);
    length > 1.25 * wave_length || pace < 0.5 * wave_pace
}
