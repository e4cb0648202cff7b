//! Time, divided by what the VM was doing.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use moontide::jit::Activity;

pub(super) const ACTIVITIES: [(Activity, &str); 5] = [
    (Activity::Compiled, "compiled"),
    (Activity::Interpreter, "interpreter"),
    (Activity::Library, "library"),
    (Activity::Collector, "collector"),
    (Activity::Compiler, "compiler"),
];

#[derive(Default)]
pub(super) struct Tally(BTreeMap<Activity, Duration>);

impl Tally {
    pub(super) fn add(&mut self, activity: Activity, time: Duration) {
        *self.0.entry(activity).or_default() += time;
    }

    pub(super) fn total(&self) -> Duration {
        self.0.values().sum()
    }

    pub(super) fn largest(&self) -> Option<Activity> {
        self.0.iter().max_by_key(|&(_, time)| time).map(|(&activity, _)| activity)
    }

    /// Names the activities with at least `least_percent` of the time, the largest first.
    pub(super) fn shares(&self, least_percent: f64) -> String {
        let total = self.total();
        let time_of = |activity| self.0.get(&activity).copied().unwrap_or_default();
        let mut times = Vec::from(ACTIVITIES.map(|(activity, name)| (name, time_of(activity))));
        times.retain(|&(_, time)| percent(time, total) >= least_percent);
        times.sort_by_key(|&(_, time)| Reverse(time));
        if let [(only, _)] = times[..] {
            return only.into();
        }
        let shares = times.iter().map(|&(name, time)| format!("{name} {:.0}%", percent(time, total)));
        Vec::from_iter(shares).join(", ")
    }
}

pub(super) fn percent(part: Duration, whole: Duration) -> f64 {
    if whole.is_zero() { 0.0 } else { part.div_duration_f64(whole) * 100.0 }
}
