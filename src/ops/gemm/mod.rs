//! Matrix products: the main loops that convolutions, RNNs and GEMM share.

pub mod blas;
pub mod contraction;
pub mod loops;
pub mod schedule;

use contraction::{Contraction, Digit, Side, Window, COLUMNS, ROWS};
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

    fn contraction(&self) -> Contraction {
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
        };
        contraction.simplified().expect("the lengths have passed takes_length")
    }

    fn best(&self, device: &DeviceFacts, estimate: Estimate) -> Option<(f64, Schedule)> {
        if self.rows * self.columns * self.batch == 0 || self.depth == 0 {
            return None;
        }
        let contraction = self.contraction();
        let schedules = LOOPS
            .iter()
            .filter(|main_loop| main_loop.takes(self.a.data_type, device))
            .flat_map(|&main_loop| Schedule::all(&contraction, main_loop, device));
        let best = schedules.map(|schedule| (estimate(&schedule, device), schedule)).min_by(|a, b| a.0.total_cmp(&b.0));
        Some(best.expect("every OpenCL 1.2 device fits the smallest tile"))
    }

    pub fn microseconds(&self, device: &DeviceFacts, estimate: Estimate) -> f64 {
        self.best(device, estimate).map_or(Rates::of(device).launch, |(microseconds, _)| microseconds)
    }

    pub fn append_to(&self, plan: &mut Plan, device: &DeviceFacts) {
        self.append_best(plan, device, Schedule::microseconds);
    }

    /// Split sums go through temporary scratch memory.
    pub fn append_best(&self, plan: &mut Plan, device: &DeviceFacts, estimate: Estimate) {
        match self.best(device, estimate) {
            Some((_, schedule)) => plan.with_temporaries(|plan| {
                let workspace = plan.scratch(schedule.workspace_bytes());
                schedule.append_to(plan, device, workspace);
            }),
            None if self.rows * self.columns * self.batch == 0 => {}
            None => plan.push(finish_splits(&self.contraction(), device, Buffer::Null.into(), 0)),
        }
    }
}
