//! Compares a result with its reference, element by element.

use rayon::prelude::*;
use serde::Serialize;

use crate::host::{Format, Host};
use crate::real::Real;

#[derive(Clone, Serialize)]
pub struct Verdict {
    pub name: String,
    pub passed: bool,
    /// MIOpen's figure: the root mean square of the differences, over the largest magnitude in either tensor.
    pub error: f64,
    pub limit: f64,
    pub largest_difference: f64,
    pub wrong_elements: usize,
    /// Elements that are NaN or Inf, as they must be.
    pub non_finite_elements: usize,
    /// The element that uses most of its bound.
    pub worst: Element,
}

#[derive(Clone, Default, Serialize)]
pub struct Element {
    pub index: Vec<usize>,
    pub got: f64,
    pub expected: f64,
    pub bound: f64,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    squares: f64,
    /// What float arithmetic is expected to add to `squares`.
    variances: f64,
    magnitude: f64,
    difference: f64,
    wrong: usize,
    non_finite: usize,
    /// The share of its bound that the worst element uses, and its index.
    worst: (f64, usize),
}

impl Tally {
    fn merge(self, later: Self) -> Self {
        Self {
            squares: self.squares + later.squares,
            variances: self.variances + later.variances,
            magnitude: self.magnitude.max(later.magnitude),
            difference: self.difference.max(later.difference),
            wrong: self.wrong + later.wrong,
            non_finite: self.non_finite + later.non_finite,
            worst: if later.worst.0 > self.worst.0 { later.worst } else { self.worst },
        }
    }
}

impl Verdict {
    /// An element that was never written is NaN too, so NaN counts as right only if `allows_nan`.
    pub fn new(
        name: &str,
        result: &Host,
        limit: f64,
        allows_nan: bool,
        reference: impl Fn(usize) -> Real + Sync,
    ) -> Self {
        let (layout, count) = (&result.layout, result.layout.count());
        let element = |index, expected: Real| {
            let bound = expected.bound() + layout.data_type.rounding(expected.value.abs() + expected.bound());
            Element { index: Vec::new(), got: result.get(index), expected: expected.value, bound }
        };
        let tally = |index| {
            let real = reference(index);
            let Element { got, expected, bound, .. } = element(index, real);
            let overflows = |value: f64| layout.data_type.rounded(value) == got;
            let is_right_inf =
                got.is_infinite() && (expected == got || overflows(expected + real.bound().copysign(got)));
            if is_right_inf || (allows_nan && got.is_nan() && expected.is_nan()) {
                return Tally { non_finite: 1, worst: (0.0, index), ..Tally::default() };
            }
            let difference = (got - expected).abs();
            let share = if difference == 0.0 { 0.0 } else { difference / bound };
            let share = if share.is_nan() { f64::INFINITY } else { share };
            let (squares, magnitude) = (difference * difference, got.abs().max(expected.abs()));
            let (variances, wrong) = (real.variance, usize::from(share > 1.0));
            Tally { squares, variances, magnitude, difference, wrong, non_finite: 0, worst: (share, index) }
        };
        let all = (0..count).into_par_iter().map(tally).reduce(Tally::default, Tally::merge);
        let error = if all.squares == 0.0 { 0.0 } else { (all.squares / count as f64).sqrt() / all.magnitude };
        // Where a few sums all happen to cancel, no float result could meet a limit that is relative to their size.
        let limit =
            if all.magnitude > 0.0 { limit.max((all.variances / count as f64).sqrt() / all.magnitude) } else { limit };
        let worst = (count > 0).then(|| Element {
            index: layout.coordinates(all.worst.1),
            ..element(all.worst.1, reference(all.worst.1))
        });
        Self {
            name: name.to_owned(),
            passed: all.wrong == 0 && error <= limit,
            error,
            limit,
            largest_difference: all.difference,
            wrong_elements: all.wrong,
            non_finite_elements: all.non_finite,
            worst: worst.unwrap_or_default(),
        }
    }

    /// What was exceeded, and its limit: the mean error if that was, and else the worst element's difference.
    pub fn excess(&self) -> (f64, f64) {
        match self.error <= self.limit {
            true => ((self.worst.got - self.worst.expected).abs(), self.worst.bound),
            false => (self.error, self.limit),
        }
    }

    pub fn describe_worst(&self) -> String {
        let Element { index, got, expected, bound } = &self.worst;
        format!(
            "Worst element: {}{index:?} is {got:.8e}, but should be {expected:.8e} within {bound:.2e} \
             ({} out of bounds)",
            self.name, self.wrong_elements
        )
    }
}
