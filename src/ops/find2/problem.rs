//! Problems: one operator, or several that are fused, with descriptors under the header's ids.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::{require, Error, Result};
use crate::ops::activation::Activation;
use crate::ops::conv::descriptor::Convolution;
use crate::ops::{batch_norm, softmax};
use crate::tensor::Tensor;

/// The name of a value of `miopenTensorArgumentId_t`.
pub type Id = &'static str;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mha {
    pub scale: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Softmax {
    pub alpha: f32,
    pub beta: f32,
    pub algorithm: softmax::Algorithm,
    pub mode: softmax::Mode,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operator {
    Convolution(Convolution),
    Activation(Activation),
    Bias,
    BatchNorm { mode: batch_norm::Mode, updates_running: bool },
    Softmax(Softmax),
    Attention(Mha),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pass {
    Forward,
    BackwardData,
    BackwardWeights,
    Inference,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub operator: Operator,
    pub pass: Pass,
    pub tensors: BTreeMap<String, Tensor>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindProblem(pub Vec<Part>);

impl Operator {
    /// What its ids have after `miopenTensor` or `miopenScalar`.
    pub fn family(&self) -> &'static str {
        match self {
            Self::Convolution(_) => "Convolution",
            Self::Activation(_) => "Activation",
            Self::Bias => "Bias",
            Self::BatchNorm { .. } => "Batchnorm",
            Self::Softmax(_) => "Softmax",
            Self::Attention(_) => "Mha",
        }
    }

    pub fn require_pass(&self, pass: Pass) -> Result<()> {
        let third = match self {
            Self::Convolution(_) => Some(Pass::BackwardWeights),
            Self::BatchNorm { .. } => Some(Pass::Inference),
            _ => None,
        };
        let known = Vec::from_iter([Pass::Forward, Pass::BackwardData].into_iter().chain(third));
        require!(known.contains(&pass), "direction", "is {pass:?}, but {} has only {known:?}", self.family());
        Ok(())
    }
}

impl FindProblem {
    pub fn new(operator: Operator, pass: Pass) -> Result<Self> {
        operator.require_pass(pass).map(|()| Self(vec![Part { operator, pass, tensors: BTreeMap::new() }]))
    }

    /// The part to which an id belongs. `argument` holds the id.
    pub fn owner(&self, argument: &str, id: Id) -> Result<usize> {
        let families = self.0.iter().map(|part| part.operator.family());
        let other = || {
            Error::bad_parm(
                argument,
                format_args!("has {id}, but the problem has only ids of {:?}", Vec::from_iter(families.clone())),
            )
        };
        families.clone().position(|family| id["miopenTensor".len()..].starts_with(family)).ok_or_else(other)
    }

    pub fn set(&mut self, id: Id, tensor: &Tensor) -> Result<()> {
        let owner = self.owner("id", id)?;
        self.0[owner].tensors.insert(id.into(), tensor.clone());
        Ok(())
    }

    pub fn tensor(&self, id: Id) -> Option<&Tensor> {
        self.0.iter().find_map(|part| part.tensors.get(id))
    }
}
