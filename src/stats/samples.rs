//! When memory is measured, and which measurements the log gets.
//!
//! The gaps grow with the age of the run, so any run has about a hundred samples across its later part, and a week
//! has 1,400 unless its memory swings.

use std::time::Duration;

/// The gap between samples, as a share of the run so far.
const GAPS: u32 = 100;
/// Memory that swings is sampled up to this many times as often.
const HASTE: u32 = 8;
/// A measurement takes some 30 microseconds, so this is a third of a percent of one core.
const SHORTEST_SLEEP: Duration = Duration::from_millis(10);
/// However old the run, a sudden rise before a kill for lack of memory should be seen.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// A change by this share of the highest sample shows in a graph.
const VISIBLE: u64 = 16;

#[derive(Default)]
pub struct Schedule {
    /// The age of the run at the last sample, and its resident bytes.
    last: Option<(Duration, u64)>,
    highest: u64,
}

#[derive(Debug, PartialEq)]
pub enum Worth {
    Nothing,
    Sample,
    /// A new height, which a kill may follow.
    Urgent,
}

/// How long to wait before the next measurement.
pub fn sleep_time(age: Duration) -> Duration {
    (age / GAPS).clamp(SHORTEST_SLEEP, LONGEST_SLEEP)
}

impl Schedule {
    pub fn measured(&mut self, age: Duration, resident: u64) -> Worth {
        let step = self.highest / VISIBLE;
        let is_due = self.last.is_none_or(|(then, before)| {
            let gaps = if resident.abs_diff(before) > step { GAPS * HASTE } else { GAPS };
            age.saturating_sub(then) >= then / gaps
        });
        let worth = match () {
            () if resident > self.highest + step => Worth::Urgent,
            () if is_due => Worth::Sample,
            () => return Worth::Nothing,
        };
        (self.last, self.highest) = (Some((age, resident)), self.highest.max(resident));
        worth
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MIB;

    const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

    /// The ages at which a run is sampled.
    fn sampled(length: Duration, resident: impl Fn(Duration) -> u64) -> Vec<Duration> {
        let mut schedule = Schedule::default();
        let ages =
            std::iter::successors(Some(Duration::ZERO), |&age| Some(age + sleep_time(age)).filter(|&age| age < length));
        ages.filter(|&age| schedule.measured(age, resident(age)) != Worth::Nothing).collect()
    }

    #[test]
    fn half_a_second_and_a_week_both_get_a_graph_of_bounded_size() {
        assert_eq!(sampled(Duration::from_millis(500), |_| 50 * MIB).len(), 50);
        let steady = sampled(WEEK, |_| 50 * MIB);
        assert!(steady.len() < 1500 && steady.iter().filter(|&&age| age > WEEK / 2).count() > 60);
        assert!(sampled(WEEK, |age| (50 + age.as_secs() % 2 * 500) * MIB).len() < 7000);
    }

    #[test]
    fn a_sudden_rise_late_in_a_run_is_sampled_every_second() {
        let begins = WEEK - Duration::from_secs(10);
        let ages = sampled(WEEK, |age| (1 + age.saturating_sub(begins).as_secs()) * 100 * MIB);
        assert!(ages.iter().filter(|&&age| age > begins).count() >= 8);
    }
}
