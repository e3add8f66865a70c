//! Matrix products: the main loops that convolutions, RNNs and GEMM share.

pub mod blas;
pub mod contraction;
pub mod loops;
pub mod schedule;

use contraction::{Contraction, Digit, Side, Window, A, COLUMNS, ROWS};
use loops::Loop;
use schedule::{finish_splits, Schedule};

use super::common::epilogue::Epilogue;
pub use super::common::epilogue::Factor;
use super::common::index::needs_64_bits;
use super::common::rates::Rates;
use crate::runtime::{Buffer, DeviceFacts, Place, Plan};
use crate::tensor::DataType;

const CONTRACTION_H: &str = include_str!("contraction.h");

static LOOPS: [&dyn Loop; 6] = [
    &loops::Portable,
    &loops::Cpu,
    &loops::Half,
    &loops::Pipeline,
    &loops::Tf32 { split: true },
    &loops::Tf32 { split: false },
];

/// How schedules are compared: by their time, or with their surcharges too.
pub type Estimate = fn(&Schedule, &DeviceFacts) -> f64;

/// Strides count elements.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    pub place: Place,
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
    pub depth: usize,
    pub batch: usize,
    pub a: Matrix,
    pub b: Matrix,
    pub c: Matrix,
    pub alpha: Factor,
    pub beta: Factor,
}

impl Gemm {
    /// Whether the kernels can count this many rows, columns or depth.
    pub fn takes_length(length: usize) -> bool {
        !needs_64_bits(length)
    }

    pub fn contraction(&self) -> Contraction {
        let Self { a, b, c, .. } = *self;
        let digits = [
            Digit::new(self.rows, [a.row_stride, 0, c.row_stride]),
            Digit::new(self.columns, [0, b.column_stride, c.column_stride]),
            Digit::new(self.depth, [a.column_stride, b.row_stride, 0]),
        ];
        let side = |m: Matrix| Side { place: m.place, data_type: m.data_type, origin: 0, group_stride: m.batch_stride };
        let contraction = Contraction {
            tensors: [a, b, c].map(side),
            indices: digits.map(|digit| [digit].into_iter().collect()),
            groups: self.batch,
            window: Window::default(),
            channels: if self.rows <= self.columns { ROWS } else { COLUMNS },
            epilogue: Epilogue::default(),
            factors: [self.alpha, self.beta],
            positions: 1,
            skip: Buffer::Null.into(),
        };
        contraction.simplified().expect("the lengths have passed takes_length")
    }

    pub fn microseconds(&self, device: &DeviceFacts) -> f64 {
        match self.depth.min(self.rows * self.columns * self.batch) {
            0 => Rates::of(device).launch,
            _ => fastest(&self.contraction(), device, Schedule::microseconds, usize::MAX).microseconds(device),
        }
    }

    pub fn append_to(&self, plan: &mut Plan, device: &DeviceFacts) {
        if self.rows * self.columns * self.batch == 0 {
            return;
        }
        let contraction = self.contraction();
        match self.depth {
            0 => plan.push(finish_splits(&contraction, device, Buffer::Null.into(), 0)),
            _ => fastest(&contraction, device, Schedule::microseconds, usize::MAX).append_on_scratch(plan, device),
        }
    }
}

/// The best schedule of any loop that needs at most this workspace. No index of the contraction is empty.
pub fn fastest(c: &Contraction, device: &DeviceFacts, estimate: Estimate, workspace_bytes: usize) -> Schedule {
    let schedules = LOOPS
        .iter()
        .filter(|main_loop| main_loop.takes(c.tensors[A].data_type, device))
        .flat_map(|&main_loop| Schedule::all(c, main_loop, device))
        .filter(|schedule| schedule.workspace_bytes() <= workspace_bytes);
    let best = schedules.map(|schedule| (estimate(&schedule, device), schedule)).min_by(|a, b| a.0.total_cmp(&b.0));
    best.expect("every OpenCL 1.2 device fits the smallest tile, which needs no workspace").1
}
