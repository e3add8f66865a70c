//! The host's side of `index.h`.

use bytemuck::{Pod, Zeroable};

use crate::tensor::MAX_RANK;

pub const INDEX_H: &str = include_str!("index.h");

/// True if a kernel needs `INDEX_64` for indices or offsets up to `largest`. The margin covers a last, partial tile.
pub fn needs_64_bits(largest: usize) -> bool {
    largest >= (1 << 31) - (1 << 24)
}

/// Divides a number below 2^31 with a multiplication and a shift.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Divisor {
    value: u64,
    multiplier: u32,
    shift: u32,
}

impl Divisor {
    /// 0, the length of an empty axis, counts as 1.
    pub fn new(value: usize) -> Self {
        let value = value.max(1) as u64;
        let capped = value.min(1 << 31);
        let shift = capped.next_power_of_two().ilog2();
        Self { value, multiplier: ((((1 << shift) - capped) << 32) / capped + 1) as u32, shift }
    }
}

/// A kernel's struct of some `Divisor`s followed by fields of type `index_t`; `wide` is its `INDEX_64`.
pub fn structure(divisors: &[Divisor], indices: &[usize], wide: bool) -> Vec<u8> {
    let mut bytes = bytemuck::cast_slice(divisors).to_vec();
    for &index in indices {
        match wide {
            true => bytes.extend((index as u64).to_ne_bytes()),
            false => bytes.extend((index as u32).to_ne_bytes()),
        }
    }
    bytes.resize(bytes.len().next_multiple_of(align_of::<Divisor>()), 0);
    bytes
}

pub const ITERATOR_OPERANDS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub length: usize,
    pub strides: [usize; ITERATOR_OPERANDS],
}

/// Axes that several tensors share, as few as possible, the fastest first. There is always at least one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorIterator {
    pub axes: Vec<Axis>,
}

impl TensorIterator {
    /// Visits elements in the first tensor's memory order.
    pub fn in_memory_order(lengths: &[usize], strides: &[&[usize]]) -> Self {
        let mut axes = Self::axes(lengths, strides);
        axes.sort_by_key(|axis| axis.strides[0]);
        Self::merged(axes)
    }

    fn axes(lengths: &[usize], strides: &[&[usize]]) -> Vec<Axis> {
        assert!(strides.len() <= ITERATOR_OPERANDS);
        let axis = |a: usize| Axis {
            length: lengths[a],
            strides: std::array::from_fn(|i| strides.get(i).map_or(0, |s| s[a])),
        };
        (0..lengths.len()).rev().filter(|&a| lengths[a] != 1).map(axis).collect()
    }

    fn merged(mut axes: Vec<Axis>) -> Self {
        axes.dedup_by(|outer, inner| {
            let continues = outer.strides == inner.strides.map(|stride| stride.wrapping_mul(inner.length));
            inner.length *= if continues { outer.length } else { 1 };
            continues
        });
        if axes.is_empty() {
            axes.push(Axis { length: 1, strides: [0; ITERATOR_OPERANDS] });
        }
        Self { axes }
    }

    pub fn count(&self) -> usize {
        self.axes.iter().map(|axis| axis.length).product()
    }

    /// The largest index or offset, for `needs_64_bits`.
    pub fn reach(&self) -> usize {
        let last =
            |i: usize| self.axes.iter().map(|axis| axis.length.saturating_sub(1) * axis.strides[i]).sum::<usize>();
        (0..ITERATOR_OPERANDS).map(last).fold(self.count(), usize::max)
    }

    /// The least `ITERATOR_RANK` that holds the iterator. Unusual ranks share one kernel.
    pub fn rank(&self) -> usize {
        if self.axes.len() <= 4 {
            self.axes.len()
        } else {
            MAX_RANK
        }
    }

    /// The kernel's `TensorIterator` for this `ITERATOR_RANK`.
    pub fn argument(&self, rank: usize) -> Vec<u8> {
        assert!(rank >= self.axes.len());
        let axis = |a: usize| self.axes.get(a).copied().unwrap_or(Axis { length: 1, strides: [0; ITERATOR_OPERANDS] });
        let lengths: Vec<Divisor> = (0..rank).map(|a| Divisor::new(axis(a).length)).collect();
        let strides: Vec<u64> =
            (0..ITERATOR_OPERANDS).flat_map(|i| (0..rank).map(move |a| axis(a).strides[i] as u64)).collect();
        [bytemuck::bytes_of(&(self.count() as u64)), bytemuck::cast_slice(&lengths), bytemuck::cast_slice(&strides)]
            .concat()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4096, ..ProptestConfig::default() })]
        #[test]
        fn a_divisor_divides(n in 0u64..1 << 31, bits in 1u64..1 << 33, shift in 0u32..33) {
            let value = (bits >> shift).max(1);
            let by = Divisor::new(value as usize);
            prop_assert_eq!((((n * u64::from(by.multiplier)) >> 32) + n) >> by.shift, n / value);
        }
    }

    #[test]
    fn a_walk_merges_what_is_contiguous_in_every_tensor() {
        let iterator = TensorIterator::in_memory_order(&[2, 3, 4, 5], &[&[60, 1, 15, 3], &[0, 1, 0, 0]]);
        assert_eq!(
            iterator.axes,
            [Axis { length: 3, strides: [1, 1, 0, 0] }, Axis { length: 40, strides: [3, 0, 0, 0] }]
        );
    }
}
