use super::tabulate;
use crate::host::Host;
use crate::real::Real;

pub const MUL: usize = 1;
const MIN: usize = 2;
const MAX: usize = 3;
const AMAX: usize = 4;
const AVG: usize = 5;
pub const NORM1: usize = 6;
pub const NORM2: usize = 7;

/// Each result, and for MIN, MAX and AMAX its position among the elements behind it.
pub fn reduce(operation: usize, propagates_nan: bool, input: &Host, output_lengths: &[usize]) -> Vec<(Real, usize)> {
    let axes = input.layout.lengths.iter().zip(&input.layout.strides).zip(output_lengths);
    let [kept, reduced] = [true, false].map(|is_kept| {
        let chosen = axes.clone().filter(|(_, &output)| (output != 1) == is_kept);
        chosen.map(|((&length, &stride), _)| (length, stride)).collect::<Vec<_>>()
    });
    let offset = |axes: &[(usize, usize)], index: usize| {
        axes.iter()
            .rev()
            .fold((0, index), |(offset, rest), (length, stride)| (offset + rest % length * stride, rest / length))
            .0
    };
    let count: usize = reduced.iter().map(|(length, _)| length).product();
    tabulate(output_lengths.iter().product(), |index| {
        let start = offset(&kept, index);
        let values = (0..count).map(|position| input.get(start + offset(&reduced, position)));
        let terms = values.clone().map(Real::from);
        let result = match operation {
            MIN | MAX | AMAX => {
                let candidates = values.map(|value| if operation == AMAX { value.abs() } else { value }).zip(0..);
                let candidates = candidates.filter(|(value, _)| propagates_nan || !value.is_nan());
                let beats = |new: f64, old: f64| new.is_nan() || if operation == MIN { new < old } else { new > old };
                let best = candidates.reduce(|best, next| if beats(next.0, best.0) { next } else { best });
                let identity = match operation {
                    MIN => f64::INFINITY,
                    MAX => f64::NEG_INFINITY,
                    _ => 0.0,
                };
                let (value, position) = best.unwrap_or((identity, 0));
                return (value.into(), position);
            }
            MUL => terms.fold(1.0.into(), |product: Real, term| product * term),
            AVG => terms.sum::<Real>() / count as f64,
            NORM1 => terms.map(Real::abs).sum(),
            NORM2 => terms.map(|term| term * term).sum::<Real>().sqrt(),
            _ => terms.sum(),
        };
        (result, 0)
    })
}
