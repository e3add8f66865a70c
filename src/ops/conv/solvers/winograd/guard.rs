//! Decides on the device whether Winograd's method may run on this data, or gives way to the implicit GEMM.
//!
//! Its rounding error comes from all the values of a tile, but each output may have only that of a sum of its own
//! terms. For every tile and filter, two small GEMMs over the channels give
//!
//! - a lower bound on any of the tile's sums of |x w|: the least tap times the tile's least window; and
//! - the scale of the error: the root of the sum of squares of the largest tap times the tile's largest value.
//!
//! The method runs only if every lower bound is large enough beside its error. An Inf, a NaN or a value that could
//! overflow fails that test, and so does an output with no terms beside one that has some. For the gradient of the
//! weights, the tiles of dy stand in for the filters, and the GEMMs run over the tiles.
//!
//! Where the points are stored as halves, the guard also finds the bounds that scale them, and counts what
//! a half's short range adds to the error.

use super::points::Points;
use crate::kernel::index::Divisor;
use crate::runtime::{BufferOffset, DeviceClass, DeviceProperties, Launch, Plan, Program};

/// The least ratio of the lower bound to the error's scale, for each root of K. Normal data has about 1/14,
/// and 1/45 after a ReLU. docs/performance.md gives the errors at the threshold.
const THRESHOLD: f32 = 1.0 / 128.0;

/// Beyond this K the threshold grows no more: the tiles of a gradient differ too much in size.
const DEEPEST: usize = 1024;

/// The lower bounds and the squared errors.
pub const MEASURES: usize = 2;

/// Two ints at the start of the workspace, of which one is set; and then the bounds of `halves.h`.
#[derive(Clone, Copy)]
pub struct Flags(pub BufferOffset);

impl Flags {
    pub fn skips_winograd(self) -> BufferOffset {
        self.0
    }

    pub fn skips_implicit_gemm(self) -> BufferOffset {
        self.0.after(size_of::<i32>())
    }

    pub fn end(self) -> BufferOffset {
        self.0.after(Plan::ALIGNMENT)
    }
}

/// Sets the flags from the results of the two GEMMs. `program` holds `judge.cl`.
pub fn judge(
    program: &Program,
    results: &Points,
    counts: [usize; 3],
    flags: Flags,
    device: &DeviceProperties,
) -> Launch {
    let along = usize::from(results.strides[1] == 1);
    let (rows, length, size) = (counts[1 - along], counts[along], device.group_size());
    let run = if device.class == DeviceClass::Cpu { length } else { 1 };
    program
        .launch("winograd_judge", (rows * length / run).div_ceil(size), size)
        .location(results.location)
        .value(results.point_stride as u64)
        .value(rows as u64)
        .value(results.strides[1 - along] as u64)
        .value(length as u32)
        .value(Divisor::new(length / run))
        .value(run as u32)
        .value(1.0 / (THRESHOLD * (counts[2].min(DEEPEST) as f32).sqrt()))
        .value((counts[2] as f32).sqrt())
        .location(flags.0)
}
