//! The algorithm enums. Each value is only a hint.

use std::ffi::c_int;

use crate::capi::arg::CEnum;
use crate::ops::conv::choice::SolverHint;
use crate::ops::conv::solvers::Algorithm;

/// The family to which a solver belongs.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenConvAlgorithm_t {
    miopenConvolutionAlgoGEMM = 0,
    miopenConvolutionAlgoDirect = 1,
    miopenConvolutionAlgoFFT = 2,
    miopenConvolutionAlgoWinograd = 3,
    miopenConvolutionAlgoImplicitGEMM = 5,
    miopenConvolutionAlgoStaticCompiledGEMM = 6,
}

/// A hint for the forward pass.
/// Any value gives the right result; one that Find has reported for the problem selects that algorithm.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenConvFwdAlgorithm_t {
    miopenConvolutionFwdAlgoGEMM = 0,
    miopenConvolutionFwdAlgoDirect = 1,
    miopenConvolutionFwdAlgoFFT = 2,
    miopenConvolutionFwdAlgoWinograd = 3,
    miopenConvolutionFwdAlgoImplicitGEMM = 5,
    miopenConvolutionFwdAlgoStaticCompiledGEMM = 6,
}

/// A hint for the gradient of the data, like `miopenConvFwdAlgorithm_t`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenConvBwdDataAlgorithm_t {
    miopenConvolutionBwdDataAlgoGEMM = 0,
    miopenConvolutionBwdDataAlgoDirect = 1,
    miopenConvolutionBwdDataAlgoFFT = 2,
    miopenConvolutionBwdDataAlgoWinograd = 3,
    miopenTransposeBwdDataAlgoGEMM = 4,
    miopenConvolutionBwdDataAlgoImplicitGEMM = 5,
}

/// A hint for the gradient of the weights, like `miopenConvFwdAlgorithm_t`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenConvBwdWeightsAlgorithm_t {
    miopenConvolutionBwdWeightsAlgoGEMM = 0,
    miopenConvolutionBwdWeightsAlgoDirect = 1,
    miopenConvolutionBwdWeightsAlgoWinograd = 3,
    miopenConvolutionBwdWeightsAlgoImplicitGEMM = 5,
}

impl From<Algorithm> for miopenConvAlgorithm_t {
    fn from(algorithm: Algorithm) -> Self {
        match algorithm {
            Algorithm::Direct => Self::miopenConvolutionAlgoDirect,
            Algorithm::Winograd => Self::miopenConvolutionAlgoWinograd,
            Algorithm::ImplicitGemm => Self::miopenConvolutionAlgoImplicitGEMM,
        }
    }
}

/// The algorithms that we have bear the same numbers in all four enums.
fn hint(raw: c_int) -> SolverHint {
    let ours = [Algorithm::Direct, Algorithm::Winograd, Algorithm::ImplicitGemm];
    ours.into_iter()
        .find(|&algorithm| miopenConvAlgorithm_t::from(algorithm) as c_int == raw)
        .map_or(SolverHint::Best, SolverHint::Algorithm)
}

macro_rules! hint_enum {
    ($c:ident, $values:pat) => {
        impl CEnum for $c {
            type Meaning = SolverHint;
            const NAME: &'static str = stringify!($c);
            fn decode(raw: c_int) -> Option<SolverHint> {
                matches!(raw, $values).then(|| hint(raw))
            }
        }
    };
}

hint_enum!(miopenConvFwdAlgorithm_t, 0..=3 | 5 | 6);
hint_enum!(miopenConvBwdDataAlgorithm_t, 0..=5);
hint_enum!(miopenConvBwdWeightsAlgorithm_t, 0 | 1 | 3 | 5);
