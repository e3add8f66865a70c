//! Group norm: sums for each channel of each image, their groups' coefficients, and a pass that applies those.

use bytemuck::{Pod, Zeroable};

use super::coefficients::{Coefficients, Data, COEFFICIENTS_H};
use super::{Extras, Packed};
use crate::error::{require, Result};
use crate::kernel::activation::{Mode, ACTIVATION_H};
use crate::kernel::index::{needs_64_bits, Divisor, INDEX_H};
use crate::kernel::TYPES_H;
use crate::ops::common::reduction::{Elements, Reduction, MOMENTS_H, REDUCTION_H, REDUCTION_LOOPS_H};
use crate::ops::common::team::{self, TEAM_H};
use crate::ops::common::{Argument, Repacker, View};
use crate::runtime::{DeviceProperties, Launch, Operation, Plan, Program, Source};
use crate::tensor::{DataType, Dims, MAX_RANK};

const GROUP_H: &str = include_str!("group.h");
/// Of the sums of all a group's channels, which one team merges.
const MOST_PARTS: usize = 2048;

static SUMS: Source = Source {
    name: "group_norm_sums",
    parts: &[
        TYPES_H,
        INDEX_H,
        REDUCTION_H,
        ACTIVATION_H,
        MOMENTS_H,
        COEFFICIENTS_H,
        GROUP_H,
        include_str!("group_sums.cl"),
        REDUCTION_LOOPS_H,
    ],
};
static COEFFICIENTS: Source = Source {
    name: "group_norm_coefficients",
    parts: &[TYPES_H, INDEX_H, TEAM_H, COEFFICIENTS_H, GROUP_H, include_str!("group_coefficients.cl")],
};

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct GroupShape {
    channels: Divisor,
    group_channels: Divisor,
    batch: u64,
    groups: u64,
    stride: u64,
    count: f32,
    parts: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Norm {
    x: Argument,
    groups: usize,
    activation: Mode,
    extras: Extras,
}

impl Norm {
    fn new(x: Argument, groups: u64, activation: Mode, extras: Extras) -> Result<Self> {
        x.needs_type(DataType::FLOATS)?;
        x.require_rank(x.name, 2..=MAX_RANK)?;
        let (batch, channels) = (x.lengths()[0], x.lengths()[1]);
        let divides = groups > 0 && (channels as u64).is_multiple_of(groups);
        require!(divides, "num_groups", "is {groups}, but must divide {}'s {channels} channels", x.name);
        extras.check(
            &x,
            (channels, "each channel"),
            (batch.saturating_mul(groups as usize), "each group of each image"),
        )?;
        Ok(Self { x, groups: groups as usize, activation, extras })
    }

    /// Appends the sums, and gives the launch of `entry` that turns them into coefficients.
    fn begin(
        &self,
        plan: &mut Plan,
        device: &DeviceProperties,
        entry: &'static str,
        dy: Option<View>,
        packed: &Packed,
    ) -> (Coefficients, Launch) {
        let (lengths, is_backward) = (self.x.lengths(), dy.is_some());
        let (batch, channels, positions) = (lengths[0], lengths[1], lengths[2..].iter().product::<usize>());
        let strides: Dims = [channels, 1].into_iter().chain([0; MAX_RANK]).take(lengths.len()).collect();
        let coefficients = Coefficients::new(plan, &strides, batch * channels);
        let shape = GroupShape {
            channels: Divisor::new(channels),
            group_channels: Divisor::new(channels / self.groups),
            batch: batch as u64,
            groups: (batch * self.groups) as u64,
            stride: coefficients.stride as u64,
            count: (channels / self.groups * positions) as f32,
            parts: 1,
        };
        let arguments = |launch: Launch, parts: usize| {
            let places = packed.parameters.iter().chain(&packed.statistics).map(View::location_of);
            places.fold(
                launch.value(GroupShape { parts: parts as u32, ..shape }).location(coefficients.view.location),
                Launch::location,
            )
        };
        let reduction = Reduction {
            lengths,
            reduced_axes: !3,
            inputs: &Vec::from_iter([self.x.view()].into_iter().chain(dy)),
            elements: Elements::Dropped,
            kept: Some(&coefficients.view),
            fields: if is_backward { 2 } else { 4 },
            in_double: false,
        };
        let sums = match is_backward {
            true => self.extras.define(self.activation.define(Program::new(&SUMS))),
            false => Extras::default().define(Mode::PassThrough.define(Program::new(&SUMS))),
        };
        let (kernel, group_channels) =
            ((sums.flag("BACKWARD", is_backward), "group_norm_sums"), channels / self.groups);
        let with_arguments = |launch| arguments(launch, 1).scalar("activation");
        let parts = reduction.plan_unmerged(plan, device, kernel, with_arguments, MOST_PARTS / group_channels);
        let (sums, parts) = parts.map_or((coefficients.sums(), 1), |it| (it.location, it.count));
        let program = self
            .extras
            .define(Program::new(&COEFFICIENTS))
            .define("SUMMED", "float")
            .flag("INDEX_64", needs_64_bits(4 * parts * (batch + 1) * channels));
        let teams = batch * self.groups + if is_backward { channels } else { 0 };
        let terms = parts * group_channels.max(if is_backward { batch / 4 } else { 0 });
        let launch = arguments(team::launch(program, entry, device, teams, 2 * terms), parts).location(sums);
        (coefficients, launch)
    }
}

/// Its scalars are `epsilon` and `activation`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GroupForward {
    norm: Norm,
    y: Argument,
}

impl GroupForward {
    pub fn new([x, y]: [Argument; 2], groups: u64, activation: Mode, extras: Extras) -> Result<Self> {
        let norm = Norm::new(x, groups, activation, extras)?;
        y.needs_like(&norm.x).map(|()| Self { norm, y })
    }
}

impl Operation for GroupForward {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (Norm { x, activation, extras, .. }, mut repacker) = (&self.norm, Repacker::new(device));
        if x.is_empty() {
            return Ok(extras.plan_for_empty(device, false));
        }
        let (packed, plan) = (extras.packed(&mut repacker, false), &mut repacker.plan);
        let (coefficients, launch) = self.norm.begin(plan, device, "group_norm_forward", None, &packed);
        plan.push(launch.scalar("epsilon"));
        coefficients.apply(plan, device, x.lengths(), *activation, Data::Forward([self.y.view(), x.view()], None));
        Ok(repacker.finish())
    }
}

/// Its scalar is `activation`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GroupBackward {
    norm: Norm,
    dy: Argument,
    dx: Argument,
}

impl GroupBackward {
    /// `extras` has both statistics.
    pub fn new([x, dy, dx]: [Argument; 3], groups: u64, activation: Mode, extras: Extras) -> Result<Self> {
        let norm = Norm::new(x, groups, activation, extras)?;
        dy.needs_like(&norm.x).and(dx.needs_like(&norm.x)).map(|()| Self { norm, dy, dx })
    }
}

impl Operation for GroupBackward {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (Norm { x, activation, extras, .. }, mut repacker) = (&self.norm, Repacker::new(device));
        if x.is_empty() {
            return Ok(extras.plan_for_empty(device, true));
        }
        let (packed, plan) = (extras.packed(&mut repacker, true), &mut repacker.plan);
        let (coefficients, launch) =
            self.norm.begin(plan, device, "group_norm_backward", Some(self.dy.view()), &packed);
        plan.push(packed.gradients.iter().map(View::location_of).fold(launch, Launch::location));
        coefficients.apply(
            plan,
            device,
            x.lengths(),
            *activation,
            Data::Backward([self.dx.view(), x.view()], self.dy.view()),
        );
        Ok(repacker.finish())
    }
}
