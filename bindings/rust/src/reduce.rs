//! Reductions over any axes.
//!
//! ```
//! use miopen_rs::reduce::{Op, Reduction};
//!
//! let handle = miopen_rs::Handle::new()?;
//! let (a, c) = (handle.tensor_from(&[2, 2], &[1f32, 7., 5., 2.])?, handle.tensor_from(&[2, 1], &[0f32; 2])?);
//! let indices = handle.tensor_from(&[2], &[0i32; 2])?;
//! Reduction::from(Op::Max).run(&a, &c, Some(&indices))?;
//! assert_eq!((c.to_vec::<f32>()?, indices.to_vec::<i32>()?), (vec![7., 5.], vec![1, 0]));
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use MIOpen::capi::reduce::*;

use crate::ffi::{call, create, enumeration, NULL};
use crate::tensor_op::encoded;
use crate::{DataType, Output, Result, Tensor};

enumeration! {
    /// What is computed from the elements behind each result.
    #[allow(missing_docs)]
    Op {
        Add = 0,
        Mul = 1,
        Min = 2,
        Max = 3,
        /// The largest magnitude.
        AbsMax = 4,
        Mean = 5,
        /// The sum of magnitudes.
        Norm1 = 6,
        /// The root of the sum of squares.
        Norm2 = 7,
    }
}

/// From a bare operation, it computes in float and propagates NaN.
#[derive(Clone, Copy, Debug)]
pub struct Reduction {
    /// What it computes.
    pub op: Op,
    /// The arithmetic is in double if this or a tensor is, and else in float.
    pub compute_type: DataType,
    /// Otherwise `Min`, `Max` and `AbsMax` skip NaN.
    pub propagates_nan: bool,
}

impl From<Op> for Reduction {
    fn from(op: Op) -> Self {
        Self { op, compute_type: DataType::Float, propagates_nan: true }
    }
}

impl Reduction {
    /// Reduces over the axes on which c has length 1. `Min`, `Max` and `AbsMax` can also write, as an `i32` for each
    /// result, its row-major position within those axes.
    pub fn run<'a>(&self, a: &Tensor, c: impl Into<Output<'a>>, indices: Option<&Tensor>) -> Result<()> {
        let Output { tensor: c, alpha, beta } = c.into();
        let descriptor = create!(miopenCreateReduceTensorDescriptor, miopenDestroyReduceTensorDescriptor;)?;
        call!(miopenSetReduceTensorDescriptor; &descriptor, self.op, self.compute_type, self.propagates_nan,
            indices.is_some(), 0)?;
        let is_double = a.descriptor().data_type() == DataType::Double;
        let scalar = |value: f32| encoded(if is_double { DataType::Double } else { DataType::Float }, value.into());
        let (pointer, bytes) = indices.map_or((NULL, 0), |tensor| (tensor.pointer(), tensor.buffer().bytes()));
        let [alpha, beta] = [alpha, beta].map(scalar);
        call!(miopenReduceTensor; c.handle(), &descriptor, pointer, bytes, NULL, 0, &alpha[..], [a], &beta[..], [c])
    }
}
