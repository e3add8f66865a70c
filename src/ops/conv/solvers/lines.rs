//! The host's side of `lines.h`.

use crate::runtime::DeviceProperties;

pub const LINES_H: &str = include_str!("lines.h");

pub const CHANNELS: usize = 1;
pub const COLUMNS: usize = 4;

/// A tensor along N, C, D, H and W.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub lengths: [usize; 5],
    pub strides: [usize; 5],
}

impl Grid {
    pub fn width(&self) -> usize {
        self.lengths[4]
    }

    /// One past the last element's offset.
    pub fn extent(&self) -> usize {
        1 + self.lengths.iter().zip(self.strides).map(|(length, stride)| (length - 1) * stride).sum::<usize>()
    }

    pub fn is_contiguous(&self, axis: usize) -> bool {
        self.strides[axis] == 1 && self.lengths[axis] > 1
    }

    /// The longest vector along `axis`, a power of two up to `limit`, that is always whole and aligned.
    pub fn vector(&self, axis: usize, limit: usize) -> usize {
        let others = (0..5).filter(|&other| other != axis && self.lengths[other] > 1);
        let bits = others.fold(self.lengths[axis] | limit, |bits, other| bits | self.strides[other]);
        if self.is_contiguous(axis) {
            1 << bits.trailing_zeros()
        } else {
            1
        }
    }

    /// The largest offset or count. With strides of 0 there are more elements than the extent.
    pub fn reach(&self) -> usize {
        self.extent().max(self.lengths.iter().product())
    }

    /// Whether a CPU's vectors can lie along the rows.
    pub fn has_vector_rows(&self) -> bool {
        self.strides[COLUMNS] == 1 && self.width() < 1 << 30
    }

    /// The kernel's `Grid`.
    pub fn fields(&self) -> Vec<usize> {
        [&self.lengths[2..], &[self.extent()], &self.strides].concat()
    }
}

/// The floats in a CPU's vector, where `useful` of them can be filled.
pub fn cpu_lanes(device: &DeviceProperties, useful: usize) -> usize {
    if device.simd_width >= 16 && useful > 8 {
        16
    } else {
        8
    }
}
