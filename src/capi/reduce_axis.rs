//! The reductions over one axis. A result lacks that axis, or has 1 there. A negative dim counts from the end.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use super::arg::{self, CEnum};
use super::handle::miopenHandle_t;
use super::operands::{given, needs_no_workspace, unused_workspace, Given, Operands};
use super::status::{guard, miopenStatus_t};
use super::tensor::miopenTensorDescriptor_t;
use crate::error::{require, Result};
use crate::ops::reduce::{AlongAxis, Selection};

/// As in MIOpen, each does the opposite of what its name suggests.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenReduceCalculationNanPropagation_t {
    /// A NaN makes the result NaN.
    MIOPEN_REDUCE_CALCULATION_NOT_PROPAGATE_NAN = 0,
    /// A NaN counts as 0 in a sum, and as 1 in a product.
    MIOPEN_REDUCE_CALCULATION_PROPAGATE_NAN = 1,
}

/// What `miopenReduceCalculationForward` computes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenReduceCalculationOp_t {
    MIOPEN_REDUCE_CALCULATION_PROD = 1,
    MIOPEN_REDUCE_CALCULATION_SUM = 2,
}

/// The ARG forms write only the indices.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenReduceExtremeOp_t {
    MIOPEN_REDUCE_EXTREME_ARGMIN = 1,
    MIOPEN_REDUCE_EXTREME_ARGMAX = 2,
    MIOPEN_REDUCE_EXTREME_MIN = 3,
    MIOPEN_REDUCE_EXTREME_MAX = 4,
}

impl CEnum for miopenReduceCalculationNanPropagation_t {
    /// Whether NaN is skipped.
    type Meaning = bool;
    const NAME: &'static str = "miopenReduceCalculationNanPropagation_t";
    fn decode(raw: c_int) -> Option<bool> {
        (0..=1).contains(&raw).then_some(raw == 1)
    }
}

impl CEnum for miopenReduceCalculationOp_t {
    /// Whether it is the sum.
    type Meaning = bool;
    const NAME: &'static str = "miopenReduceCalculationOp_t";
    fn decode(raw: c_int) -> Option<bool> {
        (1..=2).contains(&raw).then_some(raw == 2)
    }
}

impl CEnum for miopenReduceExtremeOp_t {
    /// With whether the values are written.
    type Meaning = (Selection, bool);
    const NAME: &'static str = "miopenReduceExtremeOp_t";
    fn decode(raw: c_int) -> Option<Self::Meaning> {
        (1..=4).contains(&raw).then_some((if raw % 2 == 1 { Selection::Min } else { Selection::Max }, raw > 2))
    }
}

unsafe fn calculation(
    operands: &mut Operands,
    [x, y]: [Given; 2],
    dim: i32,
    op: MaybeUninit<miopenReduceCalculationOp_t>,
    skips_nan: bool,
) -> Result<AlongAxis> {
    let selection = if arg::enumeration("reduceCalculationOp", op)? {
        Selection::Sum { skips_nan }
    } else {
        Selection::Product { skips_nan }
    };
    AlongAxis::new(operands.input(x)?, arg::value("dim", dim), selection, Some(operands.output(y)?), None)
}

/// Checks the descriptors, and gives 0: the call needs no workspace.
#[no_mangle]
pub unsafe extern "C" fn miopenGetReduceCalculationWorkspaceSize(
    handle: miopenHandle_t,
    xDesc: miopenTensorDescriptor_t,
    dim: i32,
    reduceCalculationOp: MaybeUninit<miopenReduceCalculationOp_t>,
    reduceDesc: miopenTensorDescriptor_t,
    sizeInBytes: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetReduceCalculationWorkspaceSize", || {
        calculation(&mut Operands::default(), [given!(xDesc), given!(reduceDesc)], dim, reduceCalculationOp, false)?;
        needs_no_workspace(handle, sizeInBytes)
    })
}

/// The sum or the product along axis dim. y lacks that axis, or has 1 there.
#[no_mangle]
pub unsafe extern "C" fn miopenReduceCalculationForward(
    handle: miopenHandle_t,
    nanPropagation: MaybeUninit<miopenReduceCalculationNanPropagation_t>,
    workspace: *mut c_void,
    workspaceSizeInBytes: usize,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    dim: i32,
    reduceCalculationOp: MaybeUninit<miopenReduceCalculationOp_t>,
    reduceDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
) -> miopenStatus_t {
    guard("miopenReduceCalculationForward", || {
        unused_workspace(workspace, workspaceSizeInBytes);
        let (operands, skips_nan) = (&mut Operands::default(), arg::enumeration("nanPropagation", nanPropagation)?);
        let reduction =
            calculation(operands, [given!(xDesc, x), given!(reduceDesc, y)], dim, reduceCalculationOp, skips_nan)?;
        operands.run(arg::object("handle", handle)?, &reduction, &[])
    })
}

/// The least or greatest value along axis dim, and its first index, as int32. NaN wins. With MIN and MAX, indice may
/// be null.
#[no_mangle]
pub unsafe extern "C" fn miopenReduceExtremeForward(
    handle: miopenHandle_t,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    dim: i32,
    reduceExtremeOp: MaybeUninit<miopenReduceExtremeOp_t>,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    indiceDesc: miopenTensorDescriptor_t,
    indice: *mut c_void,
) -> miopenStatus_t {
    guard("miopenReduceExtremeForward", || {
        let (mut operands, (selection, has_values)) =
            (Operands::default(), arg::enumeration("reduceExtremeOp", reduceExtremeOp)?);
        let (x, values) = (operands.input(given!(xDesc, x))?, operands.output_if(has_values, given!(yDesc, y))?);
        let indices = operands.output_if(!has_values || !indice.is_null(), given!(indiceDesc, indice))?;
        operands.run(
            arg::object("handle", handle)?,
            &AlongAxis::new(x, arg::value("dim", dim), selection, values, indices)?,
            &[],
        )
    })
}

/// The k-th smallest value along axis dim, from k = 1, and its index. NaN counts as the greatest.
///
/// @param indices Device memory, with 64 bits for each index whatever the descriptor's type
/// @param keepDim Whether the results have 1 in place of the axis, and not none
#[no_mangle]
pub unsafe extern "C" fn miopenKthvalueForward(
    handle: miopenHandle_t,
    inputDesc: miopenTensorDescriptor_t,
    input: *const c_void,
    outputDesc: miopenTensorDescriptor_t,
    output: *mut c_void,
    indicesDesc: miopenTensorDescriptor_t,
    indices: *mut usize,
    k: usize,
    dim: i32,
    keepDim: bool,
) -> miopenStatus_t {
    guard("miopenKthvalueForward", || {
        let mut operands = Operands::default();
        let (x, values) = (operands.input(given!(inputDesc, input))?, operands.output(given!(outputDesc, output))?);
        let (indices, rank) = (operands.indices(given!(indicesDesc, indices), true)?, values.rank());
        let needed = if arg::value("keepDim", keepDim) { x.rank() } else { (x.rank() - 1).max(1) };
        require!(rank == needed, "outputDesc", "has {rank} axes, but must have {needed}, since keepDim is {keepDim}");
        let selection =
            AlongAxis::new(x, arg::value("dim", dim), Selection::Kth(arg::value("k", k)), Some(values), Some(indices))?;
        operands.run(arg::object("handle", handle)?, &selection, &[])
    })
}
