//! Looks up a run's descriptors, buffers and scalars by their ids.

use std::collections::BTreeMap;

use super::problem::{FindProblem, Id};
use crate::error::{Error, Result};
use crate::ops::common::seeded::seeded;
use crate::ops::common::Argument;
use crate::ops::conv::request::Workspace;
use crate::runtime::{Call, Engine, Mem, Operand, Operation, Scalar};
use crate::tensor::Tensor;

/// The arguments of `miopenRunSolution`.
#[derive(Debug, Default)]
pub struct Supplied<'a> {
    pub tensors: BTreeMap<Id, (Option<&'a Tensor>, Mem)>,
    pub scalars: BTreeMap<Id, f64>,
}

impl<'a> Supplied<'a> {
    pub fn buffer(&self, id: Id) -> Result<Mem> {
        self.tensors.get(id).map(|it| it.1).ok_or_else(|| lacks(id))
    }

    pub fn descriptor(&self, problem: &'a FindProblem, id: Id) -> Result<&'a Tensor> {
        let found = self.tensors.get(id).and_then(|it| it.0).or_else(|| problem.tensor(id));
        found.ok_or_else(|| Error::bad_parm("problem", format_args!("has no descriptor for {id}, but needs one")))
    }
}

fn lacks(id: Id) -> Error {
    Error::bad_parm("tensors", format_args!("lacks {id}, which the solution needs"))
}

pub struct Run<'a> {
    pub engine: &'a mut Engine,
    pub problem: &'a FindProblem,
    pub workspace: Workspace,
    supplied: &'a Supplied<'a>,
    /// In Find: the buffers so far, to which temporaries are added.
    trial: Option<BTreeMap<Id, Mem>>,
    pub operands: Vec<Operand<'a>>,
}

impl<'a> Run<'a> {
    pub fn new(
        engine: &'a mut Engine,
        problem: &'a FindProblem,
        supplied: &'a Supplied<'a>,
        workspace: Workspace,
    ) -> Self {
        Self { engine, problem, workspace, supplied, trial: None, operands: Vec::new() }
    }

    pub fn trial(
        engine: &'a mut Engine,
        problem: &'a FindProblem,
        supplied: &'a Supplied<'a>,
        lent: &BTreeMap<Id, Mem>,
    ) -> Self {
        // A trial must not move the caller's running statistics.
        let lent =
            lent.iter().filter(|(id, mem)| !id.contains("Running") && !mem.is_null()).map(|(&id, &mem)| (id, mem));
        Self {
            trial: Some(lent.collect()),
            ..Self::new(engine, problem, supplied, Workspace::new("workspace", Mem::NULL, 0))
        }
    }

    pub fn any_descriptor(&self, id: Id) -> Result<&'a Tensor> {
        self.supplied.descriptor(self.problem, id)
    }

    pub fn descriptor(&self, id: Id) -> Result<&'a Tensor> {
        self.any_descriptor(id).and_then(|tensor| tensor.require_plain_layout(id).map(|()| tensor))
    }

    /// Whether an optional tensor takes part.
    pub fn has(&self, id: Id) -> bool {
        if self.trial.is_some() {
            self.problem.tensor(id).is_some()
        } else {
            self.supplied.buffer(id).is_ok_and(|mem| !mem.is_null())
        }
    }

    pub fn buffer(&mut self, id: Id, tensor: &Tensor) -> Result<Mem> {
        let Some(buffers) = &mut self.trial else { return self.supplied.buffer(id) };
        if !buffers.contains_key(id) {
            buffers.insert(id, seeded(self.engine, tensor, buffers.len())?);
        }
        Ok(buffers[id])
    }

    /// `typical` serves a trial.
    pub fn scalar(&self, id: Id, typical: f64) -> Result<f64> {
        self.supplied.scalars.get(id).copied().or(self.trial.as_ref().map(|_| typical)).ok_or_else(|| lacks(id))
    }

    pub fn add(
        &mut self,
        id: Id,
        tensor: &'a Tensor,
        kind: impl FnOnce(Operand<'a>) -> Operand<'a>,
    ) -> Result<Argument> {
        let operand = kind(Operand::input(id, tensor, self.buffer(id, tensor)?));
        self.operands.push(operand);
        Ok(Argument { name: id, role: operand.role, tensor: tensor.clone() })
    }

    pub fn input(&mut self, id: Id, role: &'static str) -> Result<Argument> {
        self.add(id, self.descriptor(id)?, |it| it.role(role))
    }

    /// It may be the inputs with these roles.
    pub fn output(&mut self, id: Id, role: &'static str, inputs: &'static [&'static str]) -> Result<Argument> {
        self.add(id, self.descriptor(id)?, |it| it.role(role).written(true).in_place_of(inputs))
    }

    pub fn finish(&mut self, operation: &impl Operation, scalars: &[(&'static str, Scalar)]) -> Result<()> {
        self.engine.run(operation, &Call { operands: &std::mem::take(&mut self.operands), scalars })
    }
}
