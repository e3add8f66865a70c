//! The tiles of `matrix_units.cl`.

use super::pass::{Attention, Kind, Pass, Tile, SHARED, SOFTMAX_H};
use super::probe;
use crate::gemm::arch::{ComputeUnit, Loads, Mma, Tma, DESCRIPTOR_BYTES, WARPGROUP_SIZE};
use crate::gemm::mainloop::PIPELINE_H;
use crate::runtime::{Buffer, BufferOffset, DeviceProperties, Plan, Program, Source};

static SOURCE: Source = Source {
    name: "attention_mma",
    parts: &[
        PIPELINE_H,
        include_str!("matrix_units.h"),
        SOFTMAX_H,
        include_str!("loads.h"),
        include_str!("matrix_units.cl"),
    ],
};

/// The columns of all outputs whose accumulators a work-item can hold.
const WIDEST_SLICE: usize = 256;
/// What a work-item needs beside accumulators and operands.
const SPARE_REGISTERS: usize = 30;
/// What it needs besides, where fragments are loaded and transposed by plain instructions: once, or twice.
const FRAGMENT_REGISTERS: [usize; 2] = [64, 88];
/// Alignment, mbarriers, and what the driver keeps.
const OVERHEAD_BYTES: usize = 3 << 10;
const LINE_BYTES: usize = 128;
const MOST_STAGES: usize = 4;

/// Consumer warpgroups, columns, whether the second GEMMs are deferred, and the relative speed.
type Shape = (usize, usize, bool, f64);
const WITH_TMA: &[Shape] = &[
    (3, 128, true, 1.1),
    (2, 128, true, 1.0),
    (2, 112, true, 0.98),
    (3, 64, true, 0.95),
    (2, 128, false, 0.9),
    (2, 112, false, 0.89),
    (2, 64, true, 0.85),
    (2, 64, false, 0.8),
    (2, 32, true, 0.6),
    (2, 32, false, 0.55),
];
const WITHOUT_TMA: &[Shape] =
    &[(2, 64, true, 1.0), (2, 64, false, 0.95), (1, 64, false, 0.8), (2, 32, false, 0.7), (1, 32, false, 0.6)];

fn mma(attention: &Attention, device: &DeviceProperties) -> Option<&'static Mma> {
    let data_type = attention.q.data_type();
    Mma::of(device, data_type).filter(|_| data_type.bytes() == 2)
}

/// The elements that the loads take at a time.
pub fn alignment(attention: &Attention, device: &DeviceProperties) -> usize {
    if mma(attention, device).is_some() {
        8
    } else {
        1
    }
}

pub struct Tiling {
    tile: Tile,
    /// Of each operand.
    panels: [usize; 2],
    stages: usize,
    defers: bool,
    /// A consumer's and a producer's, with TMA.
    registers: Option<[usize; 2]>,
    occupancy: usize,
    time: f64,
}

impl Tiling {
    pub fn of(pass: &Pass, device: &DeviceProperties) -> Option<Self> {
        let has_copies = mma(pass.attention, device)?.loads == Loads::Asynchronous;
        let uses_tma = Tma::of(device).is_some_and(|tma| tma.has_producer_warps);
        let shapes = if uses_tma { WITH_TMA } else { WITHOUT_TMA };
        shapes
            .iter()
            .filter(|(.., defers, _)| has_copies || !defers)
            .filter_map(|&shape| Self::new(pass, device, shape, uses_tma))
            .min_by(|a, b| a.time.total_cmp(&b.time))
    }

    fn new(
        pass: &Pass,
        device: &DeviceProperties,
        (consumers, columns, defers, speed): Shape,
        uses_tma: bool,
    ) -> Option<Self> {
        let cut = |slices: usize| {
            pass.sizes.map(|size| size.div_ceil(slices).next_multiple_of(if slices == 1 { 32 } else { 64 }))
        };
        let loads = mma(pass.attention, device)?.loads;
        let has_copies = loads == Loads::Asynchronous;
        let widest = if has_copies { WIDEST_SLICE } else { WIDEST_SLICE / 2 };
        let slices = (1..).find(|&slices| pass.written(cut(slices)) <= widest)?;
        let threads = (consumers + usize::from(uses_tma)) * WARPGROUP_SIZE;
        let tile = Tile { rows: 64 * consumers, columns, slices, widths: cut(slices), threads };
        let panels = [0, 1].map(|x| match (pass.outs[x].is_some(), pass.kind) {
            (true, Kind::Forward) => tile.widths[x].div_ceil(64),
            (true, _) => (slices * tile.widths[x]).div_ceil(64),
            (false, _) => pass.sizes[x].div_ceil(64),
        });

        let (unit, first_gemms) = (ComputeUnit::of(device), 1 + usize::from(pass.is_backward()));
        let needed = SPARE_REGISTERS
            + (pass.written(tile.widths) + first_gemms * columns) / 2
            + usize::from(defers) * pass.written([columns / 4; 2])
            + match loads {
                Loads::Asynchronous => 0,
                Loads::ThroughRegisters { copies, .. } => {
                    FRAGMENT_REGISTERS[copies - 1] + (panels[0] + panels[1]) * columns * 32 / threads
                }
            };
        let registers = uses_tma.then_some(match (consumers, pass.kind) {
            (3, _) => [160, 32],
            (_, Kind::Keys) => [232, 40],
            _ => [240, 24],
        });
        let resident_bytes = panels[..first_gemms].iter().sum::<usize>() * tile.rows * LINE_BYTES;
        let stage_bytes = columns
            * ((panels[0] + panels[1]) * LINE_BYTES + if pass.kind == Kind::Keys { 3 * size_of::<f32>() } else { 0 });
        let least_stages = if has_copies { 2 + usize::from(defers) } else { 1 };
        let most_bytes = if has_copies { unit.local_bytes } else { unit.local_bytes.min(device.local_memory_bytes) };
        let stages = (most_bytes.checked_sub(resident_bytes + OVERHEAD_BYTES)? / stage_bytes).min(if uses_tma {
            MOST_STAGES
        } else {
            least_stages
        });
        let fits =
            stages >= least_stages && threads <= device.max_group_size && needed <= registers.map_or(255, |it| it[0]);
        let by_memory = unit.local_bytes / (resident_bytes + stages * stage_bytes + OVERHEAD_BYTES);
        let occupancy =
            if uses_tma { 1 } else { by_memory.min(unit.registers / (threads * (needed + SPARE_REGISTERS))).max(1) };

        // A tile's start and end take about as long as 64 columns.
        let (rounds, length) =
            (pass.units(&tile).div_ceil(device.compute_units), pass.lengths()[1].next_multiple_of(columns) + 64);
        let time = (rounds * tile.rows * length) as f64 / speed;
        fits.then_some(Self { tile, panels, stages, defers, registers, occupancy, time })
    }

    /// Under a mask, gives the flags that say whether an Inf or a NaN was stored, and their count.
    pub fn append(&self, pass: &Pass, plan: &mut Plan, device: &DeviceProperties) -> Option<(BufferOffset, usize)> {
        let (mma, tile) = (mma(pass.attention, device).expect("it has a tiling"), &self.tile);
        // A slice is made of pieces whose widths are powers of two.
        let pieces = [0, 1]
            .into_iter()
            .filter(|&x| pass.outs[x].is_some())
            .flat_map(|x| [32, 64, 128, 256].map(|n| tile.widths[x] & n));
        let widths: Vec<usize> = pieces.chain([tile.columns]).collect();
        let program = Program::new(&SOURCE).after(&SHARED).after(&mma.source).needing_aligned_operands();
        let [consumer, producer] = self.registers.unwrap_or_default();
        let program = (mma.define)(program, self.occupancy, &widths)
            .define("STAGES", self.stages)
            .define("HEAD_PANELS", self.panels[0])
            .define("VALUE_PANELS", self.panels[1])
            .define("HEAD_K", pass.sizes[0].next_multiple_of(16))
            .define("VALUE_K", if pass.is_backward() { pass.sizes[1].next_multiple_of(16) } else { 0 })
            .define("CONSUMER_REGISTERS", consumer)
            .define("PRODUCER_REGISTERS", producer)
            .flag("USES_TMA", self.registers.is_some())
            .flag("THROUGH_REGISTERS", mma.loads != Loads::Asynchronous)
            .flag("DEFERS", self.defers);
        let groups = pass.units(tile).min(self.occupancy * device.compute_units);
        let leaked = pass.attention.is_masked().then(|| plan.scratch(groups * size_of::<i32>()));
        let descriptors = self.registers.map(|_| plan.scratch(4 * groups * DESCRIPTOR_BYTES));
        let places = [leaked, descriptors].map(|it| it.unwrap_or(Buffer::Null.into()));
        let launch = pass.launch(program, "attention_mma", tile, groups).location(places[0]).location(places[1]);
        plan.push(if Mma::is_untried(device) { launch.probed_by(probe::maker(pass, *tile)) } else { launch });
        leaked.map(|flags| (flags, groups))
    }
}
