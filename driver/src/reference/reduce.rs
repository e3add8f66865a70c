use miopen_rs::reduce::Op;

use super::tabulate;
use crate::host::Host;
use crate::real::Real;

/// Each result, and for an extreme its position among the elements behind it.
pub fn reduce(operation: Op, propagates_nan: bool, input: &Host, output_lengths: &[usize]) -> Vec<(Real, usize)> {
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
            Op::Min | Op::Max | Op::AbsMax => {
                let candidates = values.map(|value| if operation == Op::AbsMax { value.abs() } else { value }).zip(0..);
                let candidates = candidates.filter(|(value, _)| propagates_nan || !value.is_nan());
                let beats =
                    |new: f64, old: f64| new.is_nan() || if operation == Op::Min { new < old } else { new > old };
                let best = candidates.reduce(|best, next| if beats(next.0, best.0) { next } else { best });
                let identity = match operation {
                    Op::Min => f64::INFINITY,
                    Op::Max => f64::NEG_INFINITY,
                    _ => 0.0,
                };
                let (value, position) = best.unwrap_or((identity, 0));
                return (value.into(), position);
            }
            Op::Mul => terms.fold(1.0.into(), |product: Real, term| product * term),
            Op::Mean => terms.sum::<Real>() / count as f64,
            Op::Norm1 => terms.map(Real::abs).sum(),
            Op::Norm2 => terms.map(|term| term * term).sum::<Real>().sqrt(),
            _ => terms.sum(),
        };
        (result, 0)
    })
}
