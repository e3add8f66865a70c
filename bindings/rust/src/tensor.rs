use std::sync::Arc;

use half::{bf16, f16};
use MIOpen::capi::tensor::*;

use crate::error::require;
use crate::ffi::{call, create, enumeration, ints, query, sizes, Object, Outputs, Pointer, NULL};
use crate::{Buffer, Handle, Result};

enumeration! {
    /// The type of a tensor's elements.
    #[allow(missing_docs)]
    DataType {
        Half = 0,
        Float = 1,
        Int32 = 2,
        Int8 = 3,
        /// Int8, with four channels side by side.
        Int8x4 = 4,
        BFloat16 = 5,
        Double = 6,
        Int64 = 9,
    }
}

impl DataType {
    /// The size of one element.
    pub fn bytes(self) -> usize {
        match self {
            Self::Int8 | Self::Int8x4 => 1,
            Self::Half | Self::BFloat16 => 2,
            Self::Float | Self::Int32 => 4,
            Self::Double | Self::Int64 => 8,
        }
    }
}

/// A Rust type that tensors can hold.
pub trait Element: bytemuck::Pod {
    /// What the library calls it.
    const TYPE: DataType;
}

macro_rules! elements {
    ($($rust:ty => $name:ident),+) => { $(impl Element for $rust { const TYPE: DataType = DataType::$name; })+ };
}
elements!(f16 => Half, f32 => Float, i32 => Int32, i8 => Int8, bf16 => BFloat16, f64 => Double, i64 => Int64);

enumeration! {
    /// The order of a tensor's axes in memory, slowest first. `c4` and `c8` are vectors of channels.
    #[allow(missing_docs)]
    Layout {
        Nchw = 0,
        Nhwc = 1,
        Chwn = 2,
        Nchwc4 = 3,
        Nchwc8 = 4,
        Chwnc4 = 5,
        Chwnc8 = 6,
        Ncdhw = 7,
        Ndhwc = 8,
    }
}

/// A tensor's type, lengths and strides. Lengths are in N, C, \[D,\] H, W order, whatever the layout.
#[derive(Clone, Debug)]
pub struct TensorDescriptor {
    object: Arc<Object>,
    data_type: DataType,
    lengths: Vec<usize>,
}

impl TensorDescriptor {
    fn set(data_type: DataType, lengths: &[usize], set: impl FnOnce(&Object) -> Result<()>) -> Result<Self> {
        let object = create!(miopenCreateTensorDescriptor, miopenDestroyTensorDescriptor;)?;
        set(&object).map(|()| Self { object: object.into(), data_type, lengths: lengths.to_vec() })
    }

    /// With no gaps, and the last axis fastest.
    pub fn packed(data_type: DataType, lengths: &[usize]) -> Result<Self> {
        let (rank, dims) = (lengths.len(), &ints(lengths));
        Self::set(data_type, lengths, |it| call!(miopenSetTensorDescriptor; it, data_type, rank, dims, NULL))
    }

    /// With no gaps, in a named layout.
    pub fn with_layout(data_type: DataType, lengths: &[usize], layout: Layout) -> Result<Self> {
        let (rank, dims) = (lengths.len(), &ints(lengths));
        let set = |it: &Object| call!(miopenSetNdTensorDescriptorWithLayout; it, data_type, layout, dims, rank);
        Self::set(data_type, lengths, set)
    }

    /// Strides count elements.
    pub fn with_strides(data_type: DataType, lengths: &[usize], strides: &[usize]) -> Result<Self> {
        let (rank, dims, steps) = (lengths.len(), &ints(lengths), &ints(strides));
        require!(strides.len() == rank, "strides: are {strides:?}, but must be one for each of {rank} axes");
        Self::set(data_type, lengths, |it| call!(miopenSetTensorDescriptor; it, data_type, rank, dims, steps))
    }

    pub(crate) fn object(&self) -> &Object {
        &self.object
    }

    /// The type of its elements.
    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    /// The length of each axis.
    pub fn lengths(&self) -> &[usize] {
        &self.lengths
    }

    /// The elements from one index of each axis to the next.
    pub fn strides(&self) -> Result<Vec<usize>> {
        let mut strides = vec![0; self.lengths.len()];
        call!(miopenGetTensorDescriptor; self.object(), NULL, NULL, Outputs(&mut strides)).map(|()| sizes(&strides))
    }

    /// The least size of a buffer that holds the tensor.
    pub fn bytes(&self) -> Result<usize> {
        query!(miopenGetTensorNumBytes; self.object(),)
    }

    /// Of other lengths, and with the channels last if they are here.
    pub(crate) fn resized(&self, data_type: DataType, lengths: &[usize]) -> Result<Self> {
        let strides = self.strides()?;
        match (lengths.len(), strides.get(1) < strides.last()) {
            (4, true) => Self::with_layout(data_type, lengths, Layout::Nhwc),
            (5, true) => Self::with_layout(data_type, lengths, Layout::Ndhwc),
            _ => Self::packed(data_type, lengths),
        }
    }
}

/// A descriptor and the device memory that it describes.
#[derive(Debug)]
pub struct Tensor {
    descriptor: TensorDescriptor,
    buffer: Arc<Buffer>,
}

impl Handle {
    /// A tensor whose contents are undefined.
    pub fn tensor(&self, descriptor: TensorDescriptor) -> Result<Tensor> {
        Ok(Tensor { buffer: self.buffer(descriptor.bytes()?)?.into(), descriptor })
    }

    /// A packed tensor of these values.
    pub fn tensor_from<T: Element>(&self, lengths: &[usize], values: &[T]) -> Result<Tensor> {
        let tensor = self.tensor(TensorDescriptor::packed(T::TYPE, lengths)?)?;
        tensor.write(values).map(|()| tensor)
    }
}

impl Tensor {
    /// Its type, lengths and strides.
    pub fn descriptor(&self) -> &TensorDescriptor {
        &self.descriptor
    }

    /// Its memory, as bytes.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// Another tensor of this descriptor, whose contents are undefined.
    pub fn empty_like(&self) -> Result<Self> {
        self.buffer.handle().tensor(self.descriptor.clone())
    }

    /// The same memory, as a tensor of other lengths and strides.
    pub fn view(&self, lengths: &[usize], strides: &[usize]) -> Result<Self> {
        let descriptor = TensorDescriptor::with_strides(self.descriptor.data_type, lengths, strides)?;
        let (needed, held) = (descriptor.bytes()?, self.buffer.bytes());
        require!(needed <= held, "lengths and strides: reach over {needed} bytes, but the tensor has {held}");
        Ok(Self { descriptor, buffer: Arc::clone(&self.buffer) })
    }

    /// Overwrites it with values in the order of its memory, gaps included.
    pub fn write<T: Element>(&self, values: &[T]) -> Result<()> {
        let needed = self.span::<T>()?;
        require!(values.len() == needed, "values: there are {}, but the tensor needs {needed}", values.len());
        self.buffer.write(bytemuck::cast_slice(values))
    }

    /// Its values in the order of its memory, gaps included, once every queued call has run.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); self.span::<T>()?];
        self.buffer.read(bytemuck::cast_slice_mut(&mut values)).map(|()| values)
    }

    /// As an output that gets `alpha * result + beta * itself`.
    pub fn blended(&self, alpha: f32, beta: f32) -> Output<'_> {
        Output { tensor: self, alpha, beta }
    }

    fn span<T: Element>(&self) -> Result<usize> {
        let held =
            if self.descriptor.data_type == DataType::Int8x4 { DataType::Int8 } else { self.descriptor.data_type };
        require!(T::TYPE == held, "the values are {:?}, but the tensor holds {held:?}", T::TYPE);
        Ok(self.descriptor.bytes()? / size_of::<T>())
    }

    pub(crate) fn handle(&self) -> &Object {
        self.buffer.handle().object()
    }

    pub(crate) fn described(&self) -> &Object {
        self.descriptor.object()
    }

    pub(crate) fn pointer(&self) -> Pointer {
        self.buffer.pointer()
    }
}

/// A tensor that may be left out, as two nulls.
pub(crate) trait Optional {
    fn described(self) -> Pointer;
    fn pointer(self) -> Pointer;
}

impl Optional for Option<&Tensor> {
    fn described(self) -> Pointer {
        self.map_or(NULL, |tensor| Pointer(tensor.described().raw))
    }

    fn pointer(self) -> Pointer {
        self.map_or(NULL, Tensor::pointer)
    }
}

/// The buffers of tensors that may be left out together.
pub(crate) fn pointers<const N: usize>(tensors: Option<[&Tensor; N]>) -> [Pointer; N] {
    tensors.map_or([NULL; N], |tensors| tensors.map(Tensor::pointer))
}

/// Where a result goes: `&y` to overwrite y, or [`y.blended(alpha, beta)`](Tensor::blended).
#[derive(Clone, Copy, Debug)]
pub struct Output<'a> {
    pub(crate) tensor: &'a Tensor,
    pub(crate) alpha: f32,
    pub(crate) beta: f32,
}

impl<'a> From<&'a Tensor> for Output<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        tensor.blended(1.0, 0.0)
    }
}
