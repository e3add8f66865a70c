//! Batch normalisation, with an optional residual and activation in the same pass.
//!
//! Make a `Normalisation` of x and the parameter descriptor, then a `Forward` or `Backward` of it, and run that with a
//! `Call` that has the roles and scalars listed there. Scalars are `f32`, but for `activation`, which is
//! `Activation::scalar`. `activation::Mode::PassThrough` fuses nothing.

use super::activation::Mode::{PassThrough, Relu};
use super::activation::{self, ACTIVATION_H};
use super::common::reduction::{Elements, Reduction, MOMENTS_H, REDUCTION_H, REDUCTION_LOOPS_H};
use super::common::{copy, View};
use super::norm::{Coefficients, Data, COEFFICIENTS_H};
use crate::error::{require, Result};
use crate::kernel::index::INDEX_H;
use crate::kernel::TYPES_H;
use crate::runtime::{Buffer, BufferOffset, DeviceProperties, Factor, Launch, Operation, Plan, Program, Source};
use crate::tensor::{DataType, Dims, Tensor};

static FORWARD: Source = Source {
    name: "batch_norm_forward",
    parts: &[TYPES_H, INDEX_H, REDUCTION_H, ACTIVATION_H, MOMENTS_H, include_str!("forward.cl"), REDUCTION_LOOPS_H],
};

static BACKWARD: Source = Source {
    name: "batch_norm_backward",
    parts: &[
        TYPES_H,
        INDEX_H,
        REDUCTION_H,
        ACTIVATION_H,
        MOMENTS_H,
        COEFFICIENTS_H,
        include_str!("backward.cl"),
        REDUCTION_LOOPS_H,
    ],
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Mode {
    PerActivation,
    Spatial,
}

impl Mode {
    /// Bit `a` is set if the statistics run over axis `a`.
    fn reduced_axes(self) -> u32 {
        match self {
            Self::PerActivation => 1,
            Self::Spatial => !2,
        }
    }

    /// The packed float descriptor of x's scale, bias and statistics.
    pub fn parameters(self, x_name: &str, x: &Tensor) -> Result<Tensor> {
        x.require_rank(x_name, 2..=5)?;
        let length = |(axis, &length): (usize, &usize)| if self.reduced_axes() >> axis & 1 == 1 { 1 } else { length };
        Tensor::packed(x_name, DataType::Float, &x.lengths().iter().enumerate().map(length).collect::<Dims>())
    }
}

/// An input and parameters that fit it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Normalisation {
    mode: Mode,
    x: Tensor,
    parameters: Tensor,
    /// Their strides are the parameters'.
    statistics_type: DataType,
}

impl Normalisation {
    /// Each tensor comes with its name in the header.
    pub fn new(mode: Mode, (x_name, x): (&str, &Tensor), (name, parameters): (&str, &Tensor)) -> Result<Self> {
        x.require_type(x_name, DataType::FLOATS)?;
        let input =
            Self { mode, x: x.clone(), parameters: parameters.clone(), statistics_type: parameters.data_type() };
        input.check(x_name, (name, parameters)).map(|()| input)
    }

    fn check(&self, x_name: &str, (name, tensor): (&str, &Tensor)) -> Result<()> {
        tensor.require_lengths(name, self.mode.parameters(x_name, &self.x)?.lengths())?;
        let types = [DataType::Float, self.x.data_type()];
        tensor.require_type(name, &types[..if self.x.data_type() == DataType::Float { 1 } else { 2 }])?;
        let (found, needed) = (tensor.strides(), self.parameters.strides());
        let is_alike = tensor.axes().zip(needed).all(|((length, own), needed)| length <= 1 || own == *needed);
        require!(is_alike, name, "strides are {found:?}, but must be the scale's {needed:?}");
        Ok(())
    }

    /// For calls that describe the bias, the mean and the variance apart from the scale.
    pub fn with_descriptors(self, [bias, mean, variance]: [(&str, &Tensor); 3]) -> Result<Self> {
        [bias, mean, variance].into_iter().try_for_each(|tensor| self.check("xDesc", tensor))?;
        bias.1.require_type(bias.0, &[self.parameters.data_type()])?;
        variance.1.require_type(variance.0, &[mean.1.data_type()])?;
        Ok(Self { statistics_type: mean.1.data_type(), ..self })
    }

    /// The number of values behind each statistic.
    fn count(&self) -> f32 {
        (self.x.count() / self.parameters.count().max(1)) as f32
    }

    fn reduce(
        &self,
        plan: &mut Plan,
        device: &DeviceProperties,
        (program, entry): (Program, &'static str),
        (lengths, inputs, elements, fields): (&[usize], &[View], Elements, usize),
        arguments: impl Fn(Launch) -> Launch,
    ) {
        let kept = Some(&View { data_type: self.statistics_type, ..View::of("scale", &self.parameters) });
        let reduced_axes = self.mode.reduced_axes();
        let reduction = Reduction { lengths, reduced_axes, inputs, elements, kept, fields, in_double: false };
        reduction.plan(
            plan,
            device,
            program.define("PARAMETER", self.parameters.data_type().kernel_name()),
            entry,
            arguments,
        );
    }

    /// Runs `forward.cl`.
    fn normalise(&self, plan: &mut Plan, device: &DeviceProperties, statistics: Places, result: Outcome) {
        let is_given = statistics.origin != Origin::Batch;
        let (lengths, elements, activation) = match result {
            Outcome::Applied(y, mode) if is_given => (self.x.lengths(), Elements::OnlyApplied(y), mode),
            Outcome::Applied(y, mode) => (self.x.lengths(), Elements::Applied(y), mode),
            _ if is_given => (self.parameters.lengths(), Elements::Dropped, PassThrough),
            _ => (self.x.lengths(), Elements::Dropped, PassThrough),
        };
        let (coefficients, stride) = result.coefficients();
        let kernel = (activation.define(Program::new(&FORWARD)), "batch_norm_forward");
        self.reduce(plan, device, kernel, (lengths, &[View::of("x", &self.x)], elements, 4), |launch| {
            let places = statistics.pair.into_iter().chain(statistics.saved).chain([coefficients]);
            let launch = places.fold(launch.buffer("scale").buffer("bias"), Launch::location);
            let launch = launch.value(stride as u64).value(statistics.origin as u32).value(self.count());
            statistics.factor.append_to(launch).scalar("epsilon").scalar("activation").scalar("alpha").scalar("beta")
        });
    }

    /// Runs `backward.cl`. It writes dx, or with coefficients the gradient before the activation.
    fn differentiate(
        &self,
        plan: &mut Plan,
        device: &DeviceProperties,
        (inputs, saved): (&[View], Option<[BufferOffset; 2]>),
        (output, coefficients): (&View, Option<&Coefficients>),
        activation: activation::Mode,
    ) {
        let program = activation.define(Program::new(&BACKWARD)).flag("SAVED", saved.is_some());
        let elements = if coefficients.is_some() { Elements::Passed(output) } else { Elements::Applied(output) };
        let (coefficients, stride) = coefficients.map_or(Outcome::Statistics, Outcome::Coefficients).coefficients();
        let work = (self.x.lengths(), inputs, elements, if saved.is_some() { 2 } else { 6 });
        self.reduce(plan, device, (program, "batch_norm_backward"), work, |launch| {
            let launch =
                launch.buffer("scale").buffer(if activation == PassThrough { Buffer::Null } else { "bias".into() });
            let launch = saved.unwrap_or(Places::NULL).into_iter().fold(launch, Launch::location);
            let launch = launch.buffer("scale_gradient").buffer("bias_gradient").location(coefficients);
            let scalars = ["epsilon", "activation", "alpha", "beta", "parameter_alpha", "parameter_beta"];
            scalars.into_iter().fold(launch.value(stride as u64).value(self.count()), Launch::scalar)
        });
    }

    fn coefficients(&self, plan: &mut Plan) -> Coefficients {
        Coefficients::new(plan, &View::of("scale", &self.parameters).strides, self.parameters.span())
    }

    /// Writes y, the first of the views, with the second added before the activation.
    fn normalise_and_add(
        &self,
        plan: &mut Plan,
        device: &DeviceProperties,
        statistics: Places,
        [y, residual]: [View; 2],
        activation: activation::Mode,
    ) {
        let coefficients = self.coefficients(plan);
        self.normalise(plan, device, statistics, Outcome::Coefficients(&coefficients));
        let data = Data::Forward([y, View::of("x", &self.x)], Some(residual));
        coefficients.apply(plan, device, self.x.lengths(), activation, data);
    }
}

/// In the order of `forward.cl`.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Batch,
    Estimates,
    Saved,
}

/// Where `forward.cl` finds and leaves statistics.
#[derive(Clone, Copy)]
struct Places {
    origin: Origin,
    /// The given ones, or else the running ones.
    pair: [BufferOffset; 2],
    saved: [BufferOffset; 2],
    factor: Factor,
}

impl Places {
    const NULL: [BufferOffset; 2] = [BufferOffset { buffer: Buffer::Null, offset: 0 }; 2];

    fn new(origin: Origin, pair: [BufferOffset; 2]) -> Self {
        Self { origin, pair, saved: Self::NULL, factor: Factor::Constant(0.0) }
    }

    fn saved() -> [BufferOffset; 2] {
        ["saved_mean", "saved_inverse"].map(BufferOffset::from)
    }
}

#[derive(Clone, Copy)]
enum Outcome<'a> {
    Applied(&'a View, activation::Mode),
    Coefficients(&'a Coefficients),
    Statistics,
}

impl Outcome<'_> {
    /// Where they lie, and the stride from one array to the next.
    fn coefficients(self) -> (BufferOffset, usize) {
        match self {
            Self::Coefficients(it) => (it.view.location, it.stride),
            _ => (Buffer::Null.into(), 0),
        }
    }
}

/// Where a forward call gets its mean and variance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Statistics {
    /// From the roles `mean` and `variance`.
    Estimated,
    /// From the batch, and nothing is kept.
    Batch,
    /// From the batch. The pairs `mean`, `variance` (running, with the scalar `factor`) and `saved_mean`,
    /// `saved_inverse` are optional operands, and each is written if neither of its buffers is null.
    Training,
}

/// Roles: `x`, `y`, `scale`, `bias`, perhaps `residual`, and those of its `Statistics`. Scalars: `epsilon`,
/// `activation`, `alpha`, `beta`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Forward {
    input: Normalisation,
    y: Tensor,
    residual: Option<Tensor>,
    statistics: Statistics,
    activation: activation::Mode,
}

impl Forward {
    pub fn new(input: Normalisation, y: &Tensor, statistics: Statistics, activation: activation::Mode) -> Result<Self> {
        y.require_like("yDesc", &input.x)?;
        Ok(Self { input, y: y.clone(), residual: None, statistics, activation })
    }

    /// Alpha and beta are then not used.
    pub fn adding(self, residual: Option<&Tensor>) -> Result<Self> {
        residual.map_or(Ok(()), |residual| residual.require_like("residualDesc", &self.y))?;
        Ok(Self { residual: residual.cloned(), ..self })
    }
}

impl Operation for Forward {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (mut plan, y, pair) =
            (Plan::default(), View::of("y", &self.y), ["mean", "variance"].map(BufferOffset::from));
        let statistics = match self.statistics {
            Statistics::Estimated => Places::new(Origin::Estimates, pair),
            Statistics::Batch => Places::new(Origin::Batch, Places::NULL),
            Statistics::Training => {
                Places { origin: Origin::Batch, pair, saved: Places::saved(), factor: "factor".into() }
            }
        };
        match &self.residual {
            _ if self.y.is_empty() => {}
            None => self.input.normalise(&mut plan, device, statistics, Outcome::Applied(&y, self.activation)),
            Some(it) => self.input.normalise_and_add(
                &mut plan,
                device,
                statistics,
                [y, View::of("residual", it)],
                self.activation,
            ),
        }
        Ok(plan)
    }

    fn likely_next(&self, device: &DeviceProperties) -> Option<Plan> {
        let Self { input, y, residual, activation, statistics: Statistics::Training } = self.clone() else {
            return None;
        };
        let kept = Kept { has_statistics: true, y: residual.as_ref().map(|_| y.clone()) };
        let residual = residual.map(|gradient| Residual { values: None, gradient });
        Backward { input, dy: y.clone(), dx: y, kept, residual, activation }.plan(device).ok()
    }
}

/// What a backward call knows of the forward one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Kept {
    /// The roles `saved_mean` and `saved_inverse`.
    pub has_statistics: bool,
    /// The role `y`, which otherwise is computed again.
    pub y: Option<Tensor>,
}

/// The tensors `residual` and `dresidual`. The first is needed only to compute an activation's input again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Residual {
    pub values: Option<Tensor>,
    pub gradient: Tensor,
}

/// Roles: `x`, `dy`, `dx`, `scale`, `scale_gradient`, `bias_gradient`; with an activation, also `bias`; those of `Kept`
/// and `Residual`. Scalars: `epsilon`, `activation`, `alpha` and `beta` (for dx), `parameter_alpha` and
/// `parameter_beta`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Backward {
    input: Normalisation,
    dy: Tensor,
    dx: Tensor,
    kept: Kept,
    residual: Option<Residual>,
    activation: activation::Mode,
}

impl Backward {
    pub fn new(input: Normalisation, dy: &Tensor, dx: &Tensor, kept: Kept, fused: activation::Mode) -> Result<Self> {
        dy.require_like("dyDesc", &input.x)?;
        dx.require_like("dxDesc", &input.x)?;
        Ok(Self { input, dy: dy.clone(), dx: dx.clone(), kept, residual: None, activation: fused })
    }

    pub fn adding(self, residual: Residual) -> Result<Self> {
        let named = [
            ("dresidualDesc", Some(&residual.gradient)),
            ("residualDesc", residual.values.as_ref()),
            ("yDesc", self.kept.y.as_ref()),
        ];
        named.into_iter().try_for_each(|(name, it)| it.map_or(Ok(()), |it| it.require_like(name, &self.dy)))?;
        let is_idle = |modes: &[_]| self.dy.is_empty() || modes.contains(&self.activation);
        require!(
            self.kept.y.is_some() || is_idle(&[PassThrough]),
            "y",
            "is null, but the activation's gradient needs it"
        );
        require!(
            residual.values.is_some() || is_idle(&[PassThrough, Relu]),
            "residual",
            "is null, but the gradient of any activation other than ReLU needs it"
        );
        Ok(Self { residual: Some(residual), ..self })
    }

    /// Where the sums need a pass of their own, that one can also write the residual's gradient.
    fn passes_while_summing(&self, device: &DeviceProperties) -> bool {
        let (views, mut plain) =
            ([("x", &self.input.x), ("dy", &self.dy)].map(|(role, it)| View::of(role, it)), Plan::default());
        let saved = Some(Places::saved());
        self.input.differentiate(&mut plain, device, (&views, saved), (&View::of("dx", &self.dx), None), PassThrough);
        let reads_y = self.activation == Relu && self.kept.y.as_ref().is_some_and(|y| y.lies_like(&self.dy));
        reads_y && plain.programs().count() > 1
    }

    /// Writes the gradient before the activation, which is the residual's.
    fn residual_gradient(
        &self,
        plan: &mut Plan,
        device: &DeviceProperties,
        residual: &Residual,
        saved: [BufferOffset; 2],
    ) -> View {
        let (lengths, dy, to) =
            (self.dy.lengths(), View::of("dy", &self.dy), View::of("dresidual", &residual.gradient));
        let Some(y) = self.kept.y.as_ref().filter(|_| self.activation != PassThrough).map(|y| View::of("y", y)) else {
            plan.push(copy::copy(device, lengths, &to, &dy));
            return to;
        };
        let mut input = y.clone();
        if let Some(values) = residual.values.as_ref().filter(|it| self.activation != Relu && !it.is_empty()) {
            input.location = plan.scratch(self.kept.y.as_ref().map_or(0, Tensor::bytes));
            let views = [input.clone(), View::of("residual", values)];
            self.input.normalise_and_add(plan, device, Places::new(Origin::Saved, saved), views, PassThrough);
        }
        plan.push(
            activation::launch(device, self.activation, lengths, &[to.clone(), dy, input, y]).value(1f32).value(0f32),
        );
        to
    }
}

impl Operation for Backward {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (mut plan, mut input) = (Plan::default(), self.input.clone());
        let mut saved = self.kept.has_statistics.then(Places::saved);
        if saved.is_none() && self.activation != PassThrough && !self.dy.is_empty() {
            input.statistics_type = DataType::Float;
            let made = [(); 2].map(|()| plan.scratch(input.parameters.span() * size_of::<f32>()));
            input.normalise(
                &mut plan,
                device,
                Places { saved: made, ..Places::new(Origin::Batch, Places::NULL) },
                Outcome::Statistics,
            );
            saved = Some(made);
        }
        let (mut inputs, mut activation) = (vec![View::of("x", &input.x), View::of("dy", &self.dy)], self.activation);
        let dx = View::of("dx", &self.dx);
        if let Some(residual) = self.residual.as_ref().filter(|_| self.passes_while_summing(device)) {
            let (passed, coefficients) = (View::of("dresidual", &residual.gradient), input.coefficients(&mut plan));
            inputs.push(View::of("y", &self.dy));
            input.differentiate(&mut plan, device, (&inputs, saved), (&passed, Some(&coefficients)), Relu);
            let data = Data::Backward([dx, inputs.swap_remove(0)], passed);
            coefficients.apply(&mut plan, device, self.dy.lengths(), PassThrough, data);
            return Ok(plan);
        } else if let Some(residual) = &self.residual {
            let this = Self { input: input.clone(), ..self.clone() };
            inputs[1] = this.residual_gradient(&mut plan, device, residual, saved.unwrap_or(Places::NULL));
            activation = PassThrough;
        } else if self.kept.y.as_ref().is_some_and(|y| y.lies_like(&self.dy)) && activation.gradient_reads_y() {
            inputs.push(View::of("y", &self.dy));
        }
        let activation = if saved.is_some() { activation } else { PassThrough };
        input.differentiate(&mut plan, device, (&inputs, saved), (&dx, None), activation);
        Ok(plan)
    }
}
