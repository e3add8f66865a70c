//! Named layouts. A layout only decides the strides; lengths are always given in N, C, [D,] H, W order.

use super::descriptor::ChannelVector;
use super::{packed_strides, DataType, Dims, Tensor};
use crate::error::{require, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Layout {
    Nchw,
    Nhwc,
    Chwn,
    NchwC4,
    NchwC8,
    ChwnC4,
    ChwnC8,
    Ncdhw,
    Ndhwc,
}

impl Tensor {
    pub fn with_layout(argument: &str, data_type: DataType, layout: Layout, lengths: &[usize]) -> Result<Self> {
        // Axes from the slowest in memory to the fastest, and the channels in a vector.
        let (order, width): (&[usize], usize) = match layout {
            Layout::Nchw | Layout::Ncdhw => return Self::packed(argument, data_type, lengths),
            Layout::Nhwc => (&[0, 2, 3, 1], 1),
            Layout::Ndhwc => (&[0, 2, 3, 4, 1], 1),
            Layout::Chwn => (&[1, 2, 3, 0], 1),
            Layout::NchwC4 => (&[0, 1, 2, 3], 4),
            Layout::NchwC8 => (&[0, 1, 2, 3], 8),
            Layout::ChwnC4 => (&[1, 2, 3, 0], 4),
            Layout::ChwnC8 => (&[1, 2, 3, 0], 8),
        };
        let (rank, needed) = (lengths.len(), order.len());
        require!(rank == needed, argument, "has {rank} lengths, but the layout needs {needed}");
        if width == 1 {
            return Self::new(argument, data_type, lengths, &strides_in_order(lengths, order));
        }
        let channels = lengths[1];
        require!(
            channels.is_multiple_of(width),
            argument,
            "C is {channels}, but the layout needs a multiple of {width}"
        );
        let stored: Dims = order.iter().map(|&axis| if axis == 1 { channels / width } else { lengths[axis] }).collect();
        let strides: Dims = packed_strides(&stored).iter().map(|stride| stride.saturating_mul(width)).collect();
        let mut tensor = Self::new(argument, data_type, &stored, &strides)?;
        tensor.channel_vector = Some(ChannelVector { width: width as u8, batch_last: order[0] == 1 });
        Ok(tensor)
    }

    /// A tensor of rank 2 or 3 as N x C x 1 x W; any other as it is.
    pub fn with_rows(&self) -> Self {
        let mut lifted = self.clone();
        let stride = self.axes().nth(2).map_or(1, |(length, stride)| stride.saturating_mul(length.max(1)));
        while (2..4).contains(&lifted.rank()) {
            lifted.lengths.insert(2, 1);
            lifted.strides.insert(2, stride);
        }
        lifted
    }

    /// The layout that the tensor was made with, if that is a vector layout.
    pub fn vector_layout(&self) -> Option<Layout> {
        self.channel_vector.map(|vector| match (vector.batch_last, vector.width) {
            (false, 4) => Layout::NchwC4,
            (false, _) => Layout::NchwC8,
            (true, 4) => Layout::ChwnC4,
            (true, _) => Layout::ChwnC8,
        })
    }

    /// The layout that has this tensor's strides, unless it is packed or a view that no layout names.
    pub fn named_layout(&self) -> Option<Layout> {
        let has = |&layout: &Layout| {
            let named = Self::with_layout("", self.data_type(), layout, self.lengths());
            !self.is_packed() && named.is_ok_and(|named| self.lies_like(&named))
        };
        self.vector_layout().or_else(|| [Layout::Nhwc, Layout::Ndhwc, Layout::Chwn].into_iter().find(has))
    }

    /// A vector layout's lengths and strides in N, C / width, H, W order; any other tensor's as they are.
    pub fn batch_first_axes(&self) -> (Dims, Dims) {
        let (mut lengths, mut strides) = (self.lengths.clone(), self.strides.clone());
        if self.channel_vector.is_some_and(|vector| vector.batch_last) {
            lengths.rotate_right(1);
            strides.rotate_right(1);
        }
        (lengths, strides)
    }
}

/// Gap-free strides for axes that lie in memory in `order`, slowest first.
fn strides_in_order(lengths: &[usize], order: &[usize]) -> Dims {
    let stored: Dims = order.iter().map(|&axis| lengths[axis]).collect();
    let mut strides: Dims = stored.clone();
    for (&axis, stride) in order.iter().zip(packed_strides(&stored)) {
        strides[axis] = stride;
    }
    strides
}
