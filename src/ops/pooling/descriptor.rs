use arrayvec::ArrayVec;

use crate::error::{require, Error, Result};
use crate::tensor::{Dims, Tensor};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Mode {
    #[default]
    Max,
    Average,
    AverageInclusive,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum IndexType {
    #[default]
    Uint8,
    Uint16,
    Uint32,
    Uint64,
}

impl IndexType {
    pub fn bytes(self) -> usize {
        1 << self as usize
    }

    pub(super) fn largest(self) -> u64 {
        u64::MAX >> (64 - 8 * self.bytes())
    }

    pub(super) fn kernel_name(self) -> &'static str {
        ["uchar", "ushort", "uint", "ulong"][self as usize]
    }
}

/// What a saved index counts in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum IndexMode {
    /// The window, padding included.
    #[default]
    Mask,
    /// One channel of the input.
    Image,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    pub window: usize,
    pub pad: usize,
    pub stride: usize,
}

impl Axis {
    /// Leaves its axis as it is.
    pub(super) const UNIT: Self = Self { window: 1, pad: 0, stride: 1 };

    /// `None` if no window fits. Rounding up lets the last one reach past the padding by less than a stride.
    pub(super) fn output_length(&self, input: usize, rounds_up: bool) -> Option<usize> {
        let room = input + 2 * self.pad + if rounds_up { self.stride - 1 } else { 0 };
        Some(room.checked_sub(self.window)? / self.stride + 1)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pooling {
    pub mode: Mode,
    /// In [[D,] H,] W order. There are none until the descriptor has been set.
    pub axes: ArrayVec<Axis, 3>,
    pub index_type: IndexType,
    pub index_mode: IndexMode,
}

impl Pooling {
    pub fn new(mode: Mode, window: &[usize], pad: &[usize], stride: &[usize]) -> Self {
        let axes = (0..window.len()).map(|i| Axis { window: window[i], pad: pad[i], stride: stride[i] }).collect();
        let index_mode = if window.len() == 2 { IndexMode::Mask } else { IndexMode::Image };
        Self { mode, axes, index_type: IndexType::Uint8, index_mode }
    }

    /// A 1-D pooling as that of a single row.
    pub fn lifted(&self) -> Self {
        let mut lifted = self.clone();
        if self.axes.len() == 1 {
            lifted.axes.insert(0, Axis::UNIT);
        }
        lifted
    }

    pub fn require_set(&self) -> Result<()> {
        require!(!self.axes.is_empty(), "poolDesc", "has no window, but must have been set");
        Ok(())
    }

    pub fn require_2d(&self) -> Result<()> {
        self.require_set()?;
        require!(self.axes.len() == 2, "poolDesc", "has {} axes, but this call needs 2", self.axes.len());
        Ok(())
    }

    /// `name` is the input's.
    pub(super) fn require_input(&self, name: &str, input: &Tensor) -> Result<()> {
        self.require_set()?;
        input.require_rank(name, self.axes.len() + 2..=self.axes.len() + 2)
    }

    /// `name` is the input's.
    pub fn output_lengths(&self, name: &str, input: &Tensor, rounds_up: bool) -> Result<Dims> {
        self.require_input(name, input)?;
        let (kept, pooled) = input.lengths().split_at(2);
        let pooled = self.axes.iter().zip(pooled).zip(2..).map(|((axis, &length), number)| {
            axis.output_length(length, rounds_up).ok_or_else(|| {
                let (padded, window) = (length + 2 * axis.pad, axis.window);
                let problem = format!("axis {number} is {padded} long with its padding, but the window needs {window}");
                Error::bad_parm(name, problem)
            })
        });
        kept.iter().copied().map(Ok).chain(pooled).collect()
    }

    /// The size of the indices of this output, whose name is `name`.
    pub fn workspace_bytes(&self, name: &str, output: &Tensor) -> Result<usize> {
        let each = if self.mode == Mode::Max { self.index_type.bytes() } else { 0 };
        output.count().checked_mul(each).ok_or_else(|| {
            Error::bad_parm(name, format_args!("has {} elements, but their indices must fit a size_t", output.count()))
        })
    }

    /// The number of positions that an index tells apart.
    pub(super) fn index_range(&self, input: &Tensor) -> u128 {
        match self.index_mode {
            IndexMode::Mask => self.axes.iter().map(|axis| axis.window as u128).product(),
            IndexMode::Image => input.lengths()[2..].iter().map(|&length| length as u128).product(),
        }
    }
}
