//! A depthwise problem in the terms of `blocks.h`.

use crate::ops::conv::problem::{Direction, Problem, SpatialAxis};
use crate::ops::conv::solvers::lines::Grid;
use crate::ops::conv::solvers::Declined;
use crate::tensor::DataType;

/// The most taps that a kernel unrolls and holds in registers.
pub const MAX_TAPS: usize = 63;

/// Each output channel reads its group's planes for itself, so larger groups are better off as products.
const MAX_INPUTS: usize = 8;

/// The second axis of a grid holds the slabs of every input.
const MAX_SLABS: usize = 65_535;

#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub direction: Direction,
    pub data_type: DataType,
    pub out_type: DataType,
    /// Channels of x and of y in each group.
    pub inputs: usize,
    pub outputs: usize,
    /// Slabs, rows and columns.
    pub axes: [SpatialAxis; 3],
    pub source: Grid,
    pub target: Grid,
    pub filter_strides: [usize; 5],
}

impl Geometry {
    pub fn of(problem: &Problem) -> Result<Self, Declined> {
        let data_type = problem.x.data_type;
        if problem.inputs > MAX_INPUTS || (problem.inputs > 1 && problem.groups == 1) {
            return Err("there are no groups, or a group has many input channels");
        }
        let is_plain =
            problem.y.data_type == data_type && [problem.x, problem.w, problem.y].iter().all(|t| t.channel_vector == 1);
        if !is_plain || !DataType::FLOATS.contains(&data_type) {
            return Err("the tensors are not all float, all half or all bfloat16, or have a vector layout");
        }
        if problem.epilogue.is_per_position() {
            return Err("the fused batch norm has parameters for each position");
        }
        // A filter that is too tall to unroll has its rows taken as slabs, and a single column is taken as a row.
        let preferred = if problem.axes[2] == SpatialAxis::UNIT { [2, 0, 1] } else { [0, 1, 2] };
        let mut orders = [preferred, [preferred[1], preferred[0], preferred[2]]].into_iter();
        let order = orders
            .find(|order| can_unroll(order.map(|axis| problem.axes[axis]), problem.inputs))
            .ok_or("the filter, its stride or its padding is too large to unroll")?;
        let arrange = |v: [usize; 5]| [v[0], v[1], v[2 + order[0]], v[2 + order[1]], v[2 + order[2]]];
        let x = Grid { lengths: arrange(problem.x_lengths()), strides: arrange(problem.x.strides) };
        let y = Grid { lengths: arrange(problem.y_lengths()), strides: arrange(problem.y.strides) };
        let (source, target) = if problem.direction == Direction::BackwardData { (y, x) } else { (x, y) };
        Ok(Self {
            direction: problem.direction,
            data_type,
            out_type: problem.w.data_type,
            inputs: problem.inputs,
            outputs: problem.outputs,
            axes: order.map(|axis| problem.axes[axis]),
            source,
            target,
            filter_strides: arrange(problem.w.strides),
        })
    }

    pub fn is_backward(&self) -> bool {
        self.direction == Direction::BackwardData
    }

    pub fn is_weights(&self) -> bool {
        self.direction == Direction::BackwardWeights
    }

    /// The taps in one slab.
    pub fn taps(&self) -> usize {
        self.axes[1].filter * self.axes[2].filter
    }

    /// The most planes of the source that one block meets.
    pub fn sweeps(&self) -> usize {
        self.axes[0].filter * if self.is_backward() { self.outputs } else { self.inputs }
    }

    pub fn has_slabs(&self) -> bool {
        self.axes[0] != SpatialAxis::UNIT || self.sweeps() > 1 || self.inputs > 1
    }

    /// A block's length along `axis` must be a multiple of this, so that all blocks use the same taps.
    pub fn period(&self, axis: usize) -> usize {
        if self.is_backward() {
            self.axes[axis].stride
        } else {
            1
        }
    }

    pub fn window(&self, axis: usize, block: usize) -> Window {
        let SpatialAxis { filter, pad, stride, dilation, .. } = self.axes[axis];
        let [reach, pad, signed_stride, last] = [(filter - 1) * dilation, pad, stride, block - 1].map(|n| n as isize);
        if self.is_backward() {
            let first = -(reach - pad).div_euclid(signed_stride);
            Window { step: block / stride, first, end: (last + pad) / signed_stride + 1 }
        } else {
            Window { step: block * stride, first: -pad, end: last * signed_stride + reach - pad + 1 }
        }
    }
}

/// Block b reads the source's positions from `b * step + first` up to `b * step + end`.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub step: usize,
    pub first: isize,
    pub end: isize,
}

impl Window {
    pub fn span(&self) -> usize {
        self.first.abs_diff(self.end)
    }

    /// The positions beyond the block's own, on the side that has more.
    pub fn halo(&self) -> usize {
        (-self.first).max(self.end - self.step as isize).max(0) as usize
    }

    /// Widened to the block's own positions and to whole pieces.
    pub fn in_pieces_of(self, piece: usize) -> Self {
        let whole = |n: isize| (n.max(0) as usize).next_multiple_of(piece) as isize;
        Self { first: -whole(-self.first), end: whole(self.end.max(self.step as isize)), ..self }
    }
}

fn can_unroll([slabs, rows, columns]: [SpatialAxis; 3], inputs: usize) -> bool {
    let fits = |axis: SpatialAxis, reach: usize| {
        axis.stride <= 4 && axis.pad <= reach && (axis.filter - 1).saturating_mul(axis.dilation) <= reach
    };
    let has_few_taps = rows.filter.saturating_mul(columns.filter) <= MAX_TAPS;
    let is_modest =
        [slabs.filter.saturating_mul(inputs), slabs.stride, slabs.dilation, slabs.pad].iter().all(|&n| n <= MAX_SLABS);
    let reach = slabs.filter.saturating_mul(slabs.dilation);
    is_modest && reach < 1 << 20 && has_few_taps && fits(rows, 8) && fits(columns, 128)
}
