//! A checked convolution, in the one form that solvers see.

use crate::gemm::epilogue::Epilogue;
use crate::tensor::{packed_strides, DataType};

/// Which tensor is computed. A transposed convolution has been turned into an ordinary one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// y from x and w.
    Forward,
    /// x from y and w.
    BackwardData,
    /// w from x and y.
    BackwardWeights,
}

/// Output position o reads the inputs `o * stride - pad + tap * dilation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SpatialAxis {
    pub input: usize,
    pub output: usize,
    pub filter: usize,
    pub pad: usize,
    pub stride: usize,
    pub dilation: usize,
}

impl SpatialAxis {
    /// The depth axis of a 2-D convolution.
    pub const UNIT: Self = Self { input: 1, output: 1, filter: 1, pad: 0, stride: 1, dilation: 1 };
}

/// How one of the three tensors lies in its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Storage {
    pub data_type: DataType,
    /// In elements, along N (K for the weights), C, D, H and W.
    pub strides: [usize; 5],
    /// Channel c lies at `c / channel_vector * strides[1] + c % channel_vector`; 1 outside the vector layouts.
    pub channel_vector: usize,
}

impl Storage {
    pub fn packed(data_type: DataType, lengths: [usize; 5], is_channels_last: bool) -> Self {
        let [_, c, d, h, w] = lengths;
        let strides = match is_channels_last {
            true => [d * h * w * c, 1, h * w * c, w * c, c],
            false => packed_strides(&lengths)[..].try_into().expect("five axes"),
        };
        Self { data_type, strides, channel_vector: 1 }
    }
}

/// What a plan may assume of a gradient's beta. Forward it assumes nothing, and this is `Zero`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Beta {
    Zero,
    /// Elements that get no term need not be touched.
    One,
    Any,
}

/// Its plans use the operands `x`, `w` and `y`, and the scalars `alpha` and `beta`, beside those of the epilogue.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub direction: Direction,
    pub batch: usize,
    pub groups: usize,
    /// Channels of x in each group.
    pub inputs: usize,
    /// Channels of y in each group.
    pub outputs: usize,
    /// Depth, height and width.
    pub axes: [SpatialAxis; 3],
    pub x: Storage,
    pub w: Storage,
    pub y: Storage,
    /// What follows the sum; plain for the gradient of the weights.
    pub epilogue: Epilogue,
    pub beta: Beta,
}

impl Problem {
    pub fn accumulates(&self) -> bool {
        self.beta != Beta::Zero
    }

    pub fn x_lengths(&self) -> [usize; 5] {
        let [d, h, w] = self.axes.map(|axis| axis.input);
        [self.batch, self.groups * self.inputs, d, h, w]
    }

    pub fn w_lengths(&self) -> [usize; 5] {
        let [d, h, w] = self.axes.map(|axis| axis.filter);
        [self.groups * self.outputs, self.inputs, d, h, w]
    }

    pub fn y_lengths(&self) -> [usize; 5] {
        let [d, h, w] = self.axes.map(|axis| axis.output);
        [self.batch, self.groups * self.outputs, d, h, w]
    }

    pub fn taps(&self) -> usize {
        self.axes.iter().map(|axis| axis.filter).product()
    }

    /// The elements of x, w and y together, in bytes.
    pub fn tensor_bytes(&self) -> usize {
        let tensors = [(self.x_lengths(), self.x), (self.w_lengths(), self.w), (self.y_lengths(), self.y)];
        let bytes = tensors.map(|(lengths, storage)| lengths.iter().product::<usize>() * storage.data_type.bytes());
        bytes.into_iter().fold(0, usize::saturating_add)
    }

    /// In the sum for one element of the output, at most.
    pub fn terms(&self) -> usize {
        match self.direction {
            Direction::Forward => self.inputs.saturating_mul(self.taps()),
            Direction::BackwardData => self.outputs.saturating_mul(self.taps()),
            Direction::BackwardWeights => self.axes.iter().fold(self.batch, |n, axis| n.saturating_mul(axis.output)),
        }
    }

    /// Multiplications and additions of the direct method.
    pub fn flops(&self) -> f64 {
        2.0 * self.y_lengths().iter().product::<usize>() as f64 * (self.inputs * self.taps()) as f64
    }
}
