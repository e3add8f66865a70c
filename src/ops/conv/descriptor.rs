//! The convolution descriptor, and the size of the output that it implies.

use std::borrow::Cow;

use arrayvec::ArrayVec;
use serde::{Deserialize, Serialize};

use crate::error::{require, Result};
use crate::runtime::settings::{self, FindMode};
use crate::tensor::{DataType, Dims, Tensor};

pub const MAX_SPATIAL_AXES: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Mode {
    #[default]
    Ordinary,
    Transposed,
}

/// How the filter moves along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Window {
    pub pad: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Lengthens a transposed convolution's output.
    pub output_pad: usize,
}

impl Window {
    fn reach(&self, filter: usize) -> i128 {
        self.dilation as i128 * (filter as i128 - 1) + 1
    }

    /// 0 if the filter does not fit.
    pub fn output(&self, input: usize, filter: usize) -> usize {
        clamped((input as i128 + 2 * self.pad as i128 - self.reach(filter)).div_euclid(self.stride as i128) + 1)
    }

    /// 0 if the padding cuts everything away.
    pub fn transposed_output(&self, input: usize, filter: usize) -> usize {
        let unpadded = self.stride as i128 * (input as i128 - 1) + self.reach(filter);
        clamped(unpadded - 2 * self.pad as i128 + self.output_pad as i128)
    }
}

fn clamped(length: i128) -> usize {
    length.clamp(0, isize::MAX as i128) as usize
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Convolution {
    pub mode: Mode,
    /// One to three: [[depth,] height,] width.
    pub windows: ArrayVec<Window, MAX_SPATIAL_AXES>,
    pub groups: usize,
    /// Pins the cost model's choice, whatever Find has timed.
    pub deterministic: bool,
    /// Only stored: they select roundings on AMD's matrix cores.
    pub fp16_alt_impl: i32,
    pub fp8_rounding: i32,
    pub find_mode: FindMode,
}

impl Default for Convolution {
    fn default() -> Self {
        Self::new(Mode::Ordinary, &[0; 2], &[1; 2], &[1; 2])
    }
}

impl Convolution {
    pub fn new(mode: Mode, pads: &[usize], strides: &[usize], dilations: &[usize]) -> Self {
        let window = |a: usize| Window { pad: pads[a], stride: strides[a], dilation: dilations[a], output_pad: 0 };
        let windows = (0..pads.len()).map(window).collect();
        Self {
            mode,
            windows,
            groups: 1,
            deterministic: false,
            fp16_alt_impl: -1,
            fp8_rounding: 1,
            find_mode: settings::get().find_mode,
        }
    }

    /// The rank of its tensors.
    pub fn rank(&self) -> usize {
        self.windows.len() + 2
    }

    /// Checks x against w, and gives y's lengths in N, K, [D,] H, W order.
    pub fn output_lengths(&self, [x_name, w_name]: [&str; 2], x: &Tensor, w: &Tensor) -> Result<Dims> {
        x.require_rank(x_name, self.rank()..=self.rank())?;
        w.require_rank(w_name, self.rank()..=self.rank())?;
        w.require_type(
            w_name,
            &[x.data_type(), DataType::Float][..if x.data_type() == DataType::Float { 1 } else { 2 }],
        )?;
        let (x, w, groups) = (logical_lengths(x), logical_lengths(w), self.groups);
        require!(
            w[0].is_multiple_of(groups),
            w_name,
            "its first length is {}, but must be a multiple of the group count, {groups}",
            w[0]
        );
        let (inputs, outputs) = match self.mode {
            Mode::Ordinary => (w[1].saturating_mul(groups), w[0]),
            Mode::Transposed => (w[0], w[1].saturating_mul(groups)),
        };
        require!(
            x[1] == inputs,
            x_name,
            "has {} channels, but {w_name} of lengths {w:?} in {groups} group(s) takes {inputs}",
            x[1]
        );
        let mut lengths = Dims::from_iter([x[0], outputs]);
        for (window, (&input, &filter)) in self.windows.iter().zip(x[2..].iter().zip(&w[2..])) {
            let Window { pad, stride, dilation, output_pad } = *window;
            require!(
                self.mode == Mode::Ordinary || output_pad < stride,
                "convDesc",
                "an output padding is {output_pad}, but must be below its stride, {stride}"
            );
            let (length, cause) = match self.mode {
                Mode::Ordinary => (window.output(input, filter), "the dilated filter must fit in the padded input"),
                Mode::Transposed => (window.transposed_output(input, filter), "the padding must leave an element"),
            };
            require!(
                length > 0 || input == 0,
                x_name,
                "a length of {input} gives no output with a filter of {filter}, padding {pad}, stride {stride} and \
                 dilation {dilation}: {cause}"
            );
            lengths.push(length);
        }
        Ok(lengths)
    }
}

/// In N, C, [D,] H, W order, with a vector layout's channels counted singly.
pub fn logical_lengths(tensor: &Tensor) -> Cow<'_, [usize]> {
    if tensor.vector_width() == 1 {
        return tensor.lengths().into();
    }
    let mut lengths = tensor.batch_first_axes().0.to_vec();
    lengths[1] *= tensor.vector_width();
    lengths.into()
}
