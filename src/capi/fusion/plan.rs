//! Making, compiling and running a fusion plan.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use crate::capi::activation::miopenActivationMode_t;
use crate::capi::arg::{self, CEnum};
use crate::capi::batch_norm::miopenBatchNormMode_t;
use crate::capi::conv::algorithms::miopenConvFwdAlgorithm_t;
use crate::capi::conv::descriptor::miopenConvolutionDescriptor_t;
use crate::capi::handle::miopenHandle_t;
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenTensorDescriptor_t;
use crate::error::{Error, Result};
use crate::ops::conv::request::Workspace;
use crate::ops::fusion::arguments::OperatorArgs;
use crate::ops::fusion::{FusionOp, FusionPlan, Step};

/// A chain of operations, each fed by the one before, that runs with no pass over memory between them.
pub type miopenFusionPlanDescriptor_t = *mut FusionPlan;
/// One operation. Its plan owns it.
pub type miopenFusionOpDescriptor_t = *mut FusionOp;
/// The buffers and scalars of a plan's operations. They may be set before or after compiling, and set again.
/// The alpha and beta of the `miopenSetOpArgs` calls are never read.
pub type miopenOperatorArgs_t = *mut OperatorArgs;

/// Only a vertical plan compiles.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenFusionDirection_t {
    miopenVerticalFusion = 0,
    miopenHorizontalFusion = 1,
}

impl CEnum for miopenFusionDirection_t {
    /// True if vertical.
    type Meaning = bool;
    const NAME: &'static str = "miopenFusionDirection_t";
    fn decode(raw: c_int) -> Option<bool> {
        (0..=1).contains(&raw).then_some(raw == Self::miopenVerticalFusion as c_int)
    }
}

/// No call writes through the result.
fn lend(op: &FusionOp) -> miopenFusionOpDescriptor_t {
    std::ptr::from_ref(op).cast_mut()
}

unsafe fn append(
    plan: miopenFusionPlanDescriptor_t,
    name: &str,
    op: *mut miopenFusionOpDescriptor_t,
    step: Step,
) -> Result<()> {
    let plan = arg::object_mut("fusePlanDesc", plan)?;
    arg::out(name, op)?.set(lend(plan.push(step)?));
    plan.report_disorder_early()
}

/// Makes an empty plan for an input like `inputDesc`. A plan copies every descriptor that it is given.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateFusionPlan(
    fusePlanDesc: *mut miopenFusionPlanDescriptor_t,
    fuseDirection: MaybeUninit<miopenFusionDirection_t>,
    inputDesc: miopenTensorDescriptor_t,
) -> miopenStatus_t {
    guard("miopenCreateFusionPlan", || {
        let is_vertical = arg::enumeration("fuseDirection", fuseDirection)?;
        arg::create(
            "fusePlanDesc",
            fusePlanDesc,
            FusionPlan::new(arg::any_tensor("inputDesc", inputDesc)?, is_vertical),
        )
    })
}

/// Frees a plan and its operations.
#[no_mangle]
pub unsafe extern "C" fn miopenDestroyFusionPlan(fusePlanDesc: miopenFusionPlanDescriptor_t) -> miopenStatus_t {
    guard("miopenDestroyFusionPlan", || arg::destroy("fusePlanDesc", fusePlanDesc))
}

/// Builds the plan's kernels. These sequences compile, and any other gives `miopenStatusUnsupportedOp`:
/// - ConvForward, then any of BiasForward, BatchNormInference and ActivationForward, in that order
/// - BatchNormInference or BatchNormForward, then ActivationForward
/// - BatchNormBackward, then ActivationBackward
#[no_mangle]
pub unsafe extern "C" fn miopenCompileFusionPlan(
    handle: miopenHandle_t,
    fusePlanDesc: miopenFusionPlanDescriptor_t,
) -> miopenStatus_t {
    guard("miopenCompileFusionPlan", || {
        let (handle, plan) = (arg::object("handle", handle)?, arg::object_mut("fusePlanDesc", fusePlanDesc)?);
        handle.with(|engine| plan.compile(engine))
    })
}

/// Gives the operation at a position, counted from 0 in the order of creation.
#[no_mangle]
pub unsafe extern "C" fn miopenFusionPlanGetOp(
    fusePlanDesc: miopenFusionPlanDescriptor_t,
    op_idx: c_int,
    op: *mut miopenFusionOpDescriptor_t,
) -> miopenStatus_t {
    guard("miopenFusionPlanGetOp", || {
        let plan = arg::object("fusePlanDesc", fusePlanDesc)?;
        let (position, count) = (arg::at_least("op_idx", op_idx, 0)?, plan.ops().len());
        let missing =
            || Error::bad_parm("op_idx", format_args!("is {position}, but the plan has {count} operation(s)"));
        arg::out("op", op)?.set(lend(plan.ops().nth(position).ok_or_else(missing)?));
        Ok(())
    })
}

/// Gives 0: a plan takes what it needs from the handle's allocator.
#[no_mangle]
pub unsafe extern "C" fn miopenFusionPlanGetWorkSpaceSize(
    handle: miopenHandle_t,
    fusePlanDesc: miopenFusionPlanDescriptor_t,
    workSpaceSize: *mut usize,
    algo: MaybeUninit<miopenConvFwdAlgorithm_t>,
) -> miopenStatus_t {
    guard("miopenFusionPlanGetWorkSpaceSize", || {
        arg::object("handle", handle)?;
        arg::object("fusePlanDesc", fusePlanDesc)?;
        arg::enumeration("algo", algo)?;
        arg::out("workSpaceSize", workSpaceSize)?.set(0);
        Ok(())
    })
}

/// Gives Direct and Winograd, or as many of them as requested.
#[no_mangle]
pub unsafe extern "C" fn miopenFusionPlanConvolutionGetAlgo(
    fusePlanDesc: miopenFusionPlanDescriptor_t,
    requestAlgoCount: c_int,
    returnedAlgoCount: *mut c_int,
    returnedAlgos: *mut miopenConvFwdAlgorithm_t,
) -> miopenStatus_t {
    guard("miopenFusionPlanConvolutionGetAlgo", || {
        arg::object("fusePlanDesc", fusePlanDesc)?;
        use miopenConvFwdAlgorithm_t::*;
        let known = [miopenConvolutionFwdAlgoDirect, miopenConvolutionFwdAlgoWinograd];
        let given = arg::at_least("requestAlgoCount", requestAlgoCount, 0)?.min(known.len());
        let (count, algorithms) =
            (arg::out("returnedAlgoCount", returnedAlgoCount)?, arg::out("returnedAlgos", returnedAlgos)?);
        count.set(given as c_int);
        algorithms.set_all(known.into_iter().take(given));
        Ok(())
    })
}

/// Accepts any algorithm. A plan always runs the best solver for its convolution.
#[no_mangle]
pub unsafe extern "C" fn miopenFusionPlanConvolutionSetAlgo(
    fusePlanDesc: miopenFusionPlanDescriptor_t,
    algo: MaybeUninit<miopenConvFwdAlgorithm_t>,
) -> miopenStatus_t {
    guard("miopenFusionPlanConvolutionSetAlgo", || {
        arg::object("fusePlanDesc", fusePlanDesc)?;
        arg::enumeration("algo", algo).map(drop)
    })
}

/// Appends a convolution, which may be grouped, transposed or 3-D.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateOpConvForward(
    fusePlanDesc: miopenFusionPlanDescriptor_t,
    convOp: *mut miopenFusionOpDescriptor_t,
    convDesc: miopenConvolutionDescriptor_t,
    wDesc: miopenTensorDescriptor_t,
) -> miopenStatus_t {
    guard("miopenCreateOpConvForward", || {
        let (conv, w) = (arg::object("convDesc", convDesc)?.clone(), arg::any_tensor("wDesc", wDesc)?.clone());
        append(fusePlanDesc, "convOp", convOp, Step::ConvForward { conv, w })
    })
}

/// Appends a bias of one value for each channel, in the data's type or in float.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateOpBiasForward(
    fusePlanDesc: miopenFusionPlanDescriptor_t,
    biasOp: *mut miopenFusionOpDescriptor_t,
    bDesc: miopenTensorDescriptor_t,
) -> miopenStatus_t {
    guard("miopenCreateOpBiasForward", || {
        let bias = arg::tensor("bDesc", bDesc)?.clone();
        append(fusePlanDesc, "biasOp", biasOp, Step::BiasForward { bias })
    })
}

/// Appends an activation.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateOpActivationForward(
    fusePlanDesc: miopenFusionPlanDescriptor_t,
    activFwdOp: *mut miopenFusionOpDescriptor_t,
    mode: MaybeUninit<miopenActivationMode_t>,
) -> miopenStatus_t {
    guard("miopenCreateOpActivationForward", || {
        let mode = arg::enumeration("mode", mode)?;
        append(fusePlanDesc, "activFwdOp", activFwdOp, Step::ActivationForward { mode })
    })
}

/// Appends an activation's gradient. It is applied first, though it is created after the batch norm's.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateOpActivationBackward(
    fusePlanDesc: miopenFusionPlanDescriptor_t,
    activBwdOp: *mut miopenFusionOpDescriptor_t,
    mode: MaybeUninit<miopenActivationMode_t>,
) -> miopenStatus_t {
    guard("miopenCreateOpActivationBackward", || {
        let mode = arg::enumeration("mode", mode)?;
        append(fusePlanDesc, "activBwdOp", activBwdOp, Step::ActivationBackward { mode })
    })
}

/// Appends a batch norm with estimated statistics.
///
/// @param bnScaleBiasMeanVarDesc Describes the scale, the bias, the mean and the variance alike
#[no_mangle]
pub unsafe extern "C" fn miopenCreateOpBatchNormInference(
    fusePlanDesc: miopenFusionPlanDescriptor_t,
    bnOp: *mut miopenFusionOpDescriptor_t,
    bn_mode: MaybeUninit<miopenBatchNormMode_t>,
    bnScaleBiasMeanVarDesc: miopenTensorDescriptor_t,
) -> miopenStatus_t {
    guard("miopenCreateOpBatchNormInference", || {
        let mode = arg::enumeration("bn_mode", bn_mode)?;
        let parameters = arg::tensor("bnScaleBiasMeanVarDesc", bnScaleBiasMeanVarDesc)?.clone();
        append(fusePlanDesc, "bnOp", bnOp, Step::BatchNormInference { mode, parameters })
    })
}

/// Appends a training batch norm with packed float parameters, which updates the running statistics if asked to.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateOpBatchNormForward(
    fusePlanDesc: miopenFusionPlanDescriptor_t,
    bnFwdOp: *mut miopenFusionOpDescriptor_t,
    bn_mode: MaybeUninit<miopenBatchNormMode_t>,
    runningMeanVariance: bool,
) -> miopenStatus_t {
    guard("miopenCreateOpBatchNormForward", || {
        let mode = arg::enumeration("bn_mode", bn_mode)?;
        let updates_running = arg::value("runningMeanVariance", runningMeanVariance);
        append(fusePlanDesc, "bnFwdOp", bnFwdOp, Step::BatchNormForward { mode, updates_running })
    })
}

/// Appends a batch norm's gradient. The plan's input is then dy, and its output dx.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateOpBatchNormBackward(
    fusePlanDesc: miopenFusionPlanDescriptor_t,
    bnBwdOp: *mut miopenFusionOpDescriptor_t,
    bn_mode: MaybeUninit<miopenBatchNormMode_t>,
) -> miopenStatus_t {
    guard("miopenCreateOpBatchNormBackward", || {
        let mode = arg::enumeration("bn_mode", bn_mode)?;
        append(fusePlanDesc, "bnBwdOp", bnBwdOp, Step::BatchNormBackward { mode })
    })
}

/// Runs a compiled plan. `inputDesc` must be the plan's own; the output may have any strides. It may be the
/// input, unless the plan has a convolution.
#[no_mangle]
pub unsafe extern "C" fn miopenExecuteFusionPlan(
    handle: miopenHandle_t,
    fusePlanDesc: miopenFusionPlanDescriptor_t,
    inputDesc: miopenTensorDescriptor_t,
    input: *const c_void,
    outputDesc: miopenTensorDescriptor_t,
    output: *mut c_void,
    args: miopenOperatorArgs_t,
) -> miopenStatus_t {
    guard("miopenExecuteFusionPlan", || {
        execute(handle, fusePlanDesc, [inputDesc, outputDesc], [input, output], args, Workspace::NONE)
    })
}

/// `miopenExecuteFusionPlan` with a workspace for its convolution. Without one, it takes memory from the allocator.
#[no_mangle]
pub unsafe extern "C" fn miopenExecuteFusionPlan_v2(
    handle: miopenHandle_t,
    fusePlanDesc: miopenFusionPlanDescriptor_t,
    inputDesc: miopenTensorDescriptor_t,
    input: *const c_void,
    outputDesc: miopenTensorDescriptor_t,
    output: *mut c_void,
    args: miopenOperatorArgs_t,
    workspace: *mut c_void,
    workspaceSize: usize,
) -> miopenStatus_t {
    guard("miopenExecuteFusionPlan_v2", || {
        let workspace =
            Workspace::new("workspace", arg::mem("workspace", workspace), arg::value("workspaceSize", workspaceSize));
        execute(handle, fusePlanDesc, [inputDesc, outputDesc], [input, output], args, workspace)
    })
}

unsafe fn execute(
    handle: miopenHandle_t,
    fusePlanDesc: miopenFusionPlanDescriptor_t,
    [inputDesc, outputDesc]: [miopenTensorDescriptor_t; 2],
    [input, output]: [*const c_void; 2],
    args: miopenOperatorArgs_t,
    workspace: Workspace,
) -> Result<()> {
    let (handle, plan) = (arg::object("handle", handle)?, arg::object("fusePlanDesc", fusePlanDesc)?);
    let tensors = [arg::any_tensor("inputDesc", inputDesc)?, arg::any_tensor("outputDesc", outputDesc)?];
    let (buffers, args) = ([arg::mem("input", input), arg::mem("output", output)], arg::object("args", args)?);
    handle.with(|engine| plan.execute(engine, tensors, buffers, args, workspace))
}
