//! Turns a plan whose operations are in order into the one operation that does its work.

use arrayvec::ArrayVec;

use super::arguments::OperatorArgs;
use super::{FusionPlan, Kind, Step};
use crate::error::Result;
use crate::ops::activation::Activation;
use crate::ops::batch_norm::{Backward, Forward, Kept, Mode, Normalisation, Statistics};
use crate::ops::conv::choice::SolverHint;
use crate::ops::conv::descriptor::{logical_lengths, Convolution};
use crate::ops::conv::fused::{Fused, Input};
use crate::ops::conv::problem::Direction;
use crate::ops::conv::request::{Names, Request, Workspace};
use crate::runtime::Mem;
use crate::runtime::{Call, Engine, Operand, Operation};
use crate::tensor::{DataType, Layout, Tensor};

const NAMES: Names = Names { descriptors: ["inputDesc", "wDesc", "outputDesc"], buffers: ["input", "w", "output"] };
const PARAMETERS: &str = "bnScaleBiasMeanVarDesc";

/// How far to take the plan. Each goal checks the descriptors first.
enum Goal<'a> {
    Check,
    Build(&'a mut Engine),
    /// With the input and output buffers.
    Run(&'a mut Engine, [Mem; 2], Workspace),
}

impl Goal<'_> {
    fn buffers(&self) -> [Mem; 2] {
        match self {
            Self::Run(_, buffers, _) => *buffers,
            _ => [Mem::NULL; 2],
        }
    }

    fn reach(self, operation: &impl Operation, call: &Call) -> Result<()> {
        match self {
            Self::Check => Ok(()),
            Self::Build(engine) => engine.ready(operation).map(drop),
            Self::Run(engine, ..) => engine.run(operation, call),
        }
    }
}

impl FusionPlan {
    pub(super) fn check_descriptors(&self) -> Result<()> {
        self.pursue(Goal::Check, &self.likely_output()?, &OperatorArgs::default())
    }

    pub(super) fn build(&self, engine: &mut Engine) -> Result<()> {
        self.pursue(Goal::Build(engine), &self.likely_output()?, &OperatorArgs::default())
    }

    /// The output may have any strides.
    pub fn execute(
        &self,
        engine: &mut Engine,
        [input, output]: [&Tensor; 2],
        buffers: [Mem; 2],
        args: &OperatorArgs,
        workspace: Workspace,
    ) -> Result<()> {
        self.check_run(input, args)?;
        self.pursue(Goal::Run(engine, buffers, workspace), output, args)
    }

    /// The output that `compile` builds for: packed, with its channels where the input has them.
    fn likely_output(&self) -> Result<Tensor> {
        let x = &self.input;
        let lengths = match &self.ops[0].step {
            Step::ConvForward { conv, w } => conv.output_lengths(["inputDesc", "wDesc"], x, w)?,
            _ => logical_lengths(x).iter().copied().collect(),
        };
        let data_type = if DataType::FLOATS.contains(&x.data_type()) { x.data_type() } else { DataType::Float };
        let layout = match (x.strides(), x.vector_layout()) {
            ([_, 1, _, width], None) if *width > 1 => Layout::Nhwc,
            ([_, 1, _, _, width], None) if *width > 1 => Layout::Ndhwc,
            _ => Layout::Nchw,
        };
        Tensor::with_layout("inputDesc", data_type, layout, &lengths)
    }

    fn pursue(&self, goal: Goal, output: &Tensor, args: &OperatorArgs) -> Result<()> {
        match &self.ops[0].step {
            Step::ConvForward { conv, w } => self.convolve(goal, conv, w, output, args),
            Step::BatchNormInference { mode, parameters } => self.normalise(goal, *mode, parameters, output, args),
            Step::BatchNormForward { mode, .. } | Step::BatchNormBackward { mode } => {
                self.normalise(goal, *mode, &mode.parameters("inputDesc", &self.input)?, output, args)
            }
            other => unreachable!("{other:?} starts no plan"),
        }
    }

    /// Pass-through if the plan does not end in one.
    fn activation(&self, args: &OperatorArgs) -> Activation {
        let last = self.ops.len() - 1;
        match self.ops[last].step {
            Step::ActivationForward { mode } | Step::ActivationBackward { mode } => args.at(last).activation(mode),
            _ => Activation::default(),
        }
    }

    fn convolve(&self, goal: Goal, conv: &Convolution, w: &Tensor, y: &Tensor, args: &OperatorArgs) -> Result<()> {
        let mut fused = Fused::new(Request::new(conv, Direction::Forward, [&self.input, w, y], NAMES)?, 1.0);
        for op in self.ops() {
            let (values, names) = (args.at(op.position), op.step.kind().buffer_names());
            let input = |i: usize, tensor| Input { name: names[i], tensor, mem: values.buffers[i] };
            match &op.step {
                Step::BiasForward { bias } => fused.add_bias("bDesc", input(0, bias))?,
                Step::BatchNormInference { mode, parameters } => {
                    let plain_y = Tensor::packed("outputDesc", y.data_type(), &logical_lengths(y))?;
                    Normalisation::new(*mode, ("outputDesc", &plain_y), (PARAMETERS, parameters))?;
                    fused.add_norm([0, 1, 2, 3].map(|i| input(i, parameters)), values.epsilon as f32);
                }
                _ => {}
            }
        }
        fused.add_activation(self.activation(args));
        match goal {
            Goal::Check => Ok(()),
            Goal::Build(engine) => fused.build(engine),
            Goal::Run(engine, [x, y], workspace) => {
                fused.run(engine, SolverHint::Best, [x, args.at(0).buffers[0], y], workspace)
            }
        }
    }

    fn normalise(
        &self,
        goal: Goal,
        mode: Mode,
        parameters: &Tensor,
        output: &Tensor,
        args: &OperatorArgs,
    ) -> Result<()> {
        let (input, kind, values) = (&self.input, self.ops[0].step.kind(), args.at(0));
        input.require_plain_layout("inputDesc")?;
        output.require_plain_layout("outputDesc")?;
        let normalisation = Normalisation::new(mode, ("inputDesc", input), (PARAMETERS, parameters))?;
        output.require_like("outputDesc", input)?;

        let (activation, [from, to]) = (self.activation(args), goal.buffers());
        let (from, to) = (Operand::input("input", input, from), Operand::output("output", output, to));
        let read = |i: usize| Operand::input(kind.buffer_names()[i], parameters, values.buffers[i]);
        let written = |i: usize| Operand::output(kind.buffer_names()[i], parameters, values.buffers[i]);
        let scalars = &[
            ("epsilon", (values.epsilon as f32).into()),
            ("factor", (values.average_factor as f32).into()),
            ("activation", activation.scalar(input.data_type())),
            ("alpha", 1f32.into()),
            ("beta", 0f32.into()),
            ("parameter_alpha", 1f32.into()),
            ("parameter_beta", 0f32.into()),
        ];
        if kind == Kind::BatchNormBackward {
            let operands = &[
                from.role("dy"),
                to.role("dx").in_place_of(&["dy", "x", "y"]),
                Operand::input("x", input, values.buffers[0]),
                Operand::input("y", input, args.at(1).buffers[0]),
                read(1).role("scale"),
                read(2).role("bias"),
                written(3).role("scale_gradient"),
                written(4).role("bias_gradient"),
                read(5).role("saved_mean"),
                read(6).role("saved_inverse"),
            ];
            let backward = Backward::new(
                normalisation,
                input,
                output,
                Kept { has_statistics: true, y: Some(input.clone()) },
                activation.mode,
            )?;
            return goal.reach(&backward, &Call { operands, scalars });
        }
        let mut operands: ArrayVec<Operand, 8> =
            [from.role("x"), to.role("y").in_place_of(&["x"]), read(0).role("scale"), read(1).role("bias")]
                .into_iter()
                .collect();
        let statistics = if kind == Kind::BatchNormInference {
            operands.extend([read(2).role("mean"), read(3).role("variance")]);
            Statistics::Estimated
        } else {
            let roles = ["saved_mean", "saved_inverse", "mean", "variance"];
            operands.extend((2..).zip(roles).map(|(i, role)| written(i).role(role).optional()));
            Statistics::Training
        };
        let forward = Forward::new(normalisation, output, statistics, activation.mode)?;
        goal.reach(&forward, &Call { operands: &operands, scalars })
    }
}
