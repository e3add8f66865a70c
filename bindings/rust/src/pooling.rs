//! Max and average pooling.
//!
//! ```
//! use miopen_rs::pooling::{Mode, Pooling};
//!
//! let handle = miopen_rs::Handle::new()?;
//! let x = handle.tensor_from(&[1, 1, 2, 4], &[1f32, 2., 8., 4., 5., 6., 7., 3.])?;
//! let pooling = Pooling::new(Mode::Max, &[2, 2], &[0, 0], &[2, 2])?;
//! let y = handle.tensor(pooling.output(x.descriptor())?)?;
//! pooling.forward(&x, &y, None)?;
//! assert_eq!(y.to_vec::<f32>()?, [6., 8.]);
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use MIOpen::capi::pooling::*;

use crate::error::require;
use crate::ffi::{call, create, enumeration, ints, query, sizes, Object, Outputs, NULL};
use crate::{Buffer, Output, Result, Tensor, TensorDescriptor};

enumeration! {
    /// What becomes of a window.
    Mode {
        /// The largest element.
        Max = 0,
        /// The mean of the elements inside the tensor.
        Average = 1,
        /// The mean over the whole window, with zeros outside the tensor.
        AverageInclusive = 2,
    }
}

enumeration! {
    /// The type of the indices that max pooling saves.
    #[allow(missing_docs)]
    IndexType {
        U8 = 0,
        U16 = 1,
        U32 = 2,
        U64 = 3,
    }
}

enumeration! {
    /// What those indices count in.
    IndexMode {
        /// The window, padding included.
        Window = 0,
        /// One channel of the input.
        Image = 1,
    }
}

/// A mode and a window.
#[derive(Debug)]
pub struct Pooling(Object);

impl Pooling {
    /// Each list has a number for each spatial axis. Indices are `U32`, and count in the image.
    pub fn new(mode: Mode, window: &[usize], pads: &[usize], strides: &[usize]) -> Result<Self> {
        let axes = window.len();
        require!([pads.len(), strides.len()] == [axes; 2], "pads and strides: must be {axes} each, like the window");
        let object = create!(miopenCreatePoolingDescriptor, miopenDestroyPoolingDescriptor;)?;
        call!(miopenSetNdPoolingDescriptor; &object, mode, axes, &ints(window), &ints(pads), &ints(strides))?;
        Self(object).with_indices(IndexType::U32, IndexMode::Image)
    }

    /// Narrower indices save memory and time.
    pub fn with_indices(self, index_type: IndexType, mode: IndexMode) -> Result<Self> {
        call!(miopenSetPoolingIndexType; &self.0, index_type)?;
        call!(miopenSetPoolingWorkSpaceIndexMode; &self.0, mode).map(|()| self)
    }

    /// Describes y, in x's type and layout.
    pub fn output(&self, x: &TensorDescriptor) -> Result<TensorDescriptor> {
        let mut lengths = vec![0; x.lengths().len()];
        call!(miopenGetPoolingNdForwardOutputDim; &self.0, x.object(), lengths.len(), Outputs(&mut lengths))?;
        x.resized(x.data_type(), &sizes(&lengths))
    }

    /// A buffer for the indices that the backward pass needs.
    pub fn indices_for(&self, y: &Tensor) -> Result<Buffer> {
        y.buffer().handle().buffer(query!(miopenPoolingGetWorkSpaceSizeV2; &self.0, y.described(),)?)
    }

    /// Saves the indices if there is a buffer for them.
    pub fn forward<'a>(&self, x: &Tensor, y: impl Into<Output<'a>>, indices: Option<&Buffer>) -> Result<()> {
        let Output { tensor: y, alpha, beta } = y.into();
        let (pointer, bytes) = indices.map_or((NULL, 0), |buffer| (buffer.pointer(), buffer.bytes()));
        call!(miopenPoolingForward; y.handle(), &self.0, &alpha, [x], &beta, [y], indices.is_some(), pointer, bytes)
    }

    /// From the indices of the forward call.
    pub fn backward<'a>(&self, dy: &Tensor, indices: &Buffer, dx: impl Into<Output<'a>>) -> Result<()> {
        let Output { tensor: dx, alpha, beta } = dx.into();
        call!(miopenPoolingBackward; dx.handle(), &self.0, &alpha, dy.described(), NULL, [dy], dx.described(), NULL,
            &beta, [dx], indices.pointer())
    }
}
