//! Problems.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use super::descriptors::{miopenMhaDescriptor_t, miopenSoftmaxDescriptor_t};
use crate::capi::activation::miopenActivationDescriptor_t;
use crate::capi::arg::{self, c_enum, CEnum};
use crate::capi::batch_norm::miopenBatchNormMode_t;
use crate::capi::conv::descriptor::miopenConvolutionDescriptor_t;
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenTensorDescriptor_t;
use crate::error::{require, Result};
use crate::ops::find2::problem::{FindProblem, Id, Operator, Pass};

/// An operator, a direction and tensor descriptors; or several of those, fused.
pub type miopenProblem_t = *mut FindProblem;

/// Only a convolution has BackwardWeights, and only a batch norm has Inference.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenProblemDirection_t {
    miopenProblemDirectionForward = 0,
    miopenProblemDirectionBackward = 1,
    miopenProblemDirectionBackwardWeights = 2,
    miopenProblemDirectionInference = 4,
}

c_enum!(miopenProblemDirection_t => Pass {
    miopenProblemDirectionForward => Forward,
    miopenProblemDirectionBackward => BackwardData,
    miopenProblemDirectionBackwardWeights => BackwardWeights,
    miopenProblemDirectionInference => Inference,
});

/// A convolution's tensors go by their parts in the forward pass, whatever the direction and the mode. From
/// miopenTensorArgumentIsScalar on, a buffer is a value in host memory: a miopenMhaMask_t, or else a double.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr, strum::IntoStaticStr)]
#[allow(clippy::enum_clike_unportable_variant)] // MIOpen sets the top bit.
pub enum miopenTensorArgumentId_t {
    miopenTensorArgumentIdInvalid = 0,
    miopenTensorConvolutionX = 1,
    miopenTensorConvolutionW = 2,
    miopenTensorConvolutionY = 3,
    miopenTensorMhaK = 4,
    miopenTensorMhaQ = 5,
    miopenTensorMhaV = 6,
    miopenTensorMhaDescaleK = 7,
    miopenTensorMhaDescaleQ = 8,
    miopenTensorMhaDescaleV = 9,
    miopenTensorMhaDescaleS = 10,
    miopenTensorMhaScaleS = 11,
    miopenTensorMhaScaleO = 12,
    miopenTensorMhaDropoutProbability = 13,
    miopenTensorMhaDropoutSeed = 14,
    miopenTensorMhaDropoutOffset = 15,
    miopenTensorMhaO = 16,
    miopenTensorMhaAmaxO = 17,
    miopenTensorMhaAmaxS = 18,
    miopenTensorMhaM = 19,
    miopenTensorMhaZInv = 20,
    miopenTensorMhaDO = 21,
    miopenTensorMhaDescaleO = 22,
    miopenTensorMhaDescaleDO = 23,
    miopenTensorMhaDescaleDS = 24,
    miopenTensorMhaScaleDS = 25,
    miopenTensorMhaScaleDQ = 26,
    miopenTensorMhaScaleDK = 27,
    miopenTensorMhaScaleDV = 28,
    miopenTensorMhaDQ = 29,
    miopenTensorMhaDK = 30,
    miopenTensorMhaDV = 31,
    miopenTensorMhaAmaxDQ = 32,
    miopenTensorMhaAmaxDK = 33,
    miopenTensorMhaAmaxDV = 34,
    miopenTensorMhaAmaxDS = 35,
    miopenTensorMhaBias = 36,
    miopenTensorActivationX = 37,
    miopenTensorActivationY = 38,
    miopenTensorActivationDX = 39,
    miopenTensorActivationDY = 40,
    miopenTensorBiasX = 41,
    miopenTensorBiasY = 42,
    miopenTensorBias = 43,
    miopenTensorSoftmaxX = 44,
    miopenTensorSoftmaxY = 45,
    miopenTensorSoftmaxDX = 46,
    miopenTensorSoftmaxDY = 47,
    miopenTensorBatchnormX = 48,
    miopenTensorBatchnormY = 49,
    miopenTensorBatchnormRunningMean = 50,
    miopenTensorBatchnormRunningVariance = 51,
    miopenTensorBatchnormSavedMean = 52,
    miopenTensorBatchnormSavedVariance = 53,
    miopenTensorBatchnormScale = 54,
    miopenTensorBatchnormScaleDiff = 55,
    miopenTensorBatchnormEstimatedMean = 56,
    miopenTensorBatchnormEstimatedVariance = 57,
    miopenTensorBatchnormBias = 58,
    miopenTensorBatchnormBiasDiff = 59,
    miopenTensorBatchnormDX = 60,
    miopenTensorBatchnormDY = 61,
    miopenTensorArgumentIsScalar = 2147483648,
    miopenTensorMhaMask = 2147483649,
    miopenScalarBatchnormExpAvgFactor = 2147483650,
    miopenScalarBatchnormEpsilon = 2147483651,
}

impl CEnum for miopenTensorArgumentId_t {
    type Meaning = Id;
    const NAME: &'static str = "miopenTensorArgumentId_t that names an argument";
    fn decode(raw: c_int) -> Option<Id> {
        Self::from_repr(raw as u32 as usize).filter(|_| raw << 1 != 0).map(Id::from)
    }
}

unsafe fn create(
    problem: *mut miopenProblem_t,
    operator: Operator,
    direction: MaybeUninit<miopenProblemDirection_t>,
) -> Result<()> {
    arg::create("problem", problem, FindProblem::new(operator, arg::enumeration("direction", direction)?)?)
}

/// Makes a problem from a copy of the convolution descriptor.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateConvProblem(
    problem: *mut miopenProblem_t,
    operatorDesc: miopenConvolutionDescriptor_t,
    direction: MaybeUninit<miopenProblemDirection_t>,
) -> miopenStatus_t {
    guard("miopenCreateConvProblem", || {
        create(problem, Operator::Convolution(arg::object("operatorDesc", operatorDesc)?.clone()), direction)
    })
}

/// Makes a problem from a copy of the activation descriptor. It has X and Y, and going backward also DY and DX.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateActivationProblem(
    problem: *mut miopenProblem_t,
    operatorDesc: miopenActivationDescriptor_t,
    direction: MaybeUninit<miopenProblemDirection_t>,
) -> miopenStatus_t {
    guard("miopenCreateActivationProblem", || {
        create(problem, Operator::Activation(*arg::object("operatorDesc", operatorDesc)?), direction)
    })
}

/// Makes the problem BiasY = BiasX + Bias. Going backward, BiasY holds a gradient, and Bias gets its sums.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateBiasProblem(
    problem: *mut miopenProblem_t,
    direction: MaybeUninit<miopenProblemDirection_t>,
) -> miopenStatus_t {
    guard("miopenCreateBiasProblem", || create(problem, Operator::Bias, direction))
}

/// Makes a batch norm problem. It needs descriptors for X and Scale, and any other is by default like one of those.
///
/// @param runningMeanVariance Whether training updates RunningMean and RunningVariance
#[no_mangle]
pub unsafe extern "C" fn miopenCreateBatchnormProblem(
    problem: *mut miopenProblem_t,
    mode: MaybeUninit<miopenBatchNormMode_t>,
    runningMeanVariance: bool,
    direction: MaybeUninit<miopenProblemDirection_t>,
) -> miopenStatus_t {
    guard("miopenCreateBatchnormProblem", || {
        let (mode, updates_running) =
            (arg::enumeration("mode", mode)?, arg::value("runningMeanVariance", runningMeanVariance));
        create(problem, Operator::BatchNorm { mode, updates_running }, direction)
    })
}

/// Makes a problem from a copy of the softmax descriptor. It has X and Y, or going backward Y, DY and DX.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateSoftmaxProblem(
    problem: *mut miopenProblem_t,
    operatorDesc: miopenSoftmaxDescriptor_t,
    direction: MaybeUninit<miopenProblemDirection_t>,
) -> miopenStatus_t {
    guard("miopenCreateSoftmaxProblem", || {
        create(problem, Operator::Softmax(*arg::object("operatorDesc", operatorDesc)?), direction)
    })
}

/// Makes an attention problem, on Q, K, V and O as `miopenExtAttentionForward` takes them. Going backward, it also
/// needs M, ZInv, DO, DQ, DK and DV. All other tensors are optional.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateMhaProblem(
    problem: *mut miopenProblem_t,
    operatorDesc: miopenMhaDescriptor_t,
    direction: MaybeUninit<miopenProblemDirection_t>,
) -> miopenStatus_t {
    guard("miopenCreateMhaProblem", || {
        create(problem, Operator::Attention(*arg::object("operatorDesc", operatorDesc)?), direction)
    })
}

/// Appends a copy of problem2 to problem1, so that it takes problem1's output as its input. A run then needs no
/// buffers for the tensors between them. `miopenFindSolutions` refuses a chain that cannot be fused.
#[no_mangle]
pub unsafe extern "C" fn miopenFuseProblems(problem1: miopenProblem_t, problem2: miopenProblem_t) -> miopenStatus_t {
    guard("miopenFuseProblems", || {
        let second = arg::object("problem2", problem2)?.clone();
        let first = arg::object_mut("problem1", problem1)?;
        let count = first.0.len() + second.0.len();
        require!(count <= 16, "problem2", "would make a chain of {count} operators, but at most 16 are allowed");
        first.0.extend(second.0);
        Ok(())
    })
}

/// Frees a problem. Its solutions live on.
#[no_mangle]
pub unsafe extern "C" fn miopenDestroyProblem(problem: miopenProblem_t) -> miopenStatus_t {
    guard("miopenDestroyProblem", || arg::destroy("problem", problem))
}

/// Copies a descriptor into the problem, in place of any earlier one with this id.
#[no_mangle]
pub unsafe extern "C" fn miopenSetProblemTensorDescriptor(
    problem: miopenProblem_t,
    id: MaybeUninit<miopenTensorArgumentId_t>,
    descriptor: miopenTensorDescriptor_t,
) -> miopenStatus_t {
    guard("miopenSetProblemTensorDescriptor", || {
        let problem = arg::object_mut("problem", problem)?;
        problem.set(arg::enumeration("id", id)?, arg::any_tensor("descriptor", descriptor)?)
    })
}
