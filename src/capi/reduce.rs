//! Reductions of a tensor, and a bias's gradient.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::arg::{self, c_enum};
use super::commands;
use super::handle::miopenHandle_t;
use super::status::{guard, miopenStatus_t};
use super::tensor::{miopenDataType_t, miopenTensorDescriptor_t};
use crate::error::{require, Result};
use crate::ops::reduce::{IndexWidth, Indices, Nans, Operator, Problem, Reduction};
use crate::runtime::{Call, Operand};
use crate::tensor::DataType;

/// A reduction's operation, precision, treatment of NaN and indices.
pub type miopenReduceTensorDescriptor_t = *mut Reduction;

/// What a reduction computes from the elements x behind each result.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenReduceTensorOp_t {
    /// The sum.
    MIOPEN_REDUCE_TENSOR_ADD = 0,
    /// The product.
    MIOPEN_REDUCE_TENSOR_MUL = 1,
    /// The smallest.
    MIOPEN_REDUCE_TENSOR_MIN = 2,
    /// The largest.
    MIOPEN_REDUCE_TENSOR_MAX = 3,
    /// The largest abs(x).
    MIOPEN_REDUCE_TENSOR_AMAX = 4,
    /// The mean.
    MIOPEN_REDUCE_TENSOR_AVG = 5,
    /// The sum of abs(x).
    MIOPEN_REDUCE_TENSOR_NORM1 = 6,
    /// The root of the sum of squares.
    MIOPEN_REDUCE_TENSOR_NORM2 = 7,
}

c_enum!(miopenReduceTensorOp_t => Operator {
    MIOPEN_REDUCE_TENSOR_ADD => Add,
    MIOPEN_REDUCE_TENSOR_MUL => Multiply,
    MIOPEN_REDUCE_TENSOR_MIN => Min,
    MIOPEN_REDUCE_TENSOR_MAX => Max,
    MIOPEN_REDUCE_TENSOR_AMAX => AbsoluteMax,
    MIOPEN_REDUCE_TENSOR_AVG => Average,
    MIOPEN_REDUCE_TENSOR_NORM1 => Norm1,
    MIOPEN_REDUCE_TENSOR_NORM2 => Norm2,
});

/// What MIN, MAX and AMAX make of NaN. The other reductions always give NaN.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenNanPropagation_t {
    /// They skip it.
    MIOPEN_NOT_PROPAGATE_NAN = 0,
    /// They give NaN, and the index of the last one.
    MIOPEN_PROPAGATE_NAN = 1,
}

c_enum!(miopenNanPropagation_t => Nans {
    MIOPEN_NOT_PROPAGATE_NAN => Skipped,
    MIOPEN_PROPAGATE_NAN => Propagated,
});

/// Whether MIN, MAX and AMAX also say where they found each result.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenReduceTensorIndices_t {
    MIOPEN_REDUCE_TENSOR_NO_INDICES = 0,
    /// The row-major position within the reduced axes; the lowest, if several tie.
    MIOPEN_REDUCE_TENSOR_FLATTENED_INDICES = 1,
}

c_enum!(miopenReduceTensorIndices_t => Indices {
    MIOPEN_REDUCE_TENSOR_NO_INDICES => None,
    MIOPEN_REDUCE_TENSOR_FLATTENED_INDICES => Flattened,
});

/// The size of a reduction's indices. Only 32 bits can be produced.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenIndicesType_t {
    MIOPEN_32BIT_INDICES = 0,
    MIOPEN_64BIT_INDICES = 1,
    MIOPEN_16BIT_INDICES = 2,
    MIOPEN_8BIT_INDICES = 3,
}

c_enum!(miopenIndicesType_t => IndexWidth {
    MIOPEN_32BIT_INDICES => Bits32,
    MIOPEN_64BIT_INDICES => Bits64,
    MIOPEN_16BIT_INDICES => Bits16,
    MIOPEN_8BIT_INDICES => Bits8,
});

/// Makes a descriptor that sums in float.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateReduceTensorDescriptor(
    reduceTensorDesc: *mut miopenReduceTensorDescriptor_t,
) -> miopenStatus_t {
    guard("miopenCreateReduceTensorDescriptor", || {
        arg::create("reduceTensorDesc", reduceTensorDesc, Reduction::default())
    })
}

/// Frees a descriptor.
#[no_mangle]
pub unsafe extern "C" fn miopenDestroyReduceTensorDescriptor(
    reduceTensorDesc: miopenReduceTensorDescriptor_t,
) -> miopenStatus_t {
    guard("miopenDestroyReduceTensorDescriptor", || arg::destroy("reduceTensorDesc", reduceTensorDesc))
}

/// Sets the descriptor. The arithmetic is in double if the compute type or a tensor is double, and else in float.
#[no_mangle]
pub unsafe extern "C" fn miopenSetReduceTensorDescriptor(
    reduceTensorDesc: miopenReduceTensorDescriptor_t,
    reduceTensorOp: MaybeUninit<miopenReduceTensorOp_t>,
    reduceTensorCompType: MaybeUninit<miopenDataType_t>,
    reduceTensorNanOpt: MaybeUninit<miopenNanPropagation_t>,
    reduceTensorIndices: MaybeUninit<miopenReduceTensorIndices_t>,
    reduceTensorIndicesType: MaybeUninit<miopenIndicesType_t>,
) -> miopenStatus_t {
    guard("miopenSetReduceTensorDescriptor", || {
        let descriptor = arg::object_mut("reduceTensorDesc", reduceTensorDesc)?;
        let reduction = Reduction {
            operator: arg::enumeration("reduceTensorOp", reduceTensorOp)?,
            compute_type: arg::enumeration("reduceTensorCompType", reduceTensorCompType)?,
            nans: arg::enumeration("reduceTensorNanOpt", reduceTensorNanOpt)?,
            indices: arg::enumeration("reduceTensorIndices", reduceTensorIndices)?,
            index_width: arg::enumeration("reduceTensorIndicesType", reduceTensorIndicesType)?,
        };
        require!(
            reduction.indices == Indices::None || reduction.index_width == IndexWidth::Bits32,
            "reduceTensorIndicesType",
            "is {:?}, but must be MIOPEN_32BIT_INDICES",
            miopenIndicesType_t::from(reduction.index_width)
        );
        *descriptor = reduction;
        Ok(())
    })
}

/// Reads the descriptor. Every output is required.
#[no_mangle]
pub unsafe extern "C" fn miopenGetReduceTensorDescriptor(
    reduceTensorDesc: miopenReduceTensorDescriptor_t,
    reduceTensorOp: *mut miopenReduceTensorOp_t,
    reduceTensorCompType: *mut miopenDataType_t,
    reduceTensorNanOpt: *mut miopenNanPropagation_t,
    reduceTensorIndices: *mut miopenReduceTensorIndices_t,
    reduceTensorIndicesType: *mut miopenIndicesType_t,
) -> miopenStatus_t {
    guard("miopenGetReduceTensorDescriptor", || {
        let reduction = arg::object("reduceTensorDesc", reduceTensorDesc)?;
        let operator = arg::out("reduceTensorOp", reduceTensorOp)?;
        let compute_type = arg::out("reduceTensorCompType", reduceTensorCompType)?;
        let nans = arg::out("reduceTensorNanOpt", reduceTensorNanOpt)?;
        let indices = arg::out("reduceTensorIndices", reduceTensorIndices)?;
        let index_width = arg::out("reduceTensorIndicesType", reduceTensorIndicesType)?;
        operator.set(reduction.operator.into());
        compute_type.set(reduction.compute_type.into());
        nans.set(reduction.nans.into());
        indices.set(reduction.indices.into());
        index_width.set(reduction.index_width.into());
        Ok(())
    })
}

/// The problem of a size query.
unsafe fn queried(
    handle: miopenHandle_t,
    reduction: miopenReduceTensorDescriptor_t,
    aDesc: miopenTensorDescriptor_t,
    cDesc: miopenTensorDescriptor_t,
) -> Result<Problem> {
    arg::object("handle", handle)?;
    Problem::new(
        arg::object("reduceTensorDesc", reduction)?,
        arg::tensor("aDesc", aDesc)?,
        arg::tensor("cDesc", cDesc)?,
    )
}

/// The bytes of the indices: an int32 for each element of C, or 0 if the reduction gives none.
#[no_mangle]
pub unsafe extern "C" fn miopenGetReductionIndicesSize(
    handle: miopenHandle_t,
    reduceTensorDesc: miopenReduceTensorDescriptor_t,
    aDesc: miopenTensorDescriptor_t,
    cDesc: miopenTensorDescriptor_t,
    sizeInBytes: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetReductionIndicesSize", || {
        let problem = queried(handle, reduceTensorDesc, aDesc, cDesc)?;
        arg::out("sizeInBytes", sizeInBytes)?.set(problem.index_bytes());
        Ok(())
    })
}

/// The bytes of the workspace. Partial results go to the handle's scratch memory, so this is 0.
#[no_mangle]
pub unsafe extern "C" fn miopenGetReductionWorkspaceSize(
    handle: miopenHandle_t,
    reduceTensorDesc: miopenReduceTensorDescriptor_t,
    aDesc: miopenTensorDescriptor_t,
    cDesc: miopenTensorDescriptor_t,
    sizeInBytes: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetReductionWorkspaceSize", || {
        queried(handle, reduceTensorDesc, aDesc, cDesc)?;
        arg::out("sizeInBytes", sizeInBytes)?.set(0);
        Ok(())
    })
}

/// C = alpha * reduction(A) + beta * C, over the axes on which C has length 1. The rank is at most 6, and the types may
/// differ. alpha and beta point to doubles if A is double, and else to floats.
///
/// @param indices Device memory of the size that `miopenGetReductionIndicesSize` gives, or null if that is 0
/// @param workspace Not used, and may be null
#[no_mangle]
pub unsafe extern "C" fn miopenReduceTensor(
    handle: miopenHandle_t,
    reduceTensorDesc: miopenReduceTensorDescriptor_t,
    indices: *mut c_void,
    indicesSizeInBytes: usize,
    workspace: *mut c_void,
    workspaceSizeInBytes: usize,
    alpha: *const c_void,
    aDesc: miopenTensorDescriptor_t,
    A: *const c_void,
    beta: *const c_void,
    cDesc: miopenTensorDescriptor_t,
    C: *mut c_void,
) -> miopenStatus_t {
    guard("miopenReduceTensor", || {
        let (handle, reduction) = (arg::object("handle", handle)?, arg::object("reduceTensorDesc", reduceTensorDesc)?);
        let (aDesc, cDesc) = (arg::tensor("aDesc", aDesc)?, arg::tensor("cDesc", cDesc)?);
        let problem = Problem::new(reduction, aDesc, cDesc)?;
        let (declared, needed) = (arg::value("indicesSizeInBytes", indicesSizeInBytes), problem.index_bytes());
        require!(declared >= needed, "indicesSizeInBytes", "is {declared}, but must be at least {needed}");
        arg::value("workspace", workspace);
        arg::value("workspaceSizeInBytes", workspaceSizeInBytes);
        let scalar = |name, pointer| match aDesc.data_type() {
            DataType::Double => arg::scalar::<f64>(name, pointer),
            _ => arg::scalar::<f32>(name, pointer).map(f64::from),
        };
        let blend = [scalar("alpha", alpha)?, scalar("beta", beta)?];
        commands::reduction(reduction, aDesc, cDesc, blend);
        let operands = [
            Operand::input("A", aDesc, arg::mem("A", A)).role("input"),
            Operand::output("C", cDesc, arg::mem("C", C)).role("result").in_place_of(&["input"]),
            Operand::bytes("indices", needed, arg::mem("indices", indices)).written(true),
        ];
        let call = Call {
            // Where there are no indices, their pointer may hold anything.
            operands: &operands[..if needed > 0 { 3 } else { 2 }],
            scalars: &[("alpha", problem.scalar(blend[0])), ("beta", problem.scalar(blend[1]))],
        };
        handle.run(&problem, &call)
    })
}

/// db = alpha * (the sum of dy over all axes but the channels) + beta * db. db's other lengths are 1.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionBackwardBias(
    handle: miopenHandle_t,
    alpha: *const c_void,
    dyDesc: miopenTensorDescriptor_t,
    dy: *const c_void,
    beta: *const c_void,
    dbDesc: miopenTensorDescriptor_t,
    db: *mut c_void,
) -> miopenStatus_t {
    guard("miopenConvolutionBackwardBias", || {
        let handle = arg::object("handle", handle)?;
        let (alpha, beta) = (arg::scalar::<f32>("alpha", alpha)?, arg::scalar::<f32>("beta", beta)?);
        let (dyDesc, dbDesc) = (arg::tensor("dyDesc", dyDesc)?, arg::tensor("dbDesc", dbDesc)?);
        let call = Call {
            operands: &[
                Operand::input("dy", dyDesc, arg::mem("dy", dy)).role("input"),
                Operand::output("db", dbDesc, arg::mem("db", db)).role("result").in_place_of(&["input"]),
            ],
            scalars: &[("alpha", alpha.into()), ("beta", beta.into())],
        };
        handle.run(&Problem::bias_gradient(dyDesc, dbDesc)?, &call)
    })
}
