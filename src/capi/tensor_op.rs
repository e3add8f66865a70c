//! Operations on whole tensors.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use half::{bf16, f16};

use super::arg::{self, c_enum};
use super::handle::miopenHandle_t;
use super::status::{guard, miopenStatus_t};
use super::tensor::miopenTensorDescriptor_t;
use crate::error::Result;
use crate::ops::tensor_op::{factor, Combination, Op, Scale, Set, Transform};
use crate::runtime::{Call, Operand, Operation};
use crate::tensor::{DataType, Tensor};

/// How `miopenOpTensor` combines two elements. NaN on either side gives NaN.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenTensorOp_t {
    miopenTensorOpAdd = 0,
    miopenTensorOpMul = 1,
    miopenTensorOpMin = 2,
    miopenTensorOpMax = 3,
}

c_enum!(miopenTensorOp_t => Op {
    miopenTensorOpAdd => Add,
    miopenTensorOpMul => Mul,
    miopenTensorOpMin => Min,
    miopenTensorOpMax => Max,
});

/// One value of this type in host memory.
unsafe fn number(name: &str, pointer: *const c_void, data_type: DataType) -> Result<f64> {
    Ok(match data_type {
        DataType::Half => arg::scalar::<f16>(name, pointer)?.into(),
        DataType::BFloat16 => arg::scalar::<bf16>(name, pointer)?.into(),
        DataType::Float => arg::scalar::<f32>(name, pointer)?.into(),
        DataType::Double => arg::scalar::<f64>(name, pointer)?,
        DataType::Int64 => arg::scalar::<i64>(name, pointer)? as f64,
        DataType::Int32 => arg::scalar::<i32>(name, pointer)?.into(),
        DataType::Int8 | DataType::Int8x4 => arg::scalar::<i8>(name, pointer)?.into(),
    })
}

/// C = op(alpha1 * A, alpha2 * B) + beta * C, with float scalars. B is repeated along its axes of length 1. C may be
/// A or B. If C is 1 x 1 x W and B is 1 x M x W, the results for B's M rows are added up.
#[no_mangle]
pub unsafe extern "C" fn miopenOpTensor(
    handle: miopenHandle_t,
    tensorOp: MaybeUninit<miopenTensorOp_t>,
    alpha1: *const c_void,
    aDesc: miopenTensorDescriptor_t,
    A: *const c_void,
    alpha2: *const c_void,
    bDesc: miopenTensorDescriptor_t,
    B: *const c_void,
    beta: *const c_void,
    cDesc: miopenTensorDescriptor_t,
    C: *mut c_void,
) -> miopenStatus_t {
    guard("miopenOpTensor", || {
        let (handle, op) = (arg::object("handle", handle)?, arg::enumeration("tensorOp", tensorOp)?);
        let (a, b, c) = (arg::tensor("aDesc", aDesc)?, arg::tensor("bDesc", bDesc)?, arg::tensor("cDesc", cDesc)?);
        let scalar = |name, pointer| factor(name, number(name, pointer, DataType::Float)?, c.data_type());
        let call = Call {
            operands: &[
                Operand::input("A", a, arg::mem("A", A)),
                Operand::input("B", b, arg::mem("B", B)),
                Operand::output("C", c, arg::mem("C", C)).in_place_of(&["A", "B"]),
            ],
            scalars: &[scalar("alpha1", alpha1)?, scalar("alpha2", alpha2)?, scalar("beta", beta)?],
        };
        handle.run(&Combination::new(op, a, b, c)?, &call)
    })
}

/// y = alpha * (y + b) + beta * y. b is repeated along its axes of length 1.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionForwardBias(
    handle: miopenHandle_t,
    alpha: *const c_void,
    bDesc: miopenTensorDescriptor_t,
    b: *const c_void,
    beta: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
) -> miopenStatus_t {
    guard("miopenConvolutionForwardBias", || {
        let handle = arg::object("handle", handle)?;
        let (bDesc, yDesc) = (arg::tensor("bDesc", bDesc)?, arg::tensor("yDesc", yDesc)?);
        let scalar = |name, pointer| factor(name, number(name, pointer, DataType::Float)?, yDesc.data_type());
        let ((_, alpha), y) = (scalar("alpha", alpha)?, arg::mem("y", y));
        let call = Call {
            operands: &[
                Operand::input("y", yDesc, y).role("A"),
                Operand::input("b", bDesc, arg::mem("b", b)).role("B"),
                Operand::output("y", yDesc, y).role("C").in_place_of(&["A", "B"]),
            ],
            scalars: &[("alpha1", alpha), ("alpha2", alpha), scalar("beta", beta)?],
        };
        handle.run(&Combination::bias(bDesc, yDesc)?, &call)
    })
}

unsafe fn update<P: Operation>(
    handle: miopenHandle_t,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    alpha: *const c_void,
    problem: impl FnOnce(&Tensor) -> Result<P>,
) -> Result<()> {
    let (handle, yDesc) = (arg::object("handle", handle)?, arg::tensor("yDesc", yDesc)?);
    let call = Call {
        operands: &[Operand::output("y", yDesc, arg::mem("y", y))],
        scalars: &[factor("alpha", number("alpha", alpha, yDesc.data_type())?, yDesc.data_type())?],
    };
    handle.run(&problem(yDesc)?, &call)
}

/// Sets every element to `*alpha`, which has the tensor's own type.
#[no_mangle]
pub unsafe extern "C" fn miopenSetTensor(
    handle: miopenHandle_t,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    alpha: *const c_void,
) -> miopenStatus_t {
    guard("miopenSetTensor", || update(handle, yDesc, y, alpha, Set::new))
}

/// Multiplies every element by `*alpha`, which has the tensor's own type: a float type, int32 or double.
#[no_mangle]
pub unsafe extern "C" fn miopenScaleTensor(
    handle: miopenHandle_t,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    alpha: *const c_void,
) -> miopenStatus_t {
    guard("miopenScaleTensor", || update(handle, yDesc, y, alpha, Scale::new))
}

/// y = alpha * x + beta * y between any two layouts, with scalars of the tensors' own type. If one tensor is int8, the
/// scalars are floats, the other may be int8x4, and the channels may be padded with zeros to a multiple of 4, or cut.
/// Between two different float types it casts, and the scalars are floats. y may be x only if their descriptors agree.
#[no_mangle]
pub unsafe extern "C" fn miopenTransformTensor(
    handle: miopenHandle_t,
    alpha: *const c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    beta: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
) -> miopenStatus_t {
    guard("miopenTransformTensor", || {
        let handle = arg::object("handle", handle)?;
        let (xDesc, yDesc) = (arg::tensor("xDesc", xDesc)?, arg::tensor("yDesc", yDesc)?);
        let scalar_type = Transform::scalar_type(xDesc, yDesc)?;
        let (alpha, beta) = (number("alpha", alpha, scalar_type)?, number("beta", beta, scalar_type)?);
        let call = Call {
            operands: &[
                Operand::input("x", xDesc, arg::mem("x", x)),
                Operand::output("y", yDesc, arg::mem("y", y)).in_place_of(&["x"]),
            ],
            scalars: &[factor("alpha", alpha, scalar_type)?, factor("beta", beta, scalar_type)?],
        };
        handle.run(&Transform::new(xDesc, yDesc, alpha == 1.0 && beta == 0.0)?, &call)
    })
}
