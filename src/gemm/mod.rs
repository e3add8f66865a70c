//! A tiled GEMM in parts, which convolutions, RNNs and `miopenExtGemm` put together.
//!
//! A [`Contraction`] says what to compute. An architecture offers instructions, a main loop is written against those,
//! and an epilogue stores its accumulators. A [`Schedule`] is one choice of main loop, tile and split-K.

pub mod arch;
pub mod contraction;
pub mod cost;
pub mod epilogue;
pub mod mainloop;
pub mod phases;
mod probe;
pub mod schedule;
pub mod source;
pub mod split_k;
mod stream_k;
pub mod tile;

use arch::Rates;
use contraction::{Contraction, Mode, Side, Window, A, COLUMNS, ROWS};
use epilogue::Epilogue;
use mainloop::MAINLOOPS;
use schedule::Schedule;
use split_k::finish_without_k;

use crate::kernel::index::needs_64_bits;
use crate::runtime::{Buffer, BufferOffset, DeviceProperties, Factor, Plan};
use crate::tensor::DataType;

/// How schedules are compared: by their time, or with the compile-time penalty too.
pub type Estimate = fn(&Schedule, &DeviceProperties) -> f64;

/// Strides count elements.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    pub location: BufferOffset,
    pub data_type: DataType,
    pub row_stride: usize,
    pub column_stride: usize,
    pub batch_stride: usize,
}

/// `c = alpha * a * b + beta * c`, `batch` times. a and b share a type; c has that type or is float.
#[derive(Clone, Copy, Debug)]
pub struct Gemm {
    pub rows: usize,
    pub columns: usize,
    pub k: usize,
    pub batch: usize,
    pub a: Matrix,
    pub b: Matrix,
    pub c: Matrix,
    pub alpha: Factor,
    pub beta: Factor,
}

impl Gemm {
    /// Whether the kernels can count this many rows, columns or K.
    pub fn takes_length(length: usize) -> bool {
        !needs_64_bits(length)
    }

    pub fn contraction(&self) -> Contraction {
        let Self { a, b, c, .. } = *self;
        let modes = [
            Mode::new(self.rows, [a.row_stride, 0, c.row_stride]),
            Mode::new(self.columns, [0, b.column_stride, c.column_stride]),
            Mode::new(self.k, [a.column_stride, b.row_stride, 0]),
        ];
        let side =
            |m: Matrix| Side { location: m.location, data_type: m.data_type, origin: 0, group_stride: m.batch_stride };
        let contraction = Contraction {
            tensors: [a, b, c].map(side),
            indices: modes.map(|mode| [mode].into_iter().collect()),
            groups: self.batch,
            window: Window::default(),
            channels: if self.rows <= self.columns { ROWS } else { COLUMNS },
            epilogue: Epilogue::default(),
            factors: [self.alpha, self.beta],
            positions: 1,
            true_type: None,
            phases: Default::default(),
            skip: Buffer::Null.into(),
            in_halves: false,
            is_amplified: false,
        };
        contraction.simplified().expect("the lengths have passed takes_length")
    }

    /// The best schedule of at most so many splits, where the next kernel adds up the partial sums. No length is 0.
    pub fn unreduced(&self, device: &DeviceProperties, most_splits: usize) -> Schedule {
        let estimate = |it: &Schedule| {
            let reading = (it.splits() * self.batch * self.rows * self.columns * size_of::<f32>()) as f64;
            it.unreduced_microseconds(device) + reading / Rates::of(device).bytes
        };
        best(&self.contraction(), device, |it| (it.splits() <= most_splits && !it.is_streamed()).then(|| estimate(it)))
    }

    /// Runs a schedule from `unreduced`, of this GEMM or a larger one. c is float, and holds the first split.
    pub fn append_unreduced(
        &self,
        plan: &mut Plan,
        device: &DeviceProperties,
        schedule: &Schedule,
        split_stride: usize,
    ) {
        schedule.applied_to(&self.contraction(), device).expect("only lengths differ").append_unreduced(
            plan,
            device,
            split_stride,
        );
    }

    pub fn append_to(&self, plan: &mut Plan, device: &DeviceProperties) {
        if self.rows * self.columns * self.batch == 0 {
            return;
        }
        let contraction = self.contraction();
        match self.k {
            0 => plan.push(finish_without_k(&contraction, device)),
            _ => fastest(&contraction, device, Schedule::microseconds, usize::MAX).append_on_scratch(plan, device),
        }
    }
}

/// The best schedule of any loop that needs at most this workspace. No index of the contraction is empty.
pub fn fastest(c: &Contraction, device: &DeviceProperties, estimate: Estimate, workspace_bytes: usize) -> Schedule {
    best(c, device, |it| (it.workspace_bytes() <= workspace_bytes).then(|| estimate(it, device)))
}

/// Only a contraction `in_halves` may have none.
pub fn schedules<'a>(c: &'a Contraction, device: &'a DeviceProperties) -> impl Iterator<Item = Schedule> + 'a {
    let mainloops = MAINLOOPS.iter().filter(|mainloop| mainloop.takes(c.tensors[A].data_type, device));
    mainloops.flat_map(|&mainloop| Schedule::all(c, mainloop, device))
}

fn best(c: &Contraction, device: &DeviceProperties, estimate: impl Fn(&Schedule) -> Option<f64>) -> Schedule {
    let best = schedules(c, device).filter_map(|it| Some((estimate(&it)?, it))).min_by(|a, b| a.0.total_cmp(&b.0));
    best.expect("every device fits the smallest tile, which needs no split and no workspace").1
}
