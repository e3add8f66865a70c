//! Elementwise operations.
//!
//! ```
//! use miopen_rs::tensor_op::{combine, Op};
//!
//! let handle = miopen_rs::Handle::new()?;
//! let (a, b) = (handle.tensor_from(&[2, 2], &[1f32, 2., 3., 4.])?, handle.tensor_from(&[1, 2], &[10f32, 20.])?);
//! combine(Op::Add, (1.0, &a), (0.5, &b), &a)?;
//! assert_eq!(a.to_vec::<f32>()?, [6., 12., 8., 14.]);
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use half::{bf16, f16};
use MIOpen::capi::tensor_op::*;

use crate::ffi::{call, enumeration};
use crate::{DataType, Output, Result, Tensor};

enumeration! {
    /// How two elements are combined.
    #[allow(missing_docs)]
    Op {
        Add = 0,
        Mul = 1,
        Min = 2,
        Max = 3,
    }
}

/// c = op(a, b), each first multiplied by its factor. b is repeated along its axes of length 1. c may be a or b. The
/// output's alpha must be 1.
pub fn combine<'a>(op: Op, a: (f32, &Tensor), b: (f32, &Tensor), c: impl Into<Output<'a>>) -> Result<()> {
    let Output { tensor: c, alpha, beta } = c.into();
    crate::error::require!(alpha == 1.0, "c: is blended with alpha {alpha}, but that must be 1");
    call!(miopenOpTensor; c.handle(), op, &a.0, [a.1], &b.0, [b.1], &beta, [c])
}

/// Sets every element.
pub fn set(y: &Tensor, value: f64) -> Result<()> {
    call!(miopenSetTensor; y.handle(), [y], &encoded(y.descriptor().data_type(), value)[..])
}

/// Multiplies every element.
pub fn scale(y: &Tensor, factor: f64) -> Result<()> {
    call!(miopenScaleTensor; y.handle(), [y], &encoded(y.descriptor().data_type(), factor)[..])
}

/// Copies between any two layouts, and casts between the float types.
pub fn transform<'a>(x: &Tensor, y: impl Into<Output<'a>>) -> Result<()> {
    let Output { tensor: y, alpha, beta } = y.into();
    let types = [x, y].map(|tensor| tensor.descriptor().data_type());
    let scalar_type = if types[0] != types[1] || types[0].bytes() == 1 { DataType::Float } else { types[1] };
    let [alpha, beta] = [alpha, beta].map(|scalar| encoded(scalar_type, scalar.into()));
    call!(miopenTransformTensor; y.handle(), &alpha[..], [x], &beta[..], [y])
}

pub(crate) fn encoded(data_type: DataType, value: f64) -> Vec<u8> {
    match data_type {
        DataType::Half => f16::from_f64(value).to_ne_bytes().into(),
        DataType::BFloat16 => bf16::from_f64(value).to_ne_bytes().into(),
        DataType::Float => (value as f32).to_ne_bytes().into(),
        DataType::Double => value.to_ne_bytes().into(),
        DataType::Int32 => (value as i32).to_ne_bytes().into(),
        DataType::Int64 => (value as i64).to_ne_bytes().into(),
        DataType::Int8 | DataType::Int8x4 => [value as i8 as u8; 4].into(),
    }
}
