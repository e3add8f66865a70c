use super::tabulate;
use crate::host::{Host, Layout, Type};
use crate::real::Real;

pub const EPSILON: f64 = 1e-3;

/// Sees a tensor as batch x groups x run, with one set of statistics for each group.
#[derive(Clone, Copy)]
pub struct Groups {
    batch: usize,
    pub count: usize,
    run: usize,
}

#[derive(Clone, Copy)]
pub struct Statistics {
    pub mean: Real,
    pub variance: Real,
    pub inverse_deviation: Real,
}

impl Statistics {
    pub fn new(mean: Real, variance: Real) -> Self {
        Self { mean, variance, inverse_deviation: 1.0 / (variance + EPSILON).sqrt() }
    }

    /// The mean may be scaled before it is subtracted, which then rounds at the mean's size.
    pub fn normalise(self, x: Real) -> Real {
        x * self.inverse_deviation.value - self.mean * self.inverse_deviation.value
            + (x.value - self.mean.value) * (self.inverse_deviation - self.inverse_deviation.value)
    }
}

/// The layout of the scale, the bias and the statistics.
pub fn parameter_layout(lengths: &[usize], spatial: bool) -> Layout {
    let kept = |(axis, &length): (usize, &usize)| if axis == 1 || (axis > 1 && !spatial) { length } else { 1 };
    Layout::packed(Type::Float, &lengths.iter().enumerate().map(kept).collect::<Vec<_>>())
}

impl Groups {
    pub fn new(lengths: &[usize], spatial: bool) -> Self {
        let plane: usize = lengths[2..].iter().product();
        let (count, run) = if spatial { (lengths[1], plane) } else { (lengths[1] * plane, 1) };
        Self { batch: lengths[0], count, run }
    }

    pub fn of(self, index: usize) -> usize {
        index / self.run % self.count
    }

    pub fn members(self) -> f64 {
        (self.batch * self.run) as f64
    }

    pub fn sum(self, group: usize, term: impl Fn(usize) -> Real) -> Real {
        let starts = (0..self.batch).map(|n| (n * self.count + group) * self.run);
        starts.flat_map(|start| start..start + self.run).map(term).sum()
    }

    pub fn statistics(self, x: &Host) -> Vec<Statistics> {
        tabulate(self.count, |group| {
            let mean = self.sum(group, |i| x.get(i).into()) / self.members();
            let square = |i| (x.get(i) - mean) * (x.get(i) - mean);
            Statistics::new(mean, self.sum(group, square) / self.members())
        })
    }
}
