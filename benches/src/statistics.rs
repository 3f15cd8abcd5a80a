//! Medians and percentiles, computed exactly from every sample.

/// The median and the range of some readings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Summary {
    pub(crate) median: f64,
    pub(crate) min: f64,
    pub(crate) max: f64,
}

impl Summary {
    /// Summarises `values`, unless there are none.
    pub(crate) fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<f64> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let (min, max) = (*values.first()?, *values.last()?);
        let median = values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]);
        Some(Self { median, min, max })
    }
}

/// The smallest sample that at least `per_mille` thousandths of `samples` do not exceed (nearest rank).
pub(crate) fn percentile<T: Copy + Ord>(samples: &mut [T], per_mille: usize) -> Option<T> {
    let index = (samples.len() * per_mille).div_ceil(1000).saturating_sub(1);
    (index < samples.len()).then(|| *samples.select_nth_unstable(index).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outlier_moves_the_range_but_not_the_median() {
        let summary = Summary::of([3.0, 900.0, 1.0, 4.0, 2.0]);
        assert_eq!(summary, Some(Summary { median: 3.0, min: 1.0, max: 900.0 }));
    }

    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        assert_eq!(Summary::of([8.0, 1.0, 2.0, 4.0]).unwrap().median, 3.0);
    }

    #[test]
    fn percentiles_take_the_nearest_rank() {
        let mut samples: Vec<u32> = (1..=1000).rev().collect();
        assert_eq!(percentile(&mut samples, 500), Some(500));
        assert_eq!(percentile(&mut samples, 990), Some(990));
        assert_eq!(percentile(&mut samples, 1000), Some(1000));
        assert_eq!(percentile(&mut [30, 10, 20], 500), Some(20));
        assert_eq!(percentile(&mut [30, 10, 20], 990), Some(30));
    }

    #[test]
    fn no_samples_give_no_figure() {
        assert_eq!(Summary::of([]), None);
        assert_eq!(percentile::<u32>(&mut [], 50), None);
    }
}
