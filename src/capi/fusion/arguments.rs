//! The arguments of a fusion plan's operations.

use std::ffi::c_void;

use super::plan::{miopenFusionOpDescriptor_t, miopenOperatorArgs_t};
use crate::capi::arg;
use crate::capi::status::{guard, miopenStatus_t};
use crate::error::{require, Result};
use crate::ops::fusion::arguments::{OperatorArgs, Values};
use crate::ops::fusion::{FusionOp, Kind, Step};
use crate::runtime::Mem;

/// A `SetOpArgs` call's common arguments, checked.
struct Setter<'a> {
    args: &'a mut OperatorArgs,
    op: &'a FusionOp,
    values: Values,
}

impl Setter<'_> {
    unsafe fn new(
        args: miopenOperatorArgs_t,
        (name, op): (&str, miopenFusionOpDescriptor_t),
        kind: Kind,
        [alpha, beta]: [*const c_void; 2],
        buffers: &[*const c_void],
    ) -> Result<Self> {
        let (args, op) = (arg::object_mut("args", args)?, arg::object(name, op)?);
        require!(op.step.kind() == kind, name, "is a {:?}, but must be a {kind:?}", op.step.kind());
        // Callers pass pointers to doubles here, and rely on their being ignored.
        arg::value("alpha", alpha);
        arg::value("beta", beta);
        let mut values = Values::default();
        for (i, name) in kind.buffer_names().iter().enumerate() {
            values.buffers[i] = arg::mem(name, buffers[i]);
        }
        Ok(Self { args, op, values })
    }

    fn with_activation(mut self, alpha: f64, beta: f64, gamma: f64) -> Self {
        self.values.activation =
            [arg::value("activAlpha", alpha), arg::value("activBeta", beta), arg::value("activGamma", gamma)];
        self
    }

    fn store(self) -> Result<()> {
        self.args.set(self.op, self.values);
        Ok(())
    }
}

/// Makes an empty set of arguments.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateOperatorArgs(args: *mut miopenOperatorArgs_t) -> miopenStatus_t {
    guard("miopenCreateOperatorArgs", || arg::create("args", args, OperatorArgs::default()))
}

/// Frees the set, and none of the buffers that it names.
#[no_mangle]
pub unsafe extern "C" fn miopenDestroyOperatorArgs(args: miopenOperatorArgs_t) -> miopenStatus_t {
    guard("miopenDestroyOperatorArgs", || arg::destroy("args", args))
}

/// Sets a convolution's weights.
#[no_mangle]
pub unsafe extern "C" fn miopenSetOpArgsConvForward(
    args: miopenOperatorArgs_t,
    convOp: miopenFusionOpDescriptor_t,
    alpha: *const c_void,
    beta: *const c_void,
    w: *const c_void,
) -> miopenStatus_t {
    guard("miopenSetOpArgsConvForward", || {
        Setter::new(args, ("convOp", convOp), Kind::ConvForward, [alpha, beta], &[w])?.store()
    })
}

/// Sets a bias's values.
#[no_mangle]
pub unsafe extern "C" fn miopenSetOpArgsBiasForward(
    args: miopenOperatorArgs_t,
    biasOp: miopenFusionOpDescriptor_t,
    alpha: *const c_void,
    beta: *const c_void,
    bias: *const c_void,
) -> miopenStatus_t {
    guard("miopenSetOpArgsBiasForward", || {
        Setter::new(args, ("biasOp", biasOp), Kind::BiasForward, [alpha, beta], &[bias])?.store()
    })
}

/// Sets an activation's parameters a, b and g.
#[no_mangle]
pub unsafe extern "C" fn miopenSetOpArgsActivForward(
    args: miopenOperatorArgs_t,
    activFwdOp: miopenFusionOpDescriptor_t,
    alpha: *const c_void,
    beta: *const c_void,
    activAlpha: f64,
    activBeta: f64,
    activGamma: f64,
) -> miopenStatus_t {
    guard("miopenSetOpArgsActivForward", || {
        Setter::new(args, ("activFwdOp", activFwdOp), Kind::ActivationForward, [alpha, beta], &[])?
            .with_activation(activAlpha, activBeta, activGamma)
            .store()
    })
}

/// Sets the forward output y, which lies like the plan's input, and the parameters. `reserved` is ignored.
#[no_mangle]
pub unsafe extern "C" fn miopenSetOpArgsActivBackward(
    args: miopenOperatorArgs_t,
    activBwdOp: miopenFusionOpDescriptor_t,
    alpha: *const c_void,
    beta: *const c_void,
    y: *const c_void,
    reserved: *const c_void,
    activAlpha: f64,
    activBeta: f64,
    activGamma: f64,
) -> miopenStatus_t {
    guard("miopenSetOpArgsActivBackward", || {
        arg::value("reserved", reserved);
        Setter::new(args, ("activBwdOp", activBwdOp), Kind::ActivationBackward, [alpha, beta], &[y])?
            .with_activation(activAlpha, activBeta, activGamma)
            .store()
    })
}

/// Sets an inference batch norm's parameters. Both estimates are required.
#[no_mangle]
pub unsafe extern "C" fn miopenSetOpArgsBatchNormInference(
    args: miopenOperatorArgs_t,
    bnOp: miopenFusionOpDescriptor_t,
    alpha: *const c_void,
    beta: *const c_void,
    bnScale: *const c_void,
    bnBias: *const c_void,
    estimatedMean: *const c_void,
    estimatedVariance: *const c_void,
    epsilon: f64,
) -> miopenStatus_t {
    guard("miopenSetOpArgsBatchNormInference", || {
        let buffers = [bnScale, bnBias, estimatedMean, estimatedVariance];
        let mut setter = Setter::new(args, ("bnOp", bnOp), Kind::BatchNormInference, [alpha, beta], &buffers)?;
        setter.values.epsilon = arg::value("epsilon", epsilon);
        setter.store()
    })
}

/// Sets a training batch norm's parameters. The saved pair may be null. The running pair is required if the operation
/// was created to update it, and is left alone otherwise.
#[no_mangle]
pub unsafe extern "C" fn miopenSetOpArgsBatchNormForward(
    args: miopenOperatorArgs_t,
    bnOp: miopenFusionOpDescriptor_t,
    alpha: *const c_void,
    beta: *const c_void,
    bnScale: *const c_void,
    bnBias: *const c_void,
    savedMean: *mut c_void,
    savedInvVariance: *mut c_void,
    runningMean: *mut c_void,
    runningVariance: *mut c_void,
    expAvgFactor: f64,
    epsilon: f64,
) -> miopenStatus_t {
    guard("miopenSetOpArgsBatchNormForward", || {
        let buffers = [bnScale, bnBias, savedMean, savedInvVariance, runningMean, runningVariance];
        let mut setter = Setter::new(args, ("bnOp", bnOp), Kind::BatchNormForward, [alpha, beta], &buffers)?;
        setter.values.average_factor = arg::value("expAvgFactor", expAvgFactor);
        setter.values.epsilon = arg::value("epsilon", epsilon);
        for (name, running) in ["runningMean", "runningVariance"].into_iter().zip(&mut setter.values.buffers[4..]) {
            match setter.op.step {
                Step::BatchNormForward { updates_running: true, .. } => {
                    require!(!running.is_null(), name, "is null, but the operation was created to update it");
                }
                _ => *running = Mem::NULL,
            }
        }
        setter.store()
    })
}

/// Sets the forward input x, which lies like the plan's input, the parameters, where their gradients go, and the saved
/// pair, which is required.
#[no_mangle]
pub unsafe extern "C" fn miopenSetOpArgsBatchNormBackward(
    args: miopenOperatorArgs_t,
    bnOp: miopenFusionOpDescriptor_t,
    alpha: *const c_void,
    beta: *const c_void,
    x: *const c_void,
    bnScale: *const c_void,
    bnBias: *const c_void,
    resultBnScaleDiff: *mut c_void,
    resultBnBiasDiff: *mut c_void,
    savedMean: *const c_void,
    savedInvVariance: *const c_void,
) -> miopenStatus_t {
    guard("miopenSetOpArgsBatchNormBackward", || {
        let buffers = [x, bnScale, bnBias, resultBnScaleDiff, resultBnBiasDiff, savedMean, savedInvVariance];
        Setter::new(args, ("bnOp", bnOp), Kind::BatchNormBackward, [alpha, beta], &buffers)?.store()
    })
}
