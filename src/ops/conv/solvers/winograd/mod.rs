//! Winograd's method in float. For an output of a 3x3 filter it takes 4 products with tiles of 4x4 points, and 2.25
//! with 6x6, where the direct method takes 9. For a 5x5 filter it takes 9 in place of 25.
//!
//! The filters and a chunk of the images are transformed into the workspace, and meet in one batched matrix product.
//! An Inf or NaN makes non-finite every output that depends on it, but can also reach the others of the same tile or
//! filter, and an Inf can come out as NaN.

mod filters;
mod images;
mod points;

use self::filters::Filters;
use self::images::{Image, Stage};
use self::points::{Method, Points};
use super::lines::Grid;
use super::{Algorithm, Candidate, Declined, Solver};
use crate::ops::common::epilogue::Factor;
use crate::ops::common::rates::Rates;
use crate::ops::conv::problem::{Direction, Problem, SpatialAxis};
use crate::ops::gemm::loops::LEAST_PREPARED_ROWS;
use crate::ops::gemm::{schedule, Estimate, Gemm};
use crate::runtime::{Buffer, DeviceClass, DeviceFacts, Place, Plan, TensorCores};
use crate::tensor::DataType;

pub const SMALL_TILES: Solver = Solver {
    id: 7,
    name: "ConvWinograd",
    algorithm: Algorithm::Winograd,
    candidates: |problem, device| candidates(problem, device, 4),
};

pub const LARGE_TILES: Solver = Solver {
    id: 10,
    name: "ConvWinograd6x6",
    algorithm: Algorithm::Winograd,
    candidates: |problem, device| candidates(problem, device, 6),
};

/// With fewer terms than this, the rounding in large tiles' transforms would pass the bound of a direct sum.
const LEAST_TERMS_FOR_LARGE_TILES: usize = 9 * 64;

/// With fewer channels the transforms cost more than the products save.
const LEAST_CHANNELS: usize = 16;
const MOST_PAD: usize = 1 << 16;
/// Each chunk is three launches.
const MOST_CHUNKS: usize = 1024;

/// NVIDIA's driver does not report the L2 cache. About this much of it keeps data while the images stream through.
const GPU_CACHE_BYTES_PER_UNIT: usize = 128 << 10;

/// Like any convolution's, the products prefer the kernels that other layers have built.
const ESTIMATE: Estimate = schedule::Schedule::surcharged_microseconds;

const FACTORS: [Factor; 2] = [Factor::Scalar("alpha"), Factor::Scalar("beta")];

macro_rules! source {
    ($name:literal, $file:literal) => {
        Source {
            name: $name,
            parts: &[
                crate::ops::common::TYPES_H,
                crate::ops::common::index::INDEX_H,
                crate::ops::activation::ACTIVATION_H,
                crate::ops::common::epilogue::EPILOGUE_H,
                crate::ops::conv::solvers::lines::LINES_H,
                include_str!("transforms.h"),
                include_str!($file),
            ],
        }
    };
}
use source;

/// The method whose tiles have this many points along a side.
fn method(problem: &Problem, device: &DeviceFacts, side: usize) -> Result<Method, Declined> {
    let [depth, plane @ ..] = problem.axes;
    let (filter, is_large) = (plane[0].filter, side > 4);
    // The gradient of a 5x5 filter would lose too many digits.
    let has_transforms = filter == 3 || (filter == 5 && is_large && problem.direction != Direction::BackwardWeights);
    if [problem.x, problem.w, problem.y].iter().any(|t| t.data_type != DataType::Float || t.channel_vector != 1) {
        Err("the tensors are not all float, or have a vector layout")
    } else if depth != SpatialAxis::UNIT || plane.iter().any(|a| [a.filter, a.stride, a.dilation] != [filter, 1, 1]) {
        Err("the filter is not square, with a stride and dilation of 1")
    } else if !has_transforms {
        Err("it has no transforms for this filter and direction")
    } else if problem.groups > 1 || problem.inputs.min(problem.outputs) < LEAST_CHANNELS {
        Err("there are groups, or few channels")
    } else if plane.iter().any(|axis| axis.pad > MOST_PAD) || !Gemm::takes_length(problem.inputs.max(problem.outputs)) {
        Err("the padding or the channel count is too large")
    } else if problem.epilogue.is_per_position() {
        Err("the fused batch norm has parameters for each position")
    } else if is_large && problem.terms() < LEAST_TERMS_FOR_LARGE_TILES {
        Err("the sums are too short to hide the transforms' rounding")
    } else if is_large && device.allows_tf32 && device.tensor_cores != TensorCores::None {
        Err("its transforms would magnify TF32's errors")
    } else {
        Ok(Method { tile: side + 1 - filter, filter })
    }
}

fn candidates(problem: &Problem, device: &DeviceFacts, side: usize) -> Result<Vec<Candidate>, Declined> {
    let method = method(problem, device, side)?;
    let whole = Schedule::new(problem, device, method);
    // The most that is allowed, and sizes whose chunks stay in the cache.
    let limit = problem.tensor_bytes().saturating_mul(2);
    let filter_bytes = whole.layout(Buffer::Null.into())[0].end().offset;
    let budgets = [limit, filter_bytes + device.cache_bytes / 4, filter_bytes + device.cache_bytes / 16];
    let mut schedules: Vec<Schedule> =
        budgets.iter().filter_map(|&bytes| whole.within(bytes.min(limit), device)).collect();
    schedules.dedup_by_key(|schedule| schedule.chunks());
    if schedules.is_empty() {
        return Err("no chunk of the images fits in a workspace of twice the tensors");
    }
    let candidate = |schedule: Schedule| Candidate {
        config: format!("f{}-chunks{}", method.tile, schedule.chunks()),
        microseconds: schedule.microseconds(device) * (1.0 + schedule.surcharge(device)),
        workspace_bytes: schedule.workspace_bytes(),
        append: Box::new(move |plan, device, workspace| schedule.append_to(plan, device, workspace)),
    };
    Ok(schedules.into_iter().map(candidate).collect())
}

#[derive(Clone, Copy, Debug)]
struct Schedule {
    direction: Direction,
    method: Method,
    filters: Filters,
    /// The one that is read in overlapping tiles, and the one that is cut into tiles.
    images: [Image; 2],
    row_tiles: usize,
    /// Rows of tiles in the whole batch, and in one chunk.
    rows: usize,
    chunk_rows: usize,
}

impl Schedule {
    fn new(problem: &Problem, device: &DeviceFacts, method: Method) -> Self {
        let x = ("x", Grid { lengths: problem.x_lengths(), strides: problem.x.strides });
        let y = ("y", Grid { lengths: problem.y_lengths(), strides: problem.y.strides });
        let pads = [1, 2].map(|axis| problem.axes[axis].pad as isize);
        let (source, pads, target, last_stage) = match problem.direction {
            Direction::Forward => (x, pads, y, Stage::Output(problem.epilogue)),
            Direction::BackwardData => {
                (y, pads.map(|pad| method.filter as isize - 1 - pad), x, Stage::Output(problem.epilogue))
            }
            Direction::BackwardWeights => (x, pads, y, Stage::GradientOfOutput),
        };
        let tiles = [3, 4].map(|axis| target.1.lengths[axis].div_ceil(method.tile));
        let images = [(source, Stage::Input(pads)), (target, last_stage)]
            .map(|((role, grid), stage)| Image::new(role, grid, stage, method, tiles, device));
        let (direction, rows) = (problem.direction, problem.batch * tiles[0]);
        Self {
            direction,
            method,
            filters: Filters::of(problem, method),
            images,
            row_tiles: tiles[1],
            rows,
            chunk_rows: 1,
        }
    }

    /// The chunks that waste least, of those whose workspace is no larger than `bytes`.
    fn within(&self, bytes: usize, device: &DeviceFacts) -> Option<Self> {
        let with = |chunk_rows| Self { chunk_rows, ..*self };
        let fits = |s: &Self| Gemm::takes_length(s.chunk_rows * s.row_tiles) && s.workspace_bytes() <= bytes;
        let row_bytes = self
            .row_tiles
            .checked_mul(4 * self.method.points() * self.images.iter().map(Image::channels).sum::<usize>())?;
        let fewest = self.rows.div_ceil((bytes / row_bytes).max(1));
        let even = (fewest..=self.rows.min(MOST_CHUNKS)).map(|chunks| with(self.rows.div_ceil(chunks))).find(fits)?;
        // The product pads the tiles to whole blocks and costs about one block to start. A GPU's loads want fours.
        let (block, multiple) = if device.class == DeviceClass::Cpu { (16, 1) } else { (128, 4) };
        let blocks = |rows: usize| match rows * self.row_tiles {
            0 => 0,
            tiles => (tiles.div_ceil(block) + 1) * if tiles.is_multiple_of(multiple) { 2 } else { 3 },
        };
        let cost = |s: &Self| self.rows / s.chunk_rows * blocks(s.chunk_rows) + blocks(self.rows % s.chunk_rows);
        let near = even.chunk_rows.saturating_sub(8).max(1)..=self.rows.min(even.chunk_rows + 8);
        near.map(with).filter(|s| fits(s) && s.chunks() <= MOST_CHUNKS).min_by_key(cost)
    }

    fn chunks(&self) -> usize {
        self.rows.div_ceil(self.chunk_rows)
    }

    /// The points of the filters and of the two images.
    fn layout(&self, workspace: Place) -> [Points; 3] {
        let filters = self.filters.points(workspace);
        let source = self.images[0].points(filters.end(), self.chunk_rows);
        [filters, source, self.images[1].points(source.end(), self.chunk_rows)]
    }

    fn workspace_bytes(&self) -> usize {
        self.layout(Buffer::Null.into())[2].end().offset
    }

    fn product(&self, [filters, source, target]: [Points; 3], rows: usize, is_first: bool) -> Gemm {
        let ([read, written], tiles) = (self.images.each_ref().map(Image::channels), rows * self.row_tiles);
        let ([rows, columns, depth], [a, b, c], accumulates) = match self.direction {
            Direction::Forward => ([written, tiles, read], [filters, source, target], false),
            Direction::BackwardData => ([written, tiles, read], [filters.transposed(), source, target], false),
            Direction::BackwardWeights => ([written, read, tiles], [target, source.transposed(), filters], !is_first),
        };
        let (alpha, beta) = (Factor::Constant(1.0), Factor::Constant(f32::from(accumulates)));
        Gemm {
            rows,
            columns,
            depth,
            batch: self.method.points(),
            a: a.matrix(),
            b: b.matrix(),
            c: c.matrix(),
            alpha,
            beta,
        }
    }

    fn microseconds(&self, device: &DeviceFacts) -> f64 {
        let (rates, layout) = (Rates::of(device), self.layout(Buffer::Null.into()));
        // A transform moves the points, and about a third as much of the tensor. A CPU's cache holds the points.
        let thirds = if device.class == DeviceClass::Cpu { 2 } else { 4 };
        let transform = |points: &Points, lanes: usize| {
            let cpu_cycles = if device.class == DeviceClass::Cpu { 4.0 / lanes as f64 } else { 0.0 };
            let arithmetic = points.floats() as f64 * cpu_cycles / (device.compute_units as f64 * rates.cycles);
            rates.pass(points.floats() * size_of::<f32>() * thirds / 3).hypot(arithmetic)
        };
        let images = transform(&layout[1], self.images[0].lanes) + transform(&layout[2], self.images[1].lanes);
        let product = |rows| self.product(layout, rows, true).microseconds(device, ESTIMATE);
        let (whole, rest) = (self.rows / self.chunk_rows, self.rows % self.chunk_rows);
        let products = whole as f64 * product(self.chunk_rows) + if rest > 0 { product(rest) } else { 0.0 };
        // Filters that do not stay in the cache come from memory for each chunk, and their gradient also goes back.
        let cache_bytes = match device.class {
            DeviceClass::Cpu => device.cache_bytes / 4,
            DeviceClass::Gpu => device.compute_units * GPU_CACHE_BYTES_PER_UNIT,
        };
        let trips = usize::from(layout[0].end().offset > cache_bytes)
            * (1 + usize::from(self.direction == Direction::BackwardWeights));
        let filters = transform(&layout[0], 2) * (1 + trips * self.chunks()) as f64;
        filters + images * self.rows as f64 / self.chunk_rows as f64 + products
    }

    /// Beside tensor cores, the part of its time that it must gain to pay for its builds. Large tiles share their
    /// transforms across a network, and long chunks in whole vectors run on the products' common kernels.
    fn surcharge(&self, device: &DeviceFacts) -> f64 {
        let least_tiles = self.images.iter().map(Image::channels).fold(LEAST_PREPARED_ROWS, usize::max);
        let is_common = |rows: usize| rows * self.row_tiles >= least_tiles && (rows * self.row_tiles).is_multiple_of(4);
        let last_rows = self.rows - (self.chunks() - 1) * self.chunk_rows;
        match device.tensor_cores {
            TensorCores::None => 0.0,
            _ if self.method.side() > 4 && is_common(self.chunk_rows) && is_common(last_rows) => 0.05,
            _ => 0.6,
        }
    }

    fn append_to(&self, plan: &mut Plan, device: &DeviceFacts, workspace: Place) {
        let (layout, is_weights) = (self.layout(workspace), self.direction == Direction::BackwardWeights);
        let filters = self.filters.launch(&layout[0], device);
        plan.launches.extend((!is_weights).then(|| filters.clone()));
        for first in (0..self.rows).step_by(self.chunk_rows) {
            let rows = first..self.rows.min(first + self.chunk_rows);
            let [source, target] = [0, 1].map(|i| self.images[i].launch(rows.clone(), &layout[i + 1], device));
            plan.push(source);
            plan.launches.extend(is_weights.then(|| target.clone()));
            self.product(layout, rows.len(), first == 0).append_best(plan, device, ESTIMATE);
            plan.launches.extend((!is_weights).then_some(target));
        }
        plan.launches.extend(is_weights.then_some(filters));
    }
}
