//! Concatenation, the gradient of indexing, and the k-th value.
//!
//! ```
//! let handle = miopen_rs::Handle::new()?;
//! let (a, b) = (handle.tensor_from(&[1], &[1f32])?, handle.tensor_from(&[2], &[2f32, 3.])?);
//! let y = handle.tensor_from(&[3], &[0f32; 3])?;
//! miopen_rs::indexing::concatenate(&[&a, &b], 0, &y)?;
//! assert_eq!(y.to_vec::<f32>()?, [1., 2., 3.]);
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use MIOpen::capi::indexing::*;
use MIOpen::capi::reduce_axis::miopenKthvalueForward;

use crate::error::require;
use crate::ffi::{call, ints, Pointer, NULL};
use crate::tensor::Optional;
use crate::{Result, Tensor};

fn lists(tensors: &[&Tensor]) -> (Vec<Pointer>, Vec<Pointer>) {
    tensors.iter().map(|tensor| (Pointer(tensor.described().raw), tensor.pointer())).unzip()
}

fn check_axis(axis: usize, tensor: &Tensor) -> Result<()> {
    let rank = tensor.descriptor().lengths().len();
    require!(axis < rank, "axis: is {axis}, but the tensor has {rank}");
    Ok(())
}

/// Joins tensors along an axis.
pub fn concatenate(inputs: &[&Tensor], axis: usize, y: &Tensor) -> Result<()> {
    check_axis(axis, y)?;
    let (descriptors, buffers) = lists(inputs);
    call!(miopenCatForward; y.handle(), inputs.len(), &descriptors, &buffers, [y], axis)
}

/// Adds dy to the places in dx that indexing took it from. The indices are for the axes from `axis` on. `errors` has an
/// i32 for each, which becomes -1 if one of its values is out of range.
pub fn add_at(dy: &Tensor, indices: &[&Tensor], axis: usize, dx: &Tensor, errors: Option<&Tensor>) -> Result<()> {
    check_axis(axis, dx)?;
    let ((descriptors, buffers), axes) = (lists(indices), ints(&Vec::from_iter(axis..axis + indices.len())));
    call!(miopenGetitemBackward; dx.handle(), NULL, 0, [dy], indices.len(), &descriptors, &buffers, [dx], [errors], axes.len(),
        &axes, 0, NULL, 0)
}

/// The k-th smallest value along an axis, from k = 1, and its index as an i64. The results lack that axis, or have 1
/// there.
pub fn kth_value(x: &Tensor, axis: usize, k: usize, y: &Tensor, indices: &Tensor) -> Result<()> {
    check_axis(axis, x)?;
    let keeps_axis = x.descriptor().lengths().len() == y.descriptor().lengths().len();
    call!(miopenKthvalueForward; y.handle(), [x], [y], [indices], k, axis, keeps_axis)
}
