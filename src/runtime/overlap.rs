//! Whether two tensors have a byte in common. It knows only addresses, lengths and strides.

use num_integer::gcd;

use arrayvec::ArrayVec;

use crate::tensor::{Tensor, MAX_RANK};

/// The search is NP-hard in general, but takes a step or two for each axis of slices of one tensor. Views that it
/// cannot tell apart within this many steps count as overlapping.
const MOST_STEPS: usize = 1 << 16;

/// The bytes that an operand occupies. There is at least one.
#[derive(Clone, Copy, Debug)]
pub struct Footprint<'a> {
    /// Footprints in different allocations never meet.
    pub allocation: usize,
    /// The first byte's offset in the allocation.
    pub start: usize,
    /// From the first byte to the last, gaps included.
    pub extent: usize,
    /// Without one, there are no gaps.
    pub tensor: Option<&'a Tensor>,
}

/// The multiples of `stride`, from 0 to `most` times it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Term {
    stride: usize,
    most: usize,
}

type Terms = ArrayVec<Term, { 2 * (MAX_RANK + 1) }>;

impl Term {
    fn reach(&self) -> usize {
        self.stride * self.most
    }
}

/// In elements: each axis that has a second index, and the lanes of a vector layout.
fn terms(tensor: &Tensor) -> impl Iterator<Item = Term> + '_ {
    let axes = tensor.axes().chain([(tensor.vector_width(), 1)]);
    axes.filter(|&(length, _)| length > 1).map(|(length, stride)| Term { stride, most: length - 1 })
}

impl Footprint<'_> {
    /// Every byte's offset from the first is a sum of one multiple from each.
    fn byte_terms(&self) -> Terms {
        let Some(tensor) = self.tensor else {
            return [Term { stride: 1, most: self.extent - 1 }].into_iter().collect();
        };
        let bytes = tensor.data_type().bytes();
        let axes = terms(tensor).map(|term| Term { stride: term.stride * bytes, ..term });
        axes.chain([Term { stride: 1, most: bytes - 1 }]).collect()
    }

    /// True if each element lies where the other's element of the same row-major number does.
    pub fn coincides_with(&self, other: &Self) -> bool {
        let Some((ours, theirs)) = self.tensor.zip(other.tensor) else { return false };
        let is_reshaped = || ours.data_type() == theirs.data_type() && ours.is_packed() && theirs.is_packed();
        (self.allocation, self.start, self.extent) == (other.allocation, other.start, other.extent)
            && (ours.lies_like(theirs) || is_reshaped())
    }

    /// True if the ranges from first byte to last intersect.
    pub fn meets(&self, other: &Self) -> bool {
        let begins_inside = |a: &Self, b: &Self| a.start.wrapping_sub(b.start) < b.extent;
        self.allocation == other.allocation && (begins_inside(self, other) || begins_inside(other, self))
    }

    /// Counting our bytes up from the first and the other's down from the last, a common byte is a pair of offsets
    /// that add up to the distance between those two.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.meets(other) && {
            let distance = other.start.wrapping_sub(self.start).wrapping_add(other.extent - 1);
            may_sum_to(self.byte_terms().into_iter().chain(other.byte_terms()).collect(), distance)
        }
    }
}

/// True if two of the tensor's elements have one address.
pub fn overlaps_itself(tensor: &Tensor) -> bool {
    if tensor.is_empty() {
        return false;
    }
    let mut axes: Terms = terms(tensor).collect();
    axes.sort_unstable();
    // Two such elements differ last on some axis: there by 1 to `most`, and on the axes before it by -`most` to `most`.
    let mut reach = 0;
    axes.iter().enumerate().any(|(position, axis)| {
        let excess = usize::checked_sub(reach, axis.stride);
        reach += axis.reach();
        excess.is_some_and(|excess| {
            let before = axes[..position].iter().map(|term| Term { most: 2 * term.most, ..*term });
            may_sum_to(before.chain([Term { most: axis.most - 1, ..*axis }]).collect(), excess)
        })
    })
}

/// False only if no choice of one multiple from each term adds up to `total`.
fn may_sum_to(mut terms: Terms, total: usize) -> bool {
    terms.sort_unstable();
    // A term joins the one before it if together they leave no multiple of the smaller stride out.
    let mut merged = Terms::from_iter([Term { stride: 1, most: 0 }]);
    for term in terms.into_iter().filter(|term| term.reach() > 0) {
        let last = merged.last_mut().expect("starts with one");
        match term.stride.is_multiple_of(last.stride) && term.stride / last.stride <= last.most + 1 {
            true => last.most += term.reach() / last.stride,
            false => merged.push(term),
        }
    }
    search(&merged[1..], merged[0].most, total, &mut { MOST_STEPS })
}

/// Tries each multiple of the largest stride that the others can complete. The sum may fall short by up to `slack`.
fn search(terms: &[Term], slack: usize, total: usize, steps_left: &mut usize) -> bool {
    let Some((largest, others)) = terms.split_last() else { return total <= slack };
    if total % terms.iter().fold(0, |divisor, term| gcd(divisor, term.stride)) > slack {
        return false;
    }
    let reach = slack + others.iter().map(Term::reach).sum::<usize>();
    let least = total.saturating_sub(reach).div_ceil(largest.stride);
    (least..=largest.most.min(total / largest.stride)).any(|multiple| {
        *steps_left = steps_left.saturating_sub(1);
        *steps_left == 0 || search(others, slack, total - multiple * largest.stride, steps_left)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::tensor::DataType;

    fn at(start: usize, tensor: &Tensor) -> Footprint<'_> {
        Footprint { allocation: 1, start, extent: tensor.bytes(), tensor: Some(tensor) }
    }

    fn bytes_of(start: usize, tensor: &Tensor) -> Vec<usize> {
        let size = tensor.data_type().bytes();
        tensor.axes().fold((start..start + size).collect(), |bytes: Vec<usize>, (length, stride)| {
            (0..length).flat_map(|i| bytes.iter().map(move |byte| byte + i * stride * size)).collect()
        })
    }

    fn random_view(random: &mut SmallRng) -> (usize, Tensor) {
        let data_type = [DataType::Int8, DataType::Half, DataType::Float][random.random_range(0..3)];
        let rank = random.random_range(1..=4);
        let (lengths, strides): (Vec<_>, Vec<_>) =
            (0..rank).map(|_| (random.random_range(1..5usize), random.random_range(0..40usize))).unzip();
        (random.random_range(0..64), Tensor::new("", data_type, &lengths, &strides).unwrap())
    }

    #[test]
    fn agrees_with_a_list_of_every_byte() {
        let (mut random, mut seen) = (SmallRng::seed_from_u64(1), HashSet::new());
        for _ in 0..20_000 {
            let ((i, a), (j, b)) = (random_view(&mut random), random_view(&mut random));
            let list = bytes_of(i, &a);
            let set: HashSet<_> = list.iter().copied().collect();
            let (repeats, shares) = (set.len() < list.len(), bytes_of(j, &b).iter().any(|byte| set.contains(byte)));
            assert_eq!(overlaps_itself(&a), repeats, "{a}");
            assert_eq!(at(i, &a).overlaps(&at(j, &b)), shares, "{a} at {i} and {b} at {j}");
            assert!(!at(i, &a).overlaps(&Footprint { allocation: 2, ..at(j, &b) }));
            seen.insert((repeats, at(i, &a).meets(&at(j, &b)), shares));
        }
        assert_eq!(seen.len(), 6);
    }

    #[test]
    fn slices_of_a_huge_tensor_are_told_apart() {
        let lengths = [1 << 20, 100, 999, 1001];
        for order in [[3, 2, 1, 0], [1, 3, 2, 0]] {
            let (mut strides, mut stride) = ([0; 4], 1);
            for axis in order {
                (strides[axis], stride) = (stride, stride * lengths[axis]);
            }
            for axis in 0..4 {
                let [first, second] = [37, lengths[axis] - 37].map(|length| {
                    let mut lengths = lengths;
                    lengths[axis] = length;
                    Tensor::new("", DataType::Half, &lengths, &strides).unwrap()
                });
                assert!(!at(0, &first).overlaps(&at(37 * strides[axis] * 2, &second)));
                assert!(at(0, &first).overlaps(&at(36 * strides[axis] * 2, &second)));
            }
        }
    }
}
