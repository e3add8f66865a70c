//! Tensor descriptors.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use super::arg::{self, c_enum};
use super::status::{guard, miopenStatus_t};
use crate::error::{Error, Failure, Result};
use crate::tensor::{DataType, Dims, Layout, Tensor, MAX_RANK};

/// A tensor's type, lengths and strides. Strides count elements; the rank is from 1 to 8.
pub type miopenTensorDescriptor_t = *mut Tensor;

/// The type of a tensor's elements.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenDataType_t {
    miopenHalf = 0,
    miopenFloat = 1,
    miopenInt32 = 2,
    miopenInt8 = 3,
    miopenInt8x4 = 4,
    miopenBFloat16 = 5,
    miopenDouble = 6,
    /// The two 8-bit float types give `miopenStatusNotImplemented`.
    miopenFloat8_fnuz = 7,
    miopenBFloat8_fnuz = 8,
    /// For indices and labels.
    miopenInt64 = 9,
}

c_enum!(miopenDataType_t => DataType {
    miopenHalf => Half,
    miopenFloat => Float,
    miopenInt32 => Int32,
    miopenInt8 => Int8,
    miopenInt8x4 => Int8x4,
    miopenBFloat16 => BFloat16,
    miopenDouble => Double,
    miopenInt64 => Int64,
} lacking { miopenFloat8_fnuz, miopenBFloat8_fnuz });

/// The order of a tensor's axes in memory, slowest first.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenTensorLayout_t {
    miopenTensorNCHW = 0,
    miopenTensorNHWC = 1,
    miopenTensorCHWN = 2,
    miopenTensorNCHWc4 = 3,
    miopenTensorNCHWc8 = 4,
    miopenTensorCHWNc4 = 5,
    miopenTensorCHWNc8 = 6,
    miopenTensorNCDHW = 7,
    miopenTensorNDHWC = 8,
}

c_enum!(miopenTensorLayout_t => Layout {
    miopenTensorNCHW => Nchw,
    miopenTensorNHWC => Nhwc,
    miopenTensorCHWN => Chwn,
    miopenTensorNCHWc4 => NchwC4,
    miopenTensorNCHWc8 => NchwC8,
    miopenTensorCHWNc4 => ChwnC4,
    miopenTensorCHWNc8 => ChwnC8,
    miopenTensorNCDHW => Ncdhw,
    miopenTensorNDHWC => Ndhwc,
});

fn sizes(names: [&str; 4], numbers: [c_int; 4]) -> Result<Dims> {
    names.into_iter().zip(numbers).map(|(name, number)| arg::at_least(name, number, 0)).collect()
}

/// Makes a descriptor of rank 0, which must be set before use.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateTensorDescriptor(tensorDesc: *mut miopenTensorDescriptor_t) -> miopenStatus_t {
    guard("miopenCreateTensorDescriptor", || arg::create("tensorDesc", tensorDesc, Tensor::default()))
}

/// Describes a packed NCHW tensor.
#[no_mangle]
pub unsafe extern "C" fn miopenSet4dTensorDescriptor(
    tensorDesc: miopenTensorDescriptor_t,
    dataType: MaybeUninit<miopenDataType_t>,
    n: c_int,
    c: c_int,
    h: c_int,
    w: c_int,
) -> miopenStatus_t {
    guard("miopenSet4dTensorDescriptor", || {
        let tensor = arg::object_mut("tensorDesc", tensorDesc)?;
        let data_type = arg::enumeration("dataType", dataType)?;
        *tensor = Tensor::packed("n, c, h, w", data_type, &sizes(["n", "c", "h", "w"], [n, c, h, w])?)?;
        Ok(())
    })
}

/// Describes a tensor in a named layout. `lens` is in N, C, [D,] H, W order, whatever the layout.
#[no_mangle]
pub unsafe extern "C" fn miopenSetNdTensorDescriptorWithLayout(
    tensorDesc: miopenTensorDescriptor_t,
    dataType: MaybeUninit<miopenDataType_t>,
    tensorLayout: MaybeUninit<miopenTensorLayout_t>,
    lens: *const c_int,
    num_lens: c_int,
) -> miopenStatus_t {
    guard("miopenSetNdTensorDescriptorWithLayout", || {
        let tensor = arg::object_mut("tensorDesc", tensorDesc)?;
        let data_type = arg::enumeration("dataType", dataType)?;
        let layout = arg::enumeration("tensorLayout", tensorLayout)?;
        let lengths = arg::dims("lens", lens, arg::within("num_lens", num_lens, 1..=MAX_RANK)?, 0)?;
        *tensor = Tensor::with_layout("lens", data_type, layout, &lengths)?;
        Ok(())
    })
}

/// Describes a tensor of rank 4 with any strides.
#[no_mangle]
pub unsafe extern "C" fn miopenSet4dTensorDescriptorEx(
    tensorDesc: miopenTensorDescriptor_t,
    dataType: MaybeUninit<miopenDataType_t>,
    n: c_int,
    c: c_int,
    h: c_int,
    w: c_int,
    nStride: c_int,
    cStride: c_int,
    hStride: c_int,
    wStride: c_int,
) -> miopenStatus_t {
    guard("miopenSet4dTensorDescriptorEx", || {
        let tensor = arg::object_mut("tensorDesc", tensorDesc)?;
        let data_type = arg::enumeration("dataType", dataType)?;
        let lengths = sizes(["n", "c", "h", "w"], [n, c, h, w])?;
        let strides = sizes(["nStride", "cStride", "hStride", "wStride"], [nStride, cStride, hStride, wStride])?;
        *tensor = Tensor::new("n, c, h, w", data_type, &lengths, &strides)?;
        Ok(())
    })
}

/// Reads a descriptor of rank 4. Every output is required.
#[no_mangle]
pub unsafe extern "C" fn miopenGet4dTensorDescriptor(
    tensorDesc: miopenTensorDescriptor_t,
    dataType: *mut miopenDataType_t,
    n: *mut c_int,
    c: *mut c_int,
    h: *mut c_int,
    w: *mut c_int,
    nStride: *mut c_int,
    cStride: *mut c_int,
    hStride: *mut c_int,
    wStride: *mut c_int,
) -> miopenStatus_t {
    guard("miopenGet4dTensorDescriptor", || {
        let tensor = arg::object("tensorDesc", tensorDesc)?;
        tensor.require_rank("tensorDesc", 4..=4)?;
        let data_type = arg::out("dataType", dataType)?;
        let names = ["n", "c", "h", "w", "nStride", "cStride", "hStride", "wStride"];
        let sizes = arg::to_ints("tensorDesc", &[tensor.lengths(), tensor.strides()].concat())?;
        arg::set_each(names, [n, c, h, w, nStride, cStride, hStride, wStride], sizes)?;
        data_type.set(tensor.data_type().into());
        Ok(())
    })
}

/// Describes a tensor of any rank. With null `stridesA` it is packed, the last axis fastest.
///
/// @param nbDims The rank, from 1 to 8: the length of the host arrays dimsA and stridesA
#[no_mangle]
pub unsafe extern "C" fn miopenSetTensorDescriptor(
    tensorDesc: miopenTensorDescriptor_t,
    dataType: MaybeUninit<miopenDataType_t>,
    nbDims: c_int,
    dimsA: *const c_int,
    stridesA: *const c_int,
) -> miopenStatus_t {
    guard("miopenSetTensorDescriptor", || {
        let tensor = arg::object_mut("tensorDesc", tensorDesc)?;
        let data_type = arg::enumeration("dataType", dataType)?;
        let lengths = arg::dims("dimsA", dimsA, arg::within("nbDims", nbDims, 1..=MAX_RANK)?, 0)?;
        let strides = arg::dims("stridesA", stridesA, if stridesA.is_null() { 0 } else { lengths.len() }, 0)?;
        *tensor = match strides.is_empty() {
            true => Tensor::packed("dimsA", data_type, &lengths)?,
            false => Tensor::new("dimsA", data_type, &lengths, &strides)?,
        };
        Ok(())
    })
}

/// `miopenSetTensorDescriptor` with 64-bit lengths and strides.
#[no_mangle]
pub unsafe extern "C" fn miopenSetTensorDescriptorV2(
    tensorDesc: miopenTensorDescriptor_t,
    dataType: MaybeUninit<miopenDataType_t>,
    nbDims: c_int,
    dimsA: *const usize,
    stridesA: *const usize,
) -> miopenStatus_t {
    guard("miopenSetTensorDescriptorV2", || {
        let tensor = arg::object_mut("tensorDesc", tensorDesc)?;
        let data_type = arg::enumeration("dataType", dataType)?;
        let lengths = arg::array("dimsA", dimsA, arg::within("nbDims", nbDims, 1..=MAX_RANK)?)?;
        *tensor = match arg::array("stridesA", stridesA, if stridesA.is_null() { 0 } else { lengths.len() })? {
            [] => Tensor::packed("dimsA", data_type, lengths)?,
            strides if strides.iter().any(|&stride| stride > isize::MAX as usize / 8) => {
                return Err(Error::bad_parm("stridesA", format_args!("is {strides:?}, but each must be below 2^60")));
            }
            strides => Tensor::new("dimsA", data_type, lengths, strides)?,
        };
        Ok(())
    })
}

/// MIOpen casts a convolution's operands to 8-bit floats with this. Here only the tensor's own type is taken.
#[no_mangle]
pub unsafe extern "C" fn miopenSetTensorCastType(
    tensorDesc: miopenTensorDescriptor_t,
    cast_type: MaybeUninit<miopenDataType_t>,
) -> miopenStatus_t {
    guard("miopenSetTensorCastType", || {
        let (own, wanted) =
            (arg::object("tensorDesc", tensorDesc)?.data_type(), arg::enumeration("cast_type", cast_type)?);
        let why = format_args!("cast_type: is {wanted}, but must be the tensor's {own}; miopenTransformTensor casts");
        (own == wanted).then_some(()).ok_or_else(|| Error::new(Failure::NotImplemented, why))
    })
}

/// The descriptor's rank.
#[no_mangle]
pub unsafe extern "C" fn miopenGetTensorDescriptorSize(
    tensorDesc: miopenTensorDescriptor_t,
    size: *mut c_int,
) -> miopenStatus_t {
    guard("miopenGetTensorDescriptorSize", || {
        let tensor = arg::object("tensorDesc", tensorDesc)?;
        arg::out("size", size)?.set(tensor.rank() as c_int);
        Ok(())
    })
}

/// Reads a descriptor of any rank. Each output may be null.
#[no_mangle]
pub unsafe extern "C" fn miopenGetTensorDescriptor(
    tensorDesc: miopenTensorDescriptor_t,
    dataType: *mut miopenDataType_t,
    dimsA: *mut c_int,
    stridesA: *mut c_int,
) -> miopenStatus_t {
    guard("miopenGetTensorDescriptor", || {
        let tensor = arg::object("tensorDesc", tensorDesc)?;
        let lengths = arg::to_ints("tensorDesc", tensor.lengths())?;
        let strides = arg::to_ints("tensorDesc", if stridesA.is_null() { &[] } else { tensor.strides() })?;
        arg::optional_out("dataType", dataType).set(tensor.data_type().into());
        arg::optional_out("dimsA", dimsA).set_all(lengths);
        arg::optional_out("stridesA", stridesA).set_all(strides);
        Ok(())
    })
}

/// Frees a descriptor.
#[no_mangle]
pub unsafe extern "C" fn miopenDestroyTensorDescriptor(tensorDesc: miopenTensorDescriptor_t) -> miopenStatus_t {
    guard("miopenDestroyTensorDescriptor", || arg::destroy("tensorDesc", tensorDesc))
}

/// The least size of a buffer that holds the tensor, gaps included.
#[no_mangle]
pub unsafe extern "C" fn miopenGetTensorNumBytes(
    tensorDesc: miopenTensorDescriptor_t,
    numBytes: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetTensorNumBytes", || {
        let tensor = arg::object("tensorDesc", tensorDesc)?;
        arg::out("numBytes", numBytes)?.set(tensor.bytes());
        Ok(())
    })
}
