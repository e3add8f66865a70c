use miopen_rs::pooling::Mode;

use super::conv::Window;
use super::tabulate;
use crate::host::{Format, Host};
use crate::real::Real;

pub struct Pooling {
    pub mode: Mode,
    pub window: Window,
}

impl Pooling {
    /// The elements of x in the window of element `index` of y.
    fn members(&self, index: usize) -> impl Iterator<Item = usize> + '_ {
        let (plane, output) = (index / self.window.outputs(), index % self.window.outputs());
        let inputs = (0..self.window.taps()).filter_map(move |tap| self.window.input_of(output, tap));
        inputs.map(move |input| plane * self.window.inputs() + input)
    }

    /// Of equal values the first wins, and of NaNs the last.
    fn winner(&self, x: &Host, index: usize) -> Option<usize> {
        let beats = |new: f64, old: f64| new > old || new.is_nan();
        self.members(index).reduce(|best, member| if beats(x.get(member), x.get(best)) { member } else { best })
    }

    fn divisor(&self, index: usize) -> f64 {
        (if self.mode == Mode::Average { self.members(index).count().max(1) } else { self.window.taps() }) as f64
    }

    pub fn forward(&self, x: &Host, index: usize) -> Real {
        match self.mode {
            Mode::Max => self.winner(x, index).map_or(x.layout.data_type.lowest(), |winner| x.get(winner)).into(),
            _ => self.members(index).map(|member| Real::from(x.get(member))).sum::<Real>() / self.divisor(index),
        }
    }

    pub fn backward<'a>(&'a self, x: &'a Host, dy: &'a Host) -> impl Fn(usize) -> Real + Sync + 'a {
        let (window, is_max) = (&self.window, self.mode == Mode::Max);
        let winners = tabulate(if is_max { dy.layout.count() } else { 0 }, |index| self.winner(x, index));
        let divisors = tabulate(window.outputs(), |index| self.divisor(index));
        move |index| {
            let (plane, input) = (index / window.inputs(), index % window.inputs());
            let shares = (0..window.taps()).filter_map(|tap| window.output_of(input, tap)).filter_map(|output| {
                let at = plane * window.outputs() + output;
                let gradient = Real::from(dy.get(at));
                if is_max {
                    (winners[at] == Some(index)).then_some(gradient)
                } else {
                    Some(gradient / divisors[output])
                }
            });
            shares.sum()
        }
    }
}
