use crate::runtime::{Buffer, BufferOffset};
use crate::tensor::{DataType, Dims, Tensor};

/// Where a launch finds a tensor's elements: in an operand, in a workspace or in scratch memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub location: BufferOffset,
    pub data_type: DataType,
    /// In elements; 0 repeats an element along that axis.
    pub strides: Dims,
}

impl View {
    pub fn new(location: impl Into<BufferOffset>, data_type: DataType, strides: &[usize]) -> Self {
        Self { location: location.into(), data_type, strides: strides.iter().copied().collect() }
    }

    /// The tensor's axes of length 1 get stride 0, so that they broadcast.
    pub fn of(location: impl Into<BufferOffset>, tensor: &Tensor) -> Self {
        let strides = tensor.axes().map(|(length, stride)| if length == 1 { 0 } else { stride }).collect();
        Self { location: location.into(), data_type: tensor.data_type(), strides }
    }

    /// From this index of an axis on.
    pub fn starting_at(&self, axis: usize, index: usize) -> Self {
        Self { location: self.location.after(index * self.strides[axis] * self.data_type.bytes()), ..self.clone() }
    }

    /// Where an optional tensor lies.
    pub fn location_of(view: &Option<Self>) -> BufferOffset {
        view.as_ref().map_or(Buffer::Null.into(), |view| view.location)
    }

    /// True if a vector of `width` elements at the view's start is aligned.
    pub fn starts_aligned(&self, width: usize) -> bool {
        self.location.offset.is_multiple_of(width * self.data_type.bytes())
    }
}
