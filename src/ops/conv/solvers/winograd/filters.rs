//! Launches the transforms of `filters.cl`.

use super::guard::Flags;
use super::points::{Method, Points};
use super::{source, FACTORS};
use crate::gemm::epilogue::Epilogue;
use crate::kernel::index::{self, needs_64_bits, Divisor};
use crate::ops::conv::problem::{Direction, Problem};
use crate::ops::conv::solvers::lines::Grid;
use crate::runtime::{BufferOffset, DeviceClass, DeviceProperties, Launch, Program, Source};
use crate::tensor::DataType;

static SOURCE: Source = source!("winograd_filters", "filters.cl", "judge.cl");

/// Rows are padded to whole vectors of a CPU's.
const CPU_LANES: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Filters {
    grid: Grid,
    direction: Direction,
    method: Method,
}

impl Filters {
    pub fn of(problem: &Problem, method: Method) -> Self {
        Self {
            grid: Grid { lengths: problem.w_lengths(), strides: problem.w.strides },
            direction: problem.direction,
            method,
        }
    }

    /// Halves lie along the GEMM's K, so for the gradient of the data their two kinds of channel change places.
    pub fn as_multiplied(mut self) -> Self {
        if self.method.in_halves && self.direction == Direction::BackwardData {
            self.grid.lengths.swap(0, 1);
            self.grid.strides.swap(0, 1);
        }
        self
    }

    fn pitch(&self) -> usize {
        self.grid.lengths[1].next_multiple_of(CPU_LANES)
    }

    /// Matrices of y's channels by x's.
    pub fn points(&self, location: BufferOffset, count: usize) -> Points {
        Points::new(location, [self.pitch(), 1], self.grid.lengths[0] * self.pitch(), count)
    }

    fn lanes(device: &DeviceProperties) -> usize {
        if device.class == DeviceClass::Cpu {
            CPU_LANES
        } else {
            1
        }
    }

    /// `reach` is the largest index beyond those of w.
    pub fn program(&self, reach: usize, device: &DeviceProperties) -> Program {
        (Epilogue::default().define(self.method.define(Program::new(&SOURCE)), DataType::Float))
            .define("OUT_VEC", 1)
            .flag("INDEX_64", needs_64_bits(self.grid.reach().max(reach)))
            .define("GROUP_SIZE", device.group_size())
            .define("LANES", Self::lanes(device))
            .flag("ALONG_CHANNELS", true)
            .define("TARGET_VEC", Self::lanes(device))
            .define("DATA", "f32")
            .define("BLOCK_W", 1)
    }

    fn launch(&self, entry: &'static str, points: &Points, device: &DeviceProperties) -> Launch {
        let (across, size) = (self.pitch() / Self::lanes(device), device.group_size());
        let run = if device.class == DeviceClass::Cpu { across } else { 1 };
        let wide = needs_64_bits(self.grid.reach().max(points.elements()));
        let count = self.grid.lengths[0] * across;
        let is_flipped = usize::from(self.direction == Direction::BackwardData);
        let indices = [self.grid.strides, [self.grid.lengths[1], count, run, points.point_stride, is_flipped]];
        let filters = index::structure(&[Divisor::new(across)], indices.as_flattened(), wide);
        self.program(points.elements(), device).launch(entry, count.div_ceil(run * size), size).bytes(filters)
    }

    /// Measures w for the guard, and transforms it into `points` unless those are halves.
    pub fn measure(&self, points: &Points, measures: &Points, flags: Flags, device: &DeviceProperties) -> Launch {
        let launch = self.launch("winograd_measure_filters", points, device).buffer("w").location(points.location);
        launch.location(flags.0).location(measures.location).value(measures.point_stride as u64)
    }

    /// Transforms w into `points` that are halves.
    pub fn spread(&self, points: &Points, skip: BufferOffset, device: &DeviceProperties) -> Launch {
        self.launch("winograd_spread_filters", points, device).buffer("w").location(points.location).location(skip)
    }

    /// Transforms the gradient of w out of `points`.
    pub fn gather(&self, points: &Points, skip: BufferOffset, device: &DeviceProperties) -> Launch {
        let launch = self.launch("winograd_gather_filters", points, device).location(skip).location(points.location);
        Epilogue::default().append_to(launch, "w".into(), FACTORS, 1)
    }
}
