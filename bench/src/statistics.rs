//! Summaries of repeated measurements.

/// A smaller difference is taken for noise, however steady the runs were.
const RESOLUTION: f64 = 0.02;
/// CPU clocks can report zero for a short run.
pub(crate) const SHORTEST_TIME: f64 = 1e-6;

/// Seconds, over several runs.
#[derive(Clone, Copy)]
pub(crate) struct Times {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl Times {
    pub(crate) fn of(seconds: impl Iterator<Item = f64>) -> Option<Times> {
        let sorted = sorted(seconds.map(|time| time.max(SHORTEST_TIME)));
        Some(Times { least: *sorted.first()?, most: *sorted.last()?, median: median(sorted.into_iter())? })
    }

    /// Half the range, as a fraction of the median.
    pub(crate) fn spread(self) -> f64 {
        (self.most - self.least) / 2.0 / self.median
    }

    /// Whether the ranges overlap, or nearly.
    pub(crate) fn is_within_noise_of(self, other: Times) -> bool {
        self.least.max(other.least) <= self.most.min(other.most) * (1.0 + RESOLUTION)
    }
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

pub(crate) fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let values = sorted(values);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

/// The least value that at least `percent` of all do not exceed.
pub(crate) fn percentile(values: impl Iterator<Item = f64>, percent: usize) -> Option<f64> {
    let values = sorted(values);
    values.get((values.len() * percent).div_ceil(100).saturating_sub(1)).copied()
}

pub(crate) fn geometric_mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.fold((0, 0.0), |(count, sum), value| (count + 1, sum + value.ln()));
    (count > 0).then(|| (sum / f64::from(count)).exp())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times<const N: usize>(seconds: [f64; N]) -> Times {
        Times::of(seconds.into_iter()).unwrap()
    }

    #[test]
    fn summaries() {
        assert_eq!(median([4.0, 1.0, 3.0, 2.0].into_iter()), Some(2.5));
        assert_eq!(median([].into_iter()), None);
        assert_eq!(times([9.0, 11.0, 10.0]).spread(), 0.1);
        assert_eq!(
            [99, 100].map(|percent| percentile((1..=200).map(f64::from), percent)),
            [Some(198.0), Some(200.0)]
        );
        assert!((geometric_mean([2.0, 8.0].into_iter()).unwrap() - 4.0).abs() < 1e-12);
    }

    #[test]
    fn overlapping_or_close_ranges_are_noise() {
        assert!(times([1.0, 1.3]).is_within_noise_of(times([1.2, 1.6])));
        assert!(times([1.0]).is_within_noise_of(times([1.01])));
        assert!(!times([1.0, 1.1]).is_within_noise_of(times([1.2, 1.6])));
        assert!(!times([1.2, 1.6]).is_within_noise_of(times([1.0, 1.1])));
    }
}
