//! Further readers of a tensor descriptor.

use std::ffi::c_int;

use crate::capi::arg;
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenTensorDescriptor_t;
use crate::error::{require, Result};
use crate::tensor::Tensor;

unsafe fn read_axes<const RANK: usize>(
    tensorDesc: miopenTensorDescriptor_t,
    sizes: fn(&Tensor) -> &[usize],
    names: [&str; RANK],
    outputs: [*mut c_int; RANK],
) -> Result<()> {
    let tensor = arg::object("tensorDesc", tensorDesc)?;
    tensor.require_rank("tensorDesc", RANK..=RANK)?;
    arg::set_each(names, outputs, arg::to_ints("tensorDesc", sizes(tensor))?)
}

/// Guards an export that returns a size, or -1 after a failure.
fn guard_size(function: &'static str, size: impl FnOnce() -> Result<usize>) -> c_int {
    let mut result = -1;
    guard(function, || arg::to_int("tensorDesc", size()?).map(|size| result = size));
    result
}

/// The lengths of a descriptor of rank 4. Every output is required.
#[no_mangle]
pub unsafe extern "C" fn miopenGet4dTensorDescriptorLengths(
    tensorDesc: miopenTensorDescriptor_t,
    n: *mut c_int,
    c: *mut c_int,
    h: *mut c_int,
    w: *mut c_int,
) -> miopenStatus_t {
    guard("miopenGet4dTensorDescriptorLengths", || {
        let names = ["n", "c", "h", "w"];
        read_axes(tensorDesc, Tensor::lengths, names, [n, c, h, w])
    })
}

/// The strides of a descriptor of rank 4. Every output is required.
#[no_mangle]
pub unsafe extern "C" fn miopenGet4dTensorDescriptorStrides(
    tensorDesc: miopenTensorDescriptor_t,
    nStride: *mut c_int,
    cStride: *mut c_int,
    hStride: *mut c_int,
    wStride: *mut c_int,
) -> miopenStatus_t {
    guard("miopenGet4dTensorDescriptorStrides", || {
        let names = ["nStride", "cStride", "hStride", "wStride"];
        read_axes(tensorDesc, Tensor::strides, names, [nStride, cStride, hStride, wStride])
    })
}

/// The lengths of a descriptor of rank 5. Every output is required.
#[no_mangle]
pub unsafe extern "C" fn miopenGet5dTensorDescriptorLengths(
    tensorDesc: miopenTensorDescriptor_t,
    n: *mut c_int,
    c: *mut c_int,
    d: *mut c_int,
    h: *mut c_int,
    w: *mut c_int,
) -> miopenStatus_t {
    guard("miopenGet5dTensorDescriptorLengths", || {
        let names = ["n", "c", "d", "h", "w"];
        read_axes(tensorDesc, Tensor::lengths, names, [n, c, d, h, w])
    })
}

/// The strides of a descriptor of rank 5. Every output is required.
#[no_mangle]
pub unsafe extern "C" fn miopenGet5dTensorDescriptorStrides(
    tensorDesc: miopenTensorDescriptor_t,
    nStride: *mut c_int,
    cStride: *mut c_int,
    dStride: *mut c_int,
    hStride: *mut c_int,
    wStride: *mut c_int,
) -> miopenStatus_t {
    guard("miopenGet5dTensorDescriptorStrides", || {
        let names = ["nStride", "cStride", "dStride", "hStride", "wStride"];
        read_axes(tensorDesc, Tensor::strides, names, [nStride, cStride, dStride, hStride, wStride])
    })
}

/// The channels in each element of a vector layout, and 1 for any other.
#[no_mangle]
pub unsafe extern "C" fn miopenGetNdTensorDescriptorVectorLength(
    tensorDesc: miopenTensorDescriptor_t,
    vectorLength: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetNdTensorDescriptorVectorLength", || {
        let tensor = arg::object("tensorDesc", tensorDesc)?;
        arg::out("vectorLength", vectorLength)?.set(tensor.vector_width());
        Ok(())
    })
}

/// The number of elements, gaps left out, or -1 after a failure.
#[no_mangle]
pub unsafe extern "C" fn miopenGetTensorDescriptorElementSize(tensorDesc: miopenTensorDescriptor_t) -> c_int {
    guard_size("miopenGetTensorDescriptorElementSize", || {
        let tensor = arg::any_tensor("tensorDesc", tensorDesc)?;
        Ok(tensor.count().saturating_mul(tensor.vector_width()))
    })
}

/// The offset, in elements, of the element at these indices, or -1 after a failure. Missing indices are 0. For a vector
/// layout they are the place in the vector, and then N, C / width, H and W.
#[no_mangle]
pub unsafe extern "C" fn miopenGetTensorIndex(
    tensorDesc: miopenTensorDescriptor_t,
    indices: *const c_int,
    count: usize,
) -> c_int {
    guard_size("miopenGetTensorIndex", || {
        let tensor = arg::any_tensor("tensorDesc", tensorDesc)?;
        let (_, mut strides) = tensor.batch_first_axes();
        if tensor.vector_width() > 1 {
            strides.insert(0, 1);
        }
        let most = strides.len();
        require!(arg::value("count", count) <= most, "indices", "has {count} values, but the tensor takes {most}");
        let terms = arg::dims("indices", indices, count, 0)?.into_iter().zip(strides);
        Ok(terms.fold(0, |offset: usize, (index, stride)| offset.saturating_add(index.saturating_mul(stride))))
    })
}
