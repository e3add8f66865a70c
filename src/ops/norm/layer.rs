//! Layer and RMS norm.

use bytemuck::{Pod, Zeroable};

use super::{Extras, Packed};
use crate::error::Result;
use crate::gemm::arch::ComputeUnit;
use crate::kernel::index::{needs_64_bits, TensorIterator, INDEX_H};
use crate::kernel::TYPES_H;
use crate::ops::common::elementwise::{cpu_vector_width, GPU_VECTOR_BYTES};
use crate::ops::common::reduction::{held_words, HELD_H};
use crate::ops::common::team::TEAM_H;
use crate::ops::common::{Argument, Repacker, View};
use crate::runtime::{Buffer, DeviceClass, DeviceProperties, Launch, Operation, Plan, Program, Source};
use crate::tensor::{packed_strides, DataType, Dims};

static SOURCE: Source =
    Source { name: "layer_norm", parts: &[TYPES_H, INDEX_H, HELD_H, TEAM_H, include_str!("layer.cl")] };

/// Vectors of each input that an item holds. Going backward it also holds the next row's, and the parameters'
/// gradients.
const HELD_FORWARD: usize = 4;
const HELD_BACKWARD: usize = 2;
/// Work-items for each compute unit of a GPU: as many as its registers hold.
const FORWARD_ITEMS_PER_UNIT: usize = 768;
const BACKWARD_ITEMS_PER_UNIT: usize = 512;
const CPU_ITEMS_PER_UNIT: usize = 4;
/// The most rows whose shares one accumulator takes.
const LONGEST_RUN: usize = 1024;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct RowShape {
    length: u64,
    team: u32,
    run: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Norm {
    out: Argument,
    x: Argument,
    /// What is added to x, or dy.
    second: Option<Argument>,
    /// The first of those that make a row.
    axis: usize,
    is_centred: bool,
    extras: Extras,
}

struct Rows {
    program: Program,
    launch: Launch,
    width: usize,
    groups: usize,
    group_size: usize,
}

impl Norm {
    fn checked(self) -> Result<Self> {
        self.x.needs_type(DataType::FLOATS)?;
        self.second.iter().chain([&self.out]).try_for_each(|tensor| tensor.needs_like(&self.x))?;
        let rows = self.x.lengths()[..self.axis].iter().product();
        self.extras.check(&self.x, (self.length(), "each element of a row"), (rows, "each row")).map(|()| self)
    }

    fn length(&self) -> usize {
        self.x.lengths()[self.axis..].iter().product()
    }

    /// The tensor's own, if its rows are contiguous.
    fn strides(&self, tensor: &Argument) -> Dims {
        let packed = packed_strides(tensor.lengths());
        let is_contiguous =
            tensor.axes().zip(&packed).skip(self.axis).all(|((length, own), wanted)| length == 1 || own == *wanted);
        if is_contiguous {
            tensor.view().strides
        } else {
            packed
        }
    }

    /// The launch has its `ROW_PARAMETERS`.
    fn begin(&self, repacker: &mut Repacker, device: &DeviceProperties, is_backward: bool) -> (Rows, Packed) {
        let (packed, length, data_type) =
            (self.extras.packed(repacker, is_backward), self.length(), self.x.data_type());
        let x = repacker.input(&self.x, &self.strides(&self.x));
        let second = self.second.as_ref().map(|it| repacker.input(it, &self.strides(it)));
        let out = repacker.output(&self.out, &self.strides(&self.out));
        let lengths = &self.x.lengths()[..self.axis];
        let [a, b, c] = [&out, &x, second.as_ref().unwrap_or(&x)].map(|view| &view.strides[..self.axis]);
        let rows = TensorIterator::in_memory_order(lengths, &[a, b, c, &packed_strides(lengths)]);

        let is_cpu = device.class == DeviceClass::Cpu;
        let widest = if is_cpu { cpu_vector_width(device) } else { GPU_VECTOR_BYTES / data_type.bytes() };
        let is_aligned =
            |width| is_cpu || rows.axes.iter().flat_map(|axis| &axis.strides[..3]).all(|it| it.is_multiple_of(width));
        let width =
            [widest, 4, 1].into_iter().find(|&width| length.is_multiple_of(width) && is_aligned(width)).unwrap_or(1);
        let (vectors, held) = (length / width, if is_backward { HELD_BACKWARD } else { HELD_FORWARD });
        let largest =
            if ComputeUnit::of(device).item_registers >= 128 { 2 * device.group_size() } else { device.group_size() };
        let team = if is_cpu {
            1
        } else {
            vectors.div_ceil(held).next_power_of_two().min(1 << largest.min(device.max_group_size).ilog2())
        };
        let held = if is_cpu || team * held < vectors { 0 } else { held };
        let group_size = team.max(device.group_size());
        let turns = rows.count().div_ceil(group_size / team);
        let groups = match (is_cpu, is_backward) {
            (true, _) => CPU_ITEMS_PER_UNIT * device.compute_units,
            (false, true) => BACKWARD_ITEMS_PER_UNIT.div_ceil(group_size) * device.compute_units,
            (false, false) => turns,
        };
        let run = turns.div_ceil(groups).min(LONGEST_RUN);

        let items_per_unit =
            if is_backward || second.is_some() { BACKWARD_ITEMS_PER_UNIT } else { FORWARD_ITEMS_PER_UNIT };
        let rank = if rows.rank() == 1 { 1 } else { rows.rank().max(4) };
        let program = (self.extras.define(Program::new(&SOURCE)))
            .define("DATA", data_type.kernel_name())
            .define("VEC", width)
            .with_occupancy(items_per_unit.div_ceil(group_size))
            .define("HELD", held)
            .define("HELD_WORDS", held_words(device, data_type, width))
            .define("GROUP_SIZE", group_size)
            .define("SHARERS", sharers(group_size))
            .define("SUMMED", "float")
            .flag("CENTRED", self.is_centred)
            .flag("BACKWARD", is_backward)
            .flag("ADDS", second.is_some() && !is_backward)
            .flag("INDEX_64", needs_64_bits(rows.reach() + length))
            .define("ITERATOR_RANK", rank);
        let (entry, groups) =
            (if is_backward { "layer_norm_backward" } else { "layer_norm_forward" }, turns.div_ceil(run));
        let launch = program.launch(entry, groups, group_size).bytes(rows.argument(rank));
        let launch = launch.value(RowShape { length: length as u64, team: team as u32, run: run as u32 });
        let places =
            [&Some(out), &Some(x), &second, &packed.parameters[0], &packed.statistics[0], &packed.statistics[1]]
                .map(View::location_of);
        (Rows { program, launch: places.into_iter().fold(launch, Launch::location), width, groups, group_size }, packed)
    }
}

fn sharers(group_size: usize) -> usize {
    group_size.div_ceil(8)
}

/// Its scalar is `epsilon`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LayerForward(Norm);

impl LayerForward {
    /// Over the axes from `axis` on, of x plus any addend.
    pub fn new(
        [x, y]: [Argument; 2],
        addend: Option<Argument>,
        axis: usize,
        is_centred: bool,
        extras: Extras,
    ) -> Result<Self> {
        Norm { out: y, x, second: addend, axis, is_centred, extras }.checked().map(Self)
    }
}

impl Operation for LayerForward {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        if self.0.x.is_empty() {
            return Ok(self.0.extras.plan_for_empty(device, false));
        }
        let mut repacker = Repacker::new(device);
        let (rows, packed) = self.0.begin(&mut repacker, device, false);
        repacker.plan.push(rows.launch.location(View::location_of(&packed.parameters[1])).scalar("epsilon"));
        Ok(repacker.finish())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LayerBackward(Norm);

impl LayerBackward {
    /// `extras` has `rstd`, and `mean` unless it is an RMS norm.
    pub fn new([x, dy, dx]: [Argument; 3], axis: usize, extras: Extras) -> Result<Self> {
        Norm { out: dx, x, second: Some(dy), axis, is_centred: extras.mean.is_some(), extras }.checked().map(Self)
    }
}

impl Operation for LayerBackward {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        if self.0.x.is_empty() {
            return Ok(self.0.extras.plan_for_empty(device, true));
        }
        let (mut repacker, length) = (Repacker::new(device), self.0.length());
        let (Rows { program, launch, width, groups, group_size }, packed) = self.0.begin(&mut repacker, device, true);
        let plan = &mut repacker.plan;
        if packed.gradients.iter().all(Option::is_none) {
            plan.push(launch.location(Buffer::Null));
            return Ok(repacker.finish());
        }
        let shares = plan.scratch(2 * groups * length * size_of::<f32>());
        plan.push(launch.location(shares));
        let across = group_size / sharers(group_size) * width;
        let launch = program.launch("layer_norm_add_shares", (2 * length).div_ceil(across), group_size);
        let launch = launch.location(shares).value(groups as u64).value(length as u64);
        plan.push(packed.gradients.iter().map(View::location_of).fold(launch, Launch::location));
        Ok(repacker.finish())
    }
}
