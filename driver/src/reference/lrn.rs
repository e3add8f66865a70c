use super::tabulate;
use miopen_rs::lrn::Lrn;

use crate::host::Host;
use crate::real::Real;

pub struct Normalisation<'a> {
    lrn: Lrn,
    x: &'a Host,
    /// How far a window reaches before and after its element.
    reach: [usize; 2],
    scales: Vec<Real>,
}

impl<'a> Normalisation<'a> {
    pub fn new(lrn: Lrn, x: &'a Host) -> Self {
        let mut reach = [(lrn.size - 1) / 2, lrn.size / 2];
        if !lrn.across_channels && std::env::var("MIOPEN_COMPAT").is_ok_and(|it| matches!(it.trim(), "2.1" | "2.1.0")) {
            reach.reverse();
        }
        let plain = Self { lrn, x, reach, scales: Vec::new() };
        let squares = |i| plain.sum(i, reach, |j| Real::from(x.get(j)) * x.get(j));
        Self { scales: tabulate(x.layout.count(), |i| lrn.k + plain.weight() * squares(i)), ..plain }
    }

    fn weight(&self) -> Real {
        Real::from(self.lrn.alpha) / (self.lrn.size as f64).powi(if self.lrn.across_channels { 1 } else { 2 })
    }

    fn sum(&self, index: usize, [before, after]: [usize; 2], term: impl Fn(usize) -> Real) -> Real {
        let line = |centre: usize, length: usize, step: usize| {
            let at = centre / step % length;
            (at.saturating_sub(before)..length.min(at + after + 1)).map(move |other| centre - at * step + other * step)
        };
        let [channels, height, width] = [1, 2, 3].map(|axis| self.x.layout.lengths[axis]);
        match self.lrn.across_channels {
            true => line(index, channels, height * width).map(term).sum(),
            false => line(index, height, width).flat_map(|row| line(row, width, 1)).map(term).sum(),
        }
    }

    pub fn forward(&self, index: usize) -> Real {
        self.x.get(index) * self.scales[index].pow(-self.lrn.beta)
    }

    pub fn backward(&self, y: &Host, dy: &Host, index: usize) -> Real {
        let stored = |i: usize| self.scales[i].stored(y.layout.data_type);
        let mirrored =
            self.sum(index, [self.reach[1], self.reach[0]], |j| Real::from(dy.get(j)) * y.get(j) / stored(j));
        let through_scales = 2.0 * self.lrn.beta * self.weight() * self.x.get(index) * mirrored;
        dy.get(index) * stored(index).pow(-self.lrn.beta) - through_scales
    }
}
