//! Operations on whole tensors: combining two, setting, scaling, and changing the layout.

mod combine;
mod transform;

pub use combine::{Combination, Op};
pub use transform::{Scale, Set, Transform};

use crate::error::{require, Result};
use crate::runtime::Scalar;
use crate::tensor::DataType;

/// Types that float does not hold, and that are therefore computed in their own arithmetic.
fn is_wide(data_type: DataType) -> bool {
    matches!(data_type, DataType::Int32 | DataType::Double)
}

/// A call's scalar, in the arithmetic of tensors of this type.
pub fn factor(name: &'static str, value: f64, data_type: DataType) -> Result<(&'static str, Scalar)> {
    let scalar = match data_type {
        DataType::Double => value.into(),
        DataType::Int32 => {
            require!(f64::from(value as i32) == value, name, "is {value}, but must be an integer for {data_type}");
            (value as i32).into()
        }
        _ => (value as f32).into(),
    };
    Ok((name, scalar))
}
