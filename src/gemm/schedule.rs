//! A contraction with a main loop, a tile and a split-K: what it costs, and its launches.

use std::fmt;
use std::rc::Rc;

use bytemuck::Zeroable;

use super::arch::{Arch, ComputeUnit, Mma, Rates, Shapes};
use super::contraction::{Contraction, A, B, K, OUT, ROWS};
use super::cost::{overlapped, with_compile_time_penalty, Cycles};
use super::mainloop::{Grid, Mainloop, PORTABLE};
use super::probe;
use super::split_k::{into_parts, reduce_split_k};
use super::stream_k::StreamK;
use super::tile::Tile;
use crate::kernel::index::needs_64_bits;
use crate::runtime::{Buffer, BufferOffset, DeviceProperties, Launch, Plan, Probe, Program};

/// A split shorter than this many steps spends more on its prologue and epilogue than on its main loop.
const LEAST_SPLIT_STEPS: usize = 2;

#[derive(Clone)]
pub struct Schedule {
    /// With A and B exchanged if the main loop wants that.
    contraction: Rc<Contraction>,
    mainloop: &'static dyn Mainloop,
    tile: Tile,
    /// The loop's `padded_counts`.
    counts: [usize; 3],
    /// The K that each work-group takes.
    split_k: usize,
    division: Division,
}

/// How K is divided among work-groups.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Division {
    Even,
    /// The last split is short, and is shared by the compute units that the others leave idle. That fills the device as
    /// stream-K would, while all tiles still go through K together, and so share their loads in the cache.
    WithTail,
    StreamK,
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.division {
            Division::Even => write!(f, "{}-k{}", self.tile, self.splits()),
            Division::WithTail => write!(f, "{}-k{}-tail", self.tile, self.splits()),
            Division::StreamK => write!(f, "{}-stream", self.tile),
        }
    }
}

impl Schedule {
    /// Every schedule worth a trial. No index of the contraction is empty.
    pub fn all(contraction: &Contraction, mainloop: &'static dyn Mainloop, device: &DeviceProperties) -> Vec<Self> {
        let Some(contraction) = oriented(contraction, mainloop) else { return Vec::new() };
        let mut all = Vec::new();
        for tile in mainloop.tiles(&contraction, device) {
            let Some(counts) = mainloop.padded_counts(&contraction, &tile) else { continue };
            let steps = counts[K].div_ceil(tile.k);
            let whole = Self {
                contraction: Rc::clone(&contraction),
                mainloop,
                tile,
                counts,
                split_k: steps * tile.k,
                division: Division::Even,
            };
            // Splits that fill every compute unit for one, two or three waves.
            let occupancy = mainloop.cost(&contraction, &tile, device).occupancy;
            let locations = [0, 1, occupancy, 2 * occupancy, 3 * occupancy].map(|each| each * device.compute_units);
            // Partial sums are floats, of one phase.
            let most = if contraction.has_integer_sums() || !contraction.phases.is_empty() {
                1
            } else {
                steps / LEAST_SPLIT_STEPS
            };
            let splits = locations.map(|locations| (locations / whole.work_groups()).min(most).max(1));
            let unit = mainloop.split_unit(&contraction, &tile);
            let mut ks = splits.map(|splits| (steps.div_ceil(splits) * tile.k).next_multiple_of(unit)).to_vec();
            ks.dedup_by_key(|k| (steps * tile.k).div_ceil(*k));
            all.extend(ks.into_iter().map(|split_k| Self { split_k, ..whole.clone() }));
            let uneven = [whole.with_tail(device), whole.streamed(occupancy * device.compute_units, device)];
            all.extend(uneven.into_iter().flatten().filter(|it| it.splits() <= most));
        }
        all
    }

    fn with_tail(&self, device: &DeviceProperties) -> Option<Self> {
        const MOST_ROUNDS: usize = 8;
        let (c, tiles) = (&*self.contraction, self.work_groups());
        let (splits, spare) = (device.compute_units / tiles, device.compute_units % tiles);
        if !self.mainloop.takes_tails() || c.groups > 1 || splits == 0 || spare * MOST_ROUNDS < tiles {
            return None;
        }
        let Cycles { step, ends } = self.mainloop.cost(&into_parts(c, Buffer::Null.into()), &self.tile, device).busy;
        // A long split takes as long as a spare unit's rounds of short ones.
        let (rounds, steps) = (tiles.div_ceil(spare) as f64, self.steps() as f64);
        let long = (rounds * steps + (rounds - 1.0) * ends / step) / (rounds * splits as f64 + 1.0);
        let split_k = (long.ceil() as usize * self.tile.k).next_multiple_of(self.mainloop.split_unit(c, &self.tile));
        Some(Self { split_k, division: Division::WithTail, ..self.clone() }).filter(|it| it.splits() == splits + 1)
    }

    /// With a work-group for each of `locations`. Every sum goes through the workspace, so it is only for few tiles.
    /// Those are all at different places along K, so they share no loads unless the cache can hold the operands.
    fn streamed(&self, locations: usize, device: &DeviceProperties) -> Option<Self> {
        if self.tiles() >= 2 * locations || !self.can_stream(device) {
            return None;
        }
        let share = (self.tiles() * self.steps()).div_ceil(locations);
        let is_uneven = !self.steps().is_multiple_of(share);
        // Nothing else streams through it meanwhile, so that is thrice what it keeps otherwise.
        let fits = operand_bytes(&self.contraction) <= 3 * device.compute_units * ComputeUnit::of(device).cache_bytes;
        (is_uneven && fits).then(|| Self { split_k: share * self.tile.k, division: Division::StreamK, ..self.clone() })
    }

    fn can_stream(&self, device: &DeviceProperties) -> bool {
        self.mainloop.takes_stream_k(&self.contraction, &self.tile, device)
            && self.contraction.stored_index() != ROWS
            && !needs_64_bits(self.tiles().saturating_mul(self.steps()))
    }

    /// Its tiles then differ in their number of parts.
    pub(super) fn is_streamed(&self) -> bool {
        self.division == Division::StreamK
    }

    fn stream(&self) -> StreamK {
        match self.is_streamed() {
            true => StreamK::new(&self.contraction, &self.tile, self.share()),
            false => StreamK::zeroed(),
        }
    }

    fn long_tiles(&self, device: &DeviceProperties) -> usize {
        let count = self.work_groups() / self.splits() * (self.splits() - 1);
        if self.division == Division::WithTail && count < device.compute_units {
            count
        } else {
            0
        }
    }

    /// The same tile, and splits as long, for a GEMM that differs a little.
    pub fn applied_to(&self, contraction: &Contraction, device: &DeviceProperties) -> Option<Self> {
        let contraction = oriented(contraction, self.mainloop)?;
        let counts = self.mainloop.padded_counts(&contraction, &self.tile)?;
        let unit = self.mainloop.split_unit(&contraction, &self.tile);
        let split_k = if contraction.phases.is_empty() { self.split_k.next_multiple_of(unit) } else { counts[K] };
        let applied = Self { contraction, counts, split_k, ..self.clone() };
        let keeps_division = !self.is_streamed() || applied.can_stream(device);
        Some(if keeps_division { applied } else { Self { division: Division::Even, ..applied } })
    }

    /// The most parts that a tile has.
    pub fn splits(&self) -> usize {
        match self.is_streamed() {
            true => (self.steps() - 1).div_ceil(self.share()) + 1,
            false => self.counts[K].div_ceil(self.split_k),
        }
    }

    fn steps(&self) -> usize {
        self.counts[K].div_ceil(self.tile.k)
    }

    /// The steps that each work-group takes under stream-K.
    fn share(&self) -> usize {
        self.split_k / self.tile.k
    }

    fn tiles(&self) -> usize {
        let [rows, columns, _] = self.counts;
        let copies = self.contraction.groups * self.contraction.phase_count();
        rows.div_ceil(self.tile.rows) * columns.div_ceil(self.tile.columns) * copies
    }

    fn work_groups(&self) -> usize {
        match self.is_streamed() {
            true => (self.tiles() * self.steps()).div_ceil(self.share()),
            false => self.tiles() * self.splits(),
        }
    }

    /// The prepared operand, and then the split-K partial sums.
    pub fn workspace_bytes(&self) -> usize {
        self.prepared_bytes() + self.parts_bytes()
    }

    fn prepared_bytes(&self) -> usize {
        self.mainloop.prepared_bytes(&self.contraction, &self.tile).next_multiple_of(Plan::ALIGNMENT)
    }

    fn parts_bytes(&self) -> usize {
        if self.splits() > 1 {
            self.splits() * self.contraction.outputs() * size_of::<f32>()
        } else {
            0
        }
    }

    pub fn microseconds(&self, device: &DeviceProperties) -> f64 {
        let written = match self.is_streamed() {
            true => self.parts_bytes() / self.splits() * (self.tiles() + self.work_groups()) / self.tiles(),
            false => self.parts_bytes(),
        };
        let reducing = if self.splits() > 1 { Rates::of(device).pass(2 * written) } else { 0.0 };
        self.unreduced_microseconds(device) + reducing
    }

    /// Without the launch that adds up the partial sums.
    pub(super) fn unreduced_microseconds(&self, device: &DeviceProperties) -> f64 {
        let (c, rates) = (&*self.contraction, Rates::of(device));
        let cost = match self.splits() {
            1 => self.mainloop.cost(c, &self.tile, device),
            _ => self.mainloop.cost(&into_parts(c, Buffer::Null.into()), &self.tile, device),
        };
        let steps = self.split_k.min(self.counts[K]).div_ceil(self.tile.k) as f64 * c.share_of_k();
        let cycles = match self.long_tiles(device) {
            _ if self.is_streamed() => {
                let parts = self.share().div_ceil(self.steps()) + 1;
                let steps = self.share() as f64 / parts as f64;
                cost.cycles(parts * self.work_groups().div_ceil(device.compute_units), steps)
            }
            0 => {
                // Over few rounds, some compute unit gets more than its share of the longest phases.
                let rounds = self.work_groups().div_ceil(device.compute_units);
                cost.cycles(rounds, steps * (1.0 + 0.4 * (1.0 / c.share_of_k() - 1.0) / rounds as f64))
            }
            long => {
                let rounds = (self.work_groups() - long).div_ceil(device.compute_units - long);
                let tail = (self.counts[K] - (self.splits() - 1) * self.split_k).div_ceil(self.tile.k);
                cost.cycles(1, steps).max(cost.cycles(rounds, tail as f64))
            }
        };
        let preparing = if self.prepared_bytes() > 0 { rates.pass(2 * self.prepared_bytes()) } else { 0.0 };
        overlapped(cycles / rates.cycles, (operand_bytes(c) + c.output_bytes()) as f64 / rates.bytes)
            + rates.pass(c.gap_bytes())
            + preparing
    }

    /// 0 if many of a network's layers would share its kernel, and otherwise about 1.
    pub fn builds(&self, device: &DeviceProperties) -> f64 {
        let c = &*self.contraction;
        let widths: &[usize] = if c.tensors[B].data_type.bytes() == 2 { &[8, 4] } else { &[4] };
        let has = |shapes| match shapes {
            Shapes::Any => true,
            Shapes::MMajorA => !c.is_k_major(A),
            Shapes::KMajorA(width) => {
                c.is_k_major(A) && c.vector_width(B, if c.is_k_major(B) { K } else { B }, widths) == width
            }
        };
        let is_ours = |&(tile, shapes): &(Tile, Shapes)| tile == self.tile && has(shapes);
        let is_common = !c.has_integer_sums() && !c.in_halves && Arch::of(device).common_kernels.iter().any(is_ours);
        if is_common {
            0.0
        } else {
            self.mainloop.build_time()
        }
    }

    pub fn has_smallest_tile(&self, device: &DeviceProperties) -> bool {
        let stage_lines = |tile: &Tile| tile.stages * (tile.rows + tile.columns);
        self.mainloop.tiles(&self.contraction, device).iter().all(|it| stage_lines(it) >= stage_lines(&self.tile))
    }

    pub fn penalised_microseconds(&self, device: &DeviceProperties) -> f64 {
        with_compile_time_penalty(self.microseconds(device), self.builds(device))
    }

    /// Leaves the partial sums to the next kernel: those of each split lie `split_stride` elements after the last's.
    pub(super) fn append_unreduced(&self, plan: &mut Plan, device: &DeviceProperties, split_stride: usize) {
        plan.with_temporaries(|plan| {
            let prepared = plan.scratch(self.prepared_bytes());
            self.append_gemm(plan, &self.contraction, device, prepared, split_stride);
        });
    }

    /// Partial sums go through temporary scratch memory.
    pub fn append_on_scratch(&self, plan: &mut Plan, device: &DeviceProperties) {
        plan.with_temporaries(|plan| {
            let workspace = plan.scratch(self.workspace_bytes());
            self.append_to(plan, device, workspace);
        });
    }

    pub fn append_to(&self, plan: &mut Plan, device: &DeviceProperties, workspace: BufferOffset) {
        if self.splits() == 1 {
            return self.append_gemm(plan, &self.contraction, device, workspace, 0);
        }
        let parts = workspace.after(self.prepared_bytes());
        self.append_gemm(plan, &into_parts(&self.contraction, parts), device, workspace, self.contraction.outputs());
        plan.push(reduce_split_k(&self.contraction, device, parts, self.splits(), self.stream()));
    }

    fn append_gemm(
        &self,
        plan: &mut Plan,
        c: &Contraction,
        device: &DeviceProperties,
        prepared: BufferOffset,
        split_stride: usize,
    ) {
        let Self { mainloop, tile, .. } = self;
        let parts = self.splits() * split_stride * if split_stride == c.outputs() { 1 } else { c.groups };
        let program = c.define(mainloop.program(c, tile, device), mainloop.serves_every_class(), parts);
        plan.with_temporaries(|plan| {
            let grid = Grid {
                device,
                tiles: self.work_groups(),
                long_tiles: self.long_tiles(device),
                stream: self.stream(),
                prepared,
            };
            let launch = self.launch(program, c, grid, plan, split_stride);
            if !(mainloop.uses_matrix_units() && Mma::is_untried(device)) {
                return plan.push(launch);
            }
            let (c, mainloop, tile) = (c.clone(), *mainloop, *tile);
            plan.push(launch.probed_by(move |device, program| probe_of(&c, mainloop, tile, device, program)));
        });
    }

    fn launch(&self, program: Program, c: &Contraction, grid: Grid, plan: &mut Plan, split_stride: usize) -> Launch {
        let k = if self.is_streamed() { self.counts[K] } else { self.split_k };
        let launch = (self.mainloop.launch(program, c, &self.tile, grid, plan))
            .value(c.argument([self.tile.rows, self.tile.columns, k], self.counts, split_stride))
            .location(c.skip)
            .location(c.tensors[A].location)
            .location(c.tensors[B].location);
        c.epilogue.append_to(launch, c.tensors[OUT].location, c.factors, c.positions)
    }
}

fn probe_of(
    c: &Contraction,
    mainloop: &'static dyn Mainloop,
    tile: Tile,
    device: &DeviceProperties,
    program: Program,
) -> Probe {
    let (small, mut plans) = (Rc::new(probe::small_like(c, &tile)), [Plan::default(), Plan::default()]);
    let counts = mainloop.padded_counts(&small, &tile).expect("every loop takes packed matrices");
    let ours = Schedule {
        contraction: Rc::clone(&small),
        mainloop,
        tile,
        counts,
        split_k: counts[K].next_multiple_of(tile.k),
        division: Division::Even,
    };
    let grid = Grid {
        device,
        tiles: ours.work_groups(),
        long_tiles: 0,
        stream: ours.stream(),
        prepared: plans[0].scratch(ours.prepared_bytes()),
    };
    let launch = ours.launch(program, &small, grid, &mut plans[0], 0);
    plans[0].push(launch);
    let small = small.in_true_type();
    // The last tile is the quickest to build.
    let portable = Schedule::all(&small, PORTABLE, device).into_iter().rfind(|it| it.splits() == 1);
    portable.expect("every GPU fits a tile").append_on_scratch(&mut plans[1], device);
    probe::of(&small, plans)
}

fn oriented(contraction: &Contraction, mainloop: &dyn Mainloop) -> Option<Rc<Contraction>> {
    if contraction.in_halves && !mainloop.takes_halves() {
        return None;
    }
    let c = if mainloop.counts_in_16_bits() { contraction.in_16_bits()? } else { contraction.clone() };
    Some(Rc::new(if mainloop.wants_transposed(&c) { c.transposed() } else { c }))
}

/// Each operand once. A window's taps overlap, so it counts as no more than its image.
fn operand_bytes(c: &Contraction) -> usize {
    let counts = c.counts();
    let operand = |operand: usize| {
        let elements = c.groups * counts[operand] * counts[K];
        if operand == c.pixels() && c.window.span > 0 {
            elements.min(c.window.span)
        } else {
            elements
        }
    };
    (operand(A) + operand(B)) * c.tensors[A].data_type.bytes()
}
