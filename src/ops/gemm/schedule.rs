//! A contraction with a loop, a tile and a split of its depth: what it costs, and its launches.

use std::fmt;
use std::rc::Rc;

use super::contraction::{Contraction, Side, A, B, COLUMNS, DEPTH, OUT, ROWS};
use super::loops::{define_stores, source, Cycles, Grid, Loop, Tile};
use crate::ops::common::rates::Rates;
use crate::runtime::{Buffer, DeviceClass, DeviceFacts, Launch, Place, Plan, Program, Source};
use crate::tensor::DataType;

static FINISH_SPLITS: Source = source!("finish_splits", "finish_splits.cl");

/// A split shorter than this many steps spends more on its ends than on its sum.
const LEAST_SPLIT_STEPS: usize = 2;

/// A build costs the same however long the kernel runs, so no more of its time than this bears a surcharge.
const SURCHARGED_MICROSECONDS: f64 = 100.0;

#[derive(Clone)]
pub struct Schedule {
    /// The way round that the loop wants it.
    contraction: Rc<Contraction>,
    main_loop: &'static dyn Loop,
    tile: Tile,
    /// The loop's `padded_counts`.
    counts: [usize; 3],
    /// The depth that each work-group takes.
    split_depth: usize,
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-k{}", self.tile, self.splits())
    }
}

impl Schedule {
    /// Every schedule worth a trial. No index of the contraction is empty.
    pub fn all(contraction: &Contraction, main_loop: &'static dyn Loop, device: &DeviceFacts) -> Vec<Self> {
        let contraction = Rc::new(oriented(contraction, main_loop));
        let mut all = Vec::new();
        for tile in main_loop.tiles(&contraction, device) {
            let Some(counts) = main_loop.padded_counts(&contraction, &tile) else { continue };
            let steps = counts[DEPTH].div_ceil(tile.depth);
            let whole =
                Self { contraction: Rc::clone(&contraction), main_loop, tile, counts, split_depth: steps * tile.depth };
            // Splits that fill every compute unit once, to the brim, or for two or three rounds.
            let resident = main_loop.cost(&contraction, &tile, device).resident;
            let places = [0, 1, resident, 2 * resident, 3 * resident].map(|each| each * device.compute_units);
            let splits = places.map(|places| (places / whole.work_groups()).min(steps / LEAST_SPLIT_STEPS).max(1));
            let mut depths = splits.map(|splits| steps.div_ceil(splits) * tile.depth).to_vec();
            depths.dedup_by_key(|depth| (steps * tile.depth).div_ceil(*depth));
            all.extend(depths.into_iter().map(|split_depth| Self { split_depth, ..whole.clone() }));
        }
        all
    }

    /// The same tile, and splits as long, for a product that differs a little.
    pub fn applied_to(&self, contraction: &Contraction) -> Option<Self> {
        let contraction = Rc::new(oriented(contraction, self.main_loop));
        let counts = self.main_loop.padded_counts(&contraction, &self.tile)?;
        Some(Self { contraction, counts, ..self.clone() })
    }

    fn splits(&self) -> usize {
        self.counts[DEPTH].div_ceil(self.split_depth)
    }

    fn work_groups(&self) -> usize {
        let [rows, columns, _] = self.counts;
        rows.div_ceil(self.tile.rows) * columns.div_ceil(self.tile.columns) * self.splits() * self.contraction.groups
    }

    /// The prepared operand, and then the split sums.
    pub fn workspace_bytes(&self) -> usize {
        self.prepared_bytes() + self.parts_bytes()
    }

    fn prepared_bytes(&self) -> usize {
        self.main_loop.prepared_bytes(&self.contraction, &self.tile).next_multiple_of(Plan::ALIGNMENT)
    }

    fn parts_bytes(&self) -> usize {
        if self.splits() > 1 {
            self.splits() * self.contraction.outputs() * size_of::<f32>()
        } else {
            0
        }
    }

    pub fn microseconds(&self, device: &DeviceFacts) -> f64 {
        let (c, rates) = (&*self.contraction, Rates::of(device));
        let cost = match self.splits() {
            1 => self.main_loop.cost(c, &self.tile, device),
            _ => self.main_loop.cost(&into_parts(c, Buffer::Null.into()), &self.tile, device),
        };
        let steps = self.split_depth.min(self.counts[DEPTH]).div_ceil(self.tile.depth) as f64;
        let total = |cycles: Cycles| steps * cycles.step + cycles.ends;
        let each = self.work_groups().div_ceil(device.compute_units);
        let (busy, waiting) = (each as f64 * total(cost.busy), each.div_ceil(cost.resident) as f64 * total(cost.alone));
        let cycles = if each.min(cost.resident) == 1 { waiting } else { overlapped(busy, waiting) };
        let product = overlapped((cost.start + cycles) / rates.cycles, least_bytes(c) as f64 / rates.bytes);
        let splitting = if self.splits() > 1 { rates.pass(2 * self.parts_bytes()) } else { 0.0 };
        let preparing = if self.prepared_bytes() > 0 { rates.pass(2 * self.prepared_bytes()) } else { 0.0 };
        product + rates.pass(c.gap_bytes()) + splitting + preparing
    }

    /// With some more that stand for the build of a kernel that few of a network's convolutions would share.
    pub fn surcharged_microseconds(&self, device: &DeviceFacts) -> f64 {
        let microseconds = self.microseconds(device);
        microseconds
            + self.main_loop.surcharge(&self.contraction, &self.tile, device)
                * microseconds.min(SURCHARGED_MICROSECONDS)
    }

    /// Split sums go through temporary scratch memory.
    pub fn append_on_scratch(&self, plan: &mut Plan, device: &DeviceFacts) {
        plan.with_temporaries(|plan| {
            let workspace = plan.scratch(self.workspace_bytes());
            self.append_to(plan, device, workspace);
        });
    }

    pub fn append_to(&self, plan: &mut Plan, device: &DeviceFacts, workspace: Place) {
        if self.splits() == 1 {
            return self.append_product(plan, &self.contraction, device, workspace);
        }
        let parts = workspace.after(self.prepared_bytes());
        self.append_product(plan, &into_parts(&self.contraction, parts), device, workspace);
        plan.push(finish_splits(&self.contraction, device, parts, self.splits()));
    }

    fn append_product(&self, plan: &mut Plan, c: &Contraction, device: &DeviceFacts, prepared: Place) {
        let Self { main_loop, tile, .. } = self;
        let parts = self.parts_bytes() / size_of::<f32>();
        let program = c.define(main_loop.program(c, tile, device), main_loop.serves_every_class(), parts);
        plan.with_temporaries(|plan| {
            let launch = main_loop
                .launch(program, c, tile, Grid { device, tiles: self.work_groups(), prepared }, plan)
                .value(c.argument([tile.rows, tile.columns, self.split_depth], self.counts, c.outputs()))
                .place(c.skip)
                .place(c.tensors[A].place)
                .place(c.tensors[B].place);
            plan.push(c.epilogue.append_to(launch, c.tensors[OUT].place, c.factors, c.positions));
        });
    }
}

/// The time of two things that go on at once, but hinder each other when they are nearly equal.
fn overlapped(first: f64, second: f64) -> f64 {
    (first.powi(4) + second.powi(4)).powf(0.25)
}

fn oriented(contraction: &Contraction, main_loop: &dyn Loop) -> Contraction {
    if main_loop.wants_transposed(contraction) {
        contraction.clone().transposed()
    } else {
        contraction.clone()
    }
}

/// Each tensor once. A window's taps overlap, so it counts as no more than its image.
fn least_bytes(c: &Contraction) -> usize {
    let counts = c.counts();
    let operand = |operand: usize| {
        let elements = c.groups * counts[operand] * counts[DEPTH];
        if operand == c.pixels() && c.window.span > 0 {
            elements.min(c.window.span)
        } else {
            elements
        }
    };
    (operand(A) + operand(B)) * c.tensors[A].data_type.bytes() + c.output_bytes()
}

/// The product that writes plain float sums, packed in the output's order, for `finish_splits`.
fn into_parts(c: &Contraction, parts: Place) -> Contraction {
    let mut c = c.clone();
    let mut stride = 1;
    for index in if c.stored_index() == ROWS { [ROWS, COLUMNS] } else { [COLUMNS, ROWS] } {
        for digit in &mut c.indices[index] {
            digit.strides[OUT] = stride as isize;
            stride *= digit.length;
        }
    }
    c.tensors[OUT] = Side { place: parts, data_type: DataType::Float, origin: 0, group_stride: stride };
    c.unscaled()
}

/// Sums `count` parts into the output. With none, it finishes a product that has no depth.
pub fn finish_splits(c: &Contraction, device: &DeviceFacts, parts: Place, count: usize) -> Launch {
    const CPU_RUN: usize = 1024;
    const LONGEST_GPU_RUN: usize = 8;
    let mut c = if c.stored_index() == ROWS { c.clone().transposed() } else { c.clone() };
    c.indices[DEPTH].clear();
    let fills_halves = count == 0 && c.tensors[OUT].data_type.bytes() == 2;
    let width = c.vector_width(OUT, COLUMNS, if fills_halves { &[8, 4] } else { &[4] });
    let (threads, vectors) = (device.group_size(), c.outputs() / width);
    let run = if device.class == DeviceClass::Cpu {
        CPU_RUN
    } else {
        (vectors / (device.compute_units * 4096)).clamp(1, LONGEST_GPU_RUN)
    };
    let spare = device.compute_units * 1024 / vectors.max(1);
    let sharers = 1usize << spare.min(count / 4).min(threads / 8).max(1).ilog2();
    let program = c.define_for_output(Program::new(&FINISH_SPLITS), count.max(1) * c.outputs());
    let launch = define_stores(&c, program.define("THREADS", threads), COLUMNS, width)
        .launch("finish_splits", vectors.div_ceil(threads / sharers * run), threads)
        .value(c.argument([1; 3], c.counts(), 0).counting_elements(c.counts()))
        .place(c.skip)
        .place(parts)
        .value(count as u32)
        .value(vectors as u64)
        .value(sharers as u32)
        .value(run as u32);
    c.epilogue.append_to(launch, c.tensors[OUT].place, c.factors, c.positions)
}
