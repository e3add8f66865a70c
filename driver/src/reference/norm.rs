use miopen_rs::activation::Activation;

use super::activation::{activate, slope};
use super::tabulate;
use crate::host::Host;
use crate::real::Real;

/// A layer, RMS or group norm. Each row of `length` elements shares its statistics.
pub struct Norm<'a> {
    pub x: &'a Host,
    pub addend: Option<&'a Host>,
    /// The weight and the bias.
    pub parameters: [Option<&'a Host>; 2],
    pub parameter_count: usize,
    /// The neighbouring elements that share a parameter.
    pub run: usize,
    pub length: usize,
    pub is_centred: bool,
    pub epsilon: f64,
    pub activation: Activation,
}

impl Norm<'_> {
    fn input(&self, index: usize) -> Real {
        let x = Real::from(self.x.get(index));
        self.addend.map_or(x, |addend| x + addend.get(index))
    }

    fn parameter(&self, which: usize, index: usize) -> f64 {
        self.parameters[which].map_or(1.0 - which as f64, |it| it.get(index / self.run % self.parameter_count))
    }

    fn mean_of(&self, row: usize, term: impl Fn(usize) -> Real) -> Real {
        (row * self.length..(row + 1) * self.length).map(term).sum::<Real>() / self.length as f64
    }

    fn rows(&self) -> usize {
        self.x.layout.count() / self.length.max(1)
    }

    fn affine(&self, unit: Real, index: usize) -> Real {
        unit * self.parameter(0, index) + self.parameter(1, index)
    }

    pub fn forward(&self) -> impl Fn(usize) -> Real + Sync + '_ {
        let statistics = tabulate(self.rows(), |row| {
            let mean = if self.is_centred { self.mean_of(row, |i| self.input(i)) } else { 0.0.into() };
            let variance = self.mean_of(row, |i| (self.input(i) - mean.value) * (self.input(i) - mean.value));
            (mean, 1.0 / (variance + self.epsilon).sqrt())
        });
        move |i| {
            let (mean, rstd) = statistics[i / self.length];
            activate(self.activation, self.affine((self.input(i) - mean) * rstd, i))
        }
    }

    /// dx, dweight and dbias, from the statistics that the forward call stored.
    pub fn backward(&self, [mean, rstd]: [&Host; 2], dy: &Host) -> [Vec<Real>; 3] {
        let unit = |i| {
            (self.input(i) - if self.is_centred { mean.get(i / self.length) } else { 0.0 }) * rstd.get(i / self.length)
        };
        let count = self.x.layout.count();
        let passed = tabulate(count, |i| slope(self.activation, self.affine(unit(i), i)) * dy.get(i));
        let weighted = |i| passed[i] * self.parameter(0, i);
        let sums = tabulate(self.rows(), |row| {
            (
                if self.is_centred { self.mean_of(row, weighted) } else { 0.0.into() },
                self.mean_of(row, |i| weighted(i) * unit(i)),
            )
        });
        let dx = tabulate(count, |i| {
            let (plain, along) = sums[i / self.length];
            (weighted(i) - plain - unit(i) * along) * rstd.get(i / self.length)
        });
        let members = |at: usize| {
            (at * self.run..count)
                .step_by(self.parameter_count * self.run.max(1))
                .flat_map(|first| first..first + self.run)
        };
        let dweight = tabulate(self.parameter_count, |at| members(at).map(|i| passed[i] * unit(i)).sum());
        [dx, dweight, tabulate(self.parameter_count, |at| members(at).map(|i| passed[i]).sum())]
    }
}
