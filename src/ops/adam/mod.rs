//! Adam and AdamW, and the gradient scaling of mixed precision.

use super::common::elementwise::{self, Vectors, ELEMENTWISE_H};
use super::common::{Argument, Repacker, View};
use crate::error::Result;
use crate::kernel::index::INDEX_H;
use crate::kernel::TYPES_H;
use crate::runtime::{DeviceProperties, Launch, Operation, Plan, Program, Source};
use crate::tensor::DataType::{self, BFloat16, Float, Half, Int32};

const SCALING_H: &str = include_str!("scaling.h");
static ADAM: Source =
    Source { name: "adam", parts: &[TYPES_H, INDEX_H, ELEMENTWISE_H, SCALING_H, include_str!("adam.cl")] };
static SCALING: Source = Source {
    name: "gradient_scaling",
    parts: &[TYPES_H, INDEX_H, ELEMENTWISE_H, SCALING_H, include_str!("scaling.cl")],
};

/// Where the weight decay goes, in the order of `adam.cl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Decay {
    IntoGradient,
    BeforeStep,
    /// With epsilon before the bias correction too, as in Hugging Face's Transformers.
    AfterStep,
}

/// A tensor before the step, and after it.
pub type Updated = [Argument; 2];

/// Its scalars are `step`, and `rates` and `options`, as `adam.cl` has them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Adam {
    pub decay: Decay,
    pub parameter: Updated,
    pub gradient: Argument,
    pub copy: Option<Argument>,
    pub mean: Updated,
    pub square: Updated,
    pub largest: Option<Updated>,
    pub steps: Option<Updated>,
    pub scale: Option<Argument>,
    pub found: Option<Argument>,
}

fn c_type(tensor: Option<&Argument>, other: &'static str) -> &'static str {
    if tensor.is_some_and(|it| it.data_type() == Float) {
        "float"
    } else {
        other
    }
}

impl Adam {
    fn states(&self) -> impl Iterator<Item = &Argument> {
        [&self.mean, &self.square].into_iter().chain(&self.largest).flatten()
    }

    pub fn checked(self) -> Result<Self> {
        let [parameter, out] = &self.parameter;
        parameter
            .needs_type(DataType::FLOATS)
            .and(out.needs_like(parameter))
            .and(self.mean[0].needs_float_or(parameter))?;
        self.gradient.needs_type(DataType::FLOATS)?;
        self.copy.iter().try_for_each(|copy| copy.needs_type(&[Half, BFloat16]))?;
        self.states().try_for_each(|state| state.needs_type(&[self.mean[0].data_type()]))?;
        self.states()
            .chain(&self.copy)
            .chain([&self.gradient])
            .try_for_each(|it| it.needs_lengths(parameter.lengths()))?;
        self.steps.iter().flatten().chain(&self.scale).try_for_each(|it| it.needs_type(&[Int32, Float]))?;
        self.steps.iter().try_for_each(|[steps, out]| out.needs_type(&[steps.data_type()]))?;
        self.steps
            .iter()
            .flatten()
            .chain(&self.scale)
            .chain(&self.found)
            .try_for_each(|it| it.needs_count(1, "the whole step"))?;
        Ok(self)
    }
}

impl Operation for Adam {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (mut repacker, out) = (Repacker::new(device), self.parameter[1].view());
        let mut places = vec![repacker.input(&self.parameter[0], &out.strides).location];
        places.push(View::location_of(&self.copy.as_ref().map(|copy| repacker.output(copy, &out.strides))));
        for state in [Some(&self.mean), Some(&self.square), self.largest.as_ref()] {
            places.push(View::location_of(&state.map(|it| repacker.input(&it[0], &out.strides))));
            places.push(View::location_of(&state.map(|it| repacker.output(&it[1], &out.strides))));
        }
        let (steps, found) = (self.steps.as_ref().map(|steps| &steps[0]), self.found.as_ref());
        let place = |tensor: Option<&Argument>| View::location_of(&tensor.map(Argument::view));
        places.extend([self.scale.as_ref(), found, steps].map(place));
        let program = Program::new(&ADAM)
            .define("DATA", out.data_type.kernel_name())
            .define("GRADIENT", self.gradient.data_type().kernel_name())
            .define("STATE", self.mean[0].data_type().kernel_name())
            .define("COPY", self.copy.as_ref().map_or(Half, |copy| copy.data_type()).kernel_name())
            .define("DECAY", self.decay as u8)
            .define("FLAG", c_type(found, "uchar"))
            .define("SCALE", c_type(self.scale.as_ref(), "int"))
            .define("STEP", c_type(steps, "int"));
        let launch = elementwise::launch_with(
            Vectors::Ragged,
            program,
            "adam",
            device,
            self.gradient.lengths(),
            &[out, self.gradient.view()],
        );
        let counting = launch.beside("adam_count", 1, 1);
        repacker
            .plan
            .push(places.into_iter().fold(launch, Launch::location).scalar("step").scalar("rates").scalar("options"));
        if let Some([steps, out]) = &self.steps {
            repacker.plan.push(counting.location(steps.role).location(out.role).location(place(found)));
        }
        Ok(repacker.finish())
    }
}

/// Sets a flag if x holds Inf or NaN.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FindNonFinite {
    x: Argument,
    found: Argument,
}

impl FindNonFinite {
    pub fn new(x: Argument, found: Argument) -> Result<Self> {
        x.needs_type(DataType::FLOATS).and(found.needs_count(1, "the flag")).map(|()| Self { x, found })
    }
}

fn scaling(device: &DeviceProperties, x: &Argument, found: &Argument) -> Launch {
    let program =
        Program::new(&SCALING).define("DATA", x.data_type().kernel_name()).define("FLAG", c_type(Some(found), "uchar"));
    elementwise::launch_with(Vectors::Ragged, program, "find_non_finite", device, x.lengths(), &[x.view()])
}

impl Operation for FindNonFinite {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        Ok(scaling(device, &self.x, &self.found).location(self.found.role).into())
    }
}

/// Its scalars are `growth`, `backoff` and `interval`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UpdateScale([Argument; 3]);

impl UpdateScale {
    pub fn new(tensors: [Argument; 3]) -> Result<Self> {
        let [scale, tracker, _] = &tensors;
        scale.needs_type(&[Float]).and(tracker.needs_type(&[Int32]))?;
        tensors.iter().try_for_each(|it| it.needs_count(1, "the whole step")).map(|()| Self(tensors))
    }
}

impl Operation for UpdateScale {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let launch = scaling(device, &self.0[0], &self.0[2]).beside("update_scale", 1, 1);
        Ok(self
            .0
            .iter()
            .fold(launch, |launch, it| launch.location(it.role))
            .scalar("growth")
            .scalar("backoff")
            .scalar("interval")
            .into())
    }
}
