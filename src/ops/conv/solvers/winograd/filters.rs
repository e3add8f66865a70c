//! Launches the transforms of `filters.cl`.

use super::points::{Method, Points};
use super::{source, FACTORS};
use crate::ops::common::epilogue::Epilogue;
use crate::ops::common::index::{self, needs_64_bits, Divisor};
use crate::ops::conv::problem::{Direction, Problem};
use crate::ops::conv::solvers::lines::Grid;
use crate::runtime::{DeviceClass, DeviceFacts, Launch, Place, Program, Source};
use crate::tensor::DataType;

static SOURCE: Source = source!("winograd_filters", "filters.cl");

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

    /// Matrices of y's channels by x's.
    pub fn points(&self, place: Place) -> Points {
        let pitch = self.grid.lengths[1].next_multiple_of(CPU_LANES);
        Points::new(place, [pitch, 1], self.grid.lengths[0] * pitch, self.method)
    }

    /// Transforms w into `points`, or for its gradient, out of them.
    pub fn launch(&self, points: &Points, device: &DeviceFacts) -> Launch {
        let (pitch, size) = (points.strides[0], device.group_size());
        let (lanes, run) = if device.class == DeviceClass::Cpu { (CPU_LANES, pitch / CPU_LANES) } else { (1, 1) };
        let wide = needs_64_bits(self.grid.reach().max(points.floats()));
        let program = (Epilogue::default().define(self.method.define(Program::new(&SOURCE)), DataType::Float))
            .define("OUT_VEC", 1)
            .flag("INDEX_64", wide)
            .define("GROUP_SIZE", size)
            .define("LANES", lanes)
            .flag("ALONG_CHANNELS", true)
            .define("TARGET_VEC", lanes)
            .define("DATA", "f32")
            .define("BLOCK_W", 1);
        let count = self.grid.lengths[0] * pitch / lanes;
        let is_flipped = usize::from(self.direction == Direction::BackwardData);
        let indices = [self.grid.strides, [self.grid.lengths[1], count, run, points.point_stride, is_flipped]];
        let filters = index::structure(&[Divisor::new(pitch / lanes)], indices.as_flattened(), wide);
        let start = |entry| program.launch(entry, count.div_ceil(run * size), size).bytes(filters);
        match self.direction {
            Direction::BackwardWeights => {
                let launch = start("winograd_gather_filters").place(points.place);
                Epilogue::default().append_to(launch, "w".into(), FACTORS, 1)
            }
            _ => start("winograd_spread_filters").buffer("w").place(points.place),
        }
    }
}
