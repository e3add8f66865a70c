//! Launches the transforms of `images.cl`.

use std::ops::Range;

use super::guard::Flags;
use super::points::{Method, Points};
use super::{source, FACTORS};
use crate::gemm::epilogue::Epilogue;
use crate::kernel::index::{self, needs_64_bits, Divisor};
use crate::ops::conv::solvers::lines::{cpu_lanes, Grid, CHANNELS, COLUMNS};
use crate::runtime::{BufferOffset, DeviceClass, DeviceProperties, Launch, Program, Source};
use crate::tensor::DataType;

static SOURCE: Source = source!("winograd_images", "images.cl", "measure.cl");

const LONGEST_STRIP: usize = 8;

#[derive(Clone, Copy, Debug)]
pub enum Stage {
    /// With its padding above and to the left, which is negative where it crops.
    Input([isize; 2]),
    GradientOfOutput,
    Output(Epilogue),
}

/// x or y, and its part in the convolution.
#[derive(Clone, Copy, Debug)]
pub struct Image {
    role: &'static str,
    grid: Grid,
    stage: Stage,
    method: Method,
    /// Square tiles down and across one plane.
    tiles: [usize; 2],
    along_channels: bool,
    pub lanes: usize,
}

impl Image {
    pub fn new(
        role: &'static str,
        grid: Grid,
        stage: Stage,
        method: Method,
        tiles: [usize; 2],
        device: &DeviceProperties,
    ) -> Self {
        let along_channels = grid.is_contiguous(CHANNELS);
        let lanes = match (device.class, along_channels) {
            (DeviceClass::Gpu, true) => grid.vector(CHANNELS, 4),
            (DeviceClass::Cpu, true) => grid.vector(CHANNELS, cpu_lanes(device, grid.lengths[CHANNELS])),
            (DeviceClass::Cpu, false) if grid.has_vector_rows() => cpu_lanes(device, tiles[1]),
            _ => 1,
        };
        Self { role, grid, stage, method, tiles, along_channels, lanes }
    }

    pub fn channels(&self) -> usize {
        self.grid.lengths[CHANNELS]
    }

    /// Matrices of channels by tiles, for up to `rows` rows of tiles.
    pub fn points(&self, location: BufferOffset, rows: usize, count: usize) -> Points {
        let tiles = rows * self.tiles[1];
        if self.along_channels {
            return Points::new(location, [1, self.channels()], tiles * self.channels(), count);
        }
        let pitch = (tiles + self.lanes - 1).next_multiple_of(if self.method.in_halves { 64 } else { 8 });
        Points::new(location, [pitch, 1], pitch * self.channels(), count)
    }

    /// The lanes of channels, and the lanes across a row of tiles.
    pub fn counts(&self) -> [usize; 2] {
        match self.along_channels {
            true => [self.channels() / self.lanes, self.tiles[1]],
            false => [self.channels(), self.tiles[1].div_ceil(self.lanes)],
        }
    }

    /// Transforms these rows of tiles into `points`, or for the output, out of them.
    pub fn transform(
        &self,
        rows: Range<usize>,
        points: &Points,
        skip: BufferOffset,
        device: &DeviceProperties,
    ) -> Launch {
        let period = if self.method.is_1d { self.grid.lengths[0] } else { self.tiles[0] };
        let start = |entry| self.launch(entry, rows, [period, 1], points, device).location(skip);
        match self.stage {
            Stage::Output(epilogue) => {
                epilogue.append_to(start("winograd_gather").location(points.location), self.role.into(), FACTORS, 1)
            }
            _ => start("winograd_spread").buffer(self.role).location(points.location),
        }
    }

    /// The rows of square tiles in the whole batch.
    pub fn measured_rows(&self) -> usize {
        self.grid.lengths[0] * self.tiles[0]
    }

    /// For the guard. `target` is the image that is cut into tiles.
    pub fn measure(&self, measures: &Points, target: &Self, flags: Flags, device: &DeviceProperties) -> Launch {
        // Strips are as long as leaves work for the whole device.
        let rounds = self.counts().iter().product::<usize>() * self.measured_rows() / (device.compute_units * 256);
        let has_strips = device.class == DeviceClass::Gpu && matches!(self.stage, Stage::Input(_));
        let longest = if has_strips { rounds.clamp(1, LONGEST_STRIP) } else { 1 };
        let strips = self.tiles[0].div_ceil(longest);
        let strip = self.tiles[0].div_ceil(strips);
        let start = |entry| {
            let launch = self.launch(entry, 0..self.grid.lengths[0] * strips, [strips, strip], measures, device);
            launch.buffer(self.role).location(measures.location).location(flags.0)
        };
        let [.., height, width] = target.grid.lengths.map(|length| length as u64);
        match (self.stage, target.stage) {
            (Stage::GradientOfOutput, _) => start("winograd_measure_gradient"),
            (_, Stage::GradientOfOutput) => start("winograd_measure_for_taps"),
            _ => start("winograd_measure_for_outputs").value(height).value(width),
        }
    }

    /// `period` is the length of the rows' faster mode. Each row stands for a `strip` of them.
    fn launch(
        &self,
        entry: &'static str,
        rows: Range<usize>,
        [period, strip]: [usize; 2],
        points: &Points,
        device: &DeviceProperties,
    ) -> Launch {
        let ([channels, across], size) = (self.counts(), device.group_size());
        let run = match device.class {
            DeviceClass::Cpu => across * if self.along_channels { channels } else { rows.len() },
            DeviceClass::Gpu => 1,
        };
        let (stage, [pad_h, pad_w], epilogue) = match self.stage {
            Stage::Input(pads) => (0, pads, Epilogue::default()),
            Stage::GradientOfOutput => (1, [0, 0], Epilogue::default()),
            Stage::Output(epilogue) => (2, [0, 0], epilogue),
        };
        // Loads of single floats are as fast as vectors, and one kernel then serves every width.
        let stored = if self.lanes == 1 { self.method.tile } else { self.lanes };
        let wide = needs_64_bits(self.grid.reach().max(points.elements()).max(rows.end));
        let program = (epilogue.define(self.method.define(Program::new(&SOURCE)), DataType::Float))
            .define("OUT_VEC", stored)
            .flag("OUT_ALONG_CHANNELS", self.along_channels && self.lanes > 1)
            .flag("INDEX_64", wide)
            .define("GROUP_SIZE", size)
            .define("LANES", self.lanes)
            .flag("ALONG_CHANNELS", self.along_channels)
            .define("TARGET_VEC", self.lanes)
            .define("DATA", "f32")
            .define("BLOCK_W", self.method.tile)
            .define("STAGE", stage)
            .define("PAD_W", format_args!("({pad_w})"));
        // Left alone, the assembler would hold the address of every element, and fit one work-group.
        let program = if self.method.is_1d && self.lanes == 1 { program.with_occupancy(2) } else { program };
        let count = channels * across * rows.len();
        let indices = [
            &self.grid.fields()[..],
            &[rows.start, self.tiles[1], pad_h as usize, count, run, points.point_stride],
            &points.strides,
            &[self.grid.vector(COLUMNS, self.method.tile), strip, self.tiles[0], points.halved.unwrap_or(0)],
        ];
        let divisors = [across, period, channels, rows.len()].map(Divisor::new);
        let chunk = index::structure(&divisors, &indices.concat(), wide);
        program.launch(entry, count.div_ceil(run * size), size).bytes(chunk)
    }
}
