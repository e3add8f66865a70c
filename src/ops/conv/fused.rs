//! A forward convolution with more work in its epilogue: `y = activation(norm(alpha * conv + beta * z + bias))`.

use arrayvec::ArrayVec;

use super::choice::{Choice, SolverHint, WorkspaceLimit};
use super::descriptor::logical_lengths;
use super::problem::{Beta, Direction};
use super::request::{Request, Workspace};
use crate::error::{require, Result};
use crate::gemm::epilogue::{Epilogue, Norm};
use crate::ops::activation::Activation;
use crate::ops::common::{copy, View};
use crate::runtime::{Call, DeviceProperties, Engine, Operand, Operation, Plan};
use crate::runtime::{Mem, Reuse};
use crate::tensor::{DataType, Tensor};

/// A tensor that the epilogue reads.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    /// The buffer's name in the header.
    pub name: &'static str,
    pub tensor: &'a Tensor,
    pub mem: Mem,
}

/// The `add` methods check descriptors, and `run` checks the buffers.
#[derive(Debug)]
pub struct Fused<'a> {
    request: Request<'a>,
    /// Each with its role.
    inputs: ArrayVec<(&'static str, Input<'a>), 6>,
    activation: Activation,
    alpha: f32,
    beta: f32,
    epsilon: f32,
}

impl<'a> Fused<'a> {
    pub fn new(request: Request<'a>, alpha: f32) -> Self {
        Self { request, inputs: ArrayVec::new(), activation: Activation::default(), alpha, beta: 0.0, epsilon: 0.0 }
    }

    pub fn y(&self) -> &'a Tensor {
        self.request.tensors[2]
    }

    fn epilogue(&mut self) -> &mut Epilogue {
        &mut self.request.problem.epilogue
    }

    pub fn add_z(&mut self, descriptor: &str, z: Input<'a>, factor: f32) -> Result<()> {
        let y = self.y();
        z.tensor.require_like(descriptor, y)?;
        require!(z.tensor.vector_layout() == y.vector_layout(), descriptor, "it and y must agree on a vector layout");
        self.inputs.push(("z", z));
        (self.epilogue().adds_z, self.beta) = (true, factor);
        Ok(())
    }

    pub fn add_bias(&mut self, descriptor: &str, bias: Input<'a>) -> Result<()> {
        let (y, lengths) = (self.y(), bias.tensor.lengths());
        let types = [DataType::Float, y.data_type()];
        bias.tensor.require_type(descriptor, &types[..if y.data_type() == DataType::Float { 1 } else { 2 }])?;
        let channels = logical_lengths(y)[1];
        require!(
            lengths.len() >= 2
                && lengths.iter().enumerate().all(|(axis, &n)| n == if axis == 1 { channels } else { 1 }),
            descriptor,
            "lengths are {lengths:?}, but must be {channels} for the channels and 1 for the other axes"
        );
        self.inputs.push(("bias", bias));
        self.epilogue().bias = Some(bias.tensor.data_type());
        Ok(())
    }

    /// Scale, shift, mean and variance share a descriptor, which the caller has checked against y.
    pub fn add_norm(&mut self, inputs: [Input<'a>; 4], epsilon: f32) {
        let parameters = inputs[0].tensor;
        let per_position = parameters.lengths()[2..].iter().any(|&length| length != 1);
        self.inputs.extend(["scale", "shift", "mean", "variance"].into_iter().zip(inputs));
        self.epilogue().norm = Some(Norm { data_type: parameters.data_type(), per_position });
        self.epsilon = epsilon;
    }

    pub fn add_activation(&mut self, activation: Activation) {
        (self.epilogue().activation, self.activation) = (activation.mode, activation);
    }

    /// With no workspace from the caller, the handle's scratch memory serves.
    fn choice(&self, engine: &Engine, hint: SolverHint, workspace: Workspace) -> Choice {
        let workspace_limit = if workspace.bytes == 0 {
            WorkspaceLimit::Scratch(usize::MAX)
        } else {
            WorkspaceLimit::of(workspace, engine)
        };
        let mut choice = Choice::new(&self.request, hint, workspace_limit);
        choice.problem.beta = if choice.problem.direction == Direction::Forward { Beta::Zero } else { Beta::Any };
        choice
    }

    /// Builds what `run` will need, given no solver hint and no workspace.
    pub fn build(&self, engine: &mut Engine) -> Result<()> {
        self.choice(engine, SolverHint::Best, Workspace::NONE).ready(engine).map(drop)
    }

    /// The buffers are x, w and y.
    pub fn run(&self, engine: &mut Engine, hint: SolverHint, buffers: [Mem; 3], workspace: Workspace) -> Result<()> {
        let scalars = [
            ("alpha", self.alpha.into()),
            ("beta", self.beta.into()),
            ("epsilon", self.epsilon.into()),
            ("activation", self.activation.scalar(self.y().data_type())),
        ];
        let mut operands: ArrayVec<Operand, 10> = self.request.operands(buffers, workspace).into_iter().collect();
        let copies_z = self.inputs.iter().any(|(role, input)| *role == "z" && !input.tensor.lies_like(self.y()));
        operands[2] = if copies_z { operands[2].written_after(&["z"]) } else { operands[2].in_place_of(&["z"]) };
        let first_input = operands.len();
        operands.extend(self.inputs.iter().map(|(role, i)| Operand::input(i.name, i.tensor, i.mem).role(role)));
        engine.check(&Call { operands: &operands, scalars: &scalars })?;
        let ready = self.choice(engine, hint, workspace).ready(engine)?;
        engine.with_temporaries(|engine| {
            let mut repacking_milliseconds = 0.0;
            for (operand, &(role, input)) in operands[first_input..].iter_mut().zip(&self.inputs) {
                let Some(repack) = self.repack(role, input)? else { continue };
                let mem = engine.temporary(repack.to.bytes(), Reuse::Likely)?;
                let copied = [operand.role("from"), Operand::bytes("to", repack.to.bytes(), mem)];
                engine.run(&repack, &Call { operands: &copied, scalars: &[] })?;
                repacking_milliseconds += engine.kernel_milliseconds;
                *operand = copied[1].role(role);
            }
            engine.execute(&ready, &Call { operands: &operands, scalars: &scalars })?;
            if engine.profiling {
                engine.kernel_milliseconds += repacking_milliseconds;
            }
            Ok(())
        })
    }

    /// The epilogue reads z at y's strides and its parameters packed. The rare input that is not so gets a copy.
    fn repack(&self, role: &str, Input { name, tensor, .. }: Input) -> Result<Option<Repack>> {
        let to = match role {
            _ if tensor.is_empty() => return Ok(None),
            "z" if tensor.lies_like(self.y()) => return Ok(None),
            "z" => self.y().clone(),
            _ if tensor.is_packed() => return Ok(None),
            _ => Tensor::packed(name, tensor.data_type(), tensor.lengths())?,
        };
        Ok(Some(Repack { from: tensor.clone(), to }))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Repack {
    from: Tensor,
    to: Tensor,
}

impl Operation for Repack {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        Ok(copy::copy(device, self.to.lengths(), &View::of("to", &self.to), &View::of("from", &self.from)).into())
    }
}
