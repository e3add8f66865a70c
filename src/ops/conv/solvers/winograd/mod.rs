//! Winograd's F(2x2, 3x3) for float: 16 products for four outputs, where the direct method takes 36.
//!
//! The filters and a chunk of the images are transformed into the workspace, and meet in one batched matrix product.
//! An Inf or NaN makes non-finite every output that depends on it, but can also reach the others of the same tile or
//! filter, and an Inf can come out as NaN.

mod filters;
mod images;
mod points;

use self::filters::Filters;
use self::images::{Image, Stage};
use self::points::{Points, POINTS};
use super::lines::Grid;
use super::{Algorithm, Candidate, Declined, Solver};
use crate::ops::common::epilogue::Factor;
use crate::ops::common::rates::Rates;
use crate::ops::conv::problem::{Direction, Problem, SpatialAxis};
use crate::ops::gemm::Gemm;
use crate::runtime::{Buffer, DeviceClass, DeviceFacts, Place, Plan};
use crate::tensor::DataType;

pub const SOLVER: Solver = Solver { id: 7, name: "ConvWinograd", algorithm: Algorithm::Winograd, candidates };

/// With fewer channels the transforms cost more than the products save.
const LEAST_CHANNELS: usize = 16;
const MOST_PAD: usize = 1 << 16;
/// Each chunk is three launches.
const MOST_CHUNKS: usize = 1024;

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
                include_str!($file),
            ],
        }
    };
}
use source;

fn check(problem: &Problem) -> Result<(), Declined> {
    let [depth, plane @ ..] = problem.axes;
    if [problem.x, problem.w, problem.y].iter().any(|t| t.data_type != DataType::Float || t.channel_vector != 1) {
        Err("the tensors are not all float, or have a vector layout")
    } else if depth != SpatialAxis::UNIT || plane.iter().any(|a| [a.filter, a.stride, a.dilation] != [3, 1, 1]) {
        Err("the filter is not 3x3 with a stride and dilation of 1")
    } else if problem.groups > 1 || problem.inputs.min(problem.outputs) < LEAST_CHANNELS {
        Err("there are groups, or few channels")
    } else if plane.iter().any(|axis| axis.pad > MOST_PAD) || !Gemm::takes_length(problem.inputs.max(problem.outputs)) {
        Err("the padding or the channel count is too large")
    } else if problem.epilogue.is_per_position() {
        Err("the fused batch norm has parameters for each position")
    } else {
        Ok(())
    }
}

fn candidates(problem: &Problem, device: &DeviceFacts) -> Result<Vec<Candidate>, Declined> {
    check(problem)?;
    let whole = Schedule::new(problem, device);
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
        config: format!("f2-chunks{}", schedule.chunks()),
        microseconds: schedule.microseconds(device),
        workspace_bytes: schedule.workspace_bytes(),
        append: Box::new(move |plan, device, workspace| schedule.append_to(plan, device, workspace)),
    };
    Ok(schedules.into_iter().map(candidate).collect())
}

#[derive(Clone, Copy, Debug)]
struct Schedule {
    direction: Direction,
    filters: Filters,
    /// The one that is read in overlapping tiles, and the one that is cut into tiles.
    images: [Image; 2],
    row_tiles: usize,
    /// Rows of tiles in the whole batch, and in one chunk.
    rows: usize,
    chunk_rows: usize,
}

impl Schedule {
    fn new(problem: &Problem, device: &DeviceFacts) -> Self {
        let x = ("x", Grid { lengths: problem.x_lengths(), strides: problem.x.strides });
        let y = ("y", Grid { lengths: problem.y_lengths(), strides: problem.y.strides });
        let pads = [1, 2].map(|axis| problem.axes[axis].pad as isize);
        let (source, pads, target, last_stage) = match problem.direction {
            Direction::Forward => (x, pads, y, Stage::Output(problem.epilogue)),
            Direction::BackwardData => (y, pads.map(|pad| 2 - pad), x, Stage::Output(problem.epilogue)),
            Direction::BackwardWeights => (x, pads, y, Stage::GradientOfOutput),
        };
        let tiles = [3, 4].map(|axis| target.1.lengths[axis].div_ceil(2));
        let images = [(source, Stage::Input(pads)), (target, last_stage)]
            .map(|((role, grid), stage)| Image::new(role, grid, stage, tiles, device));
        let (direction, rows) = (problem.direction, problem.batch * tiles[0]);
        Self { direction, filters: Filters::of(problem), images, row_tiles: tiles[1], rows, chunk_rows: 1 }
    }

    /// The chunks that waste least, of those whose workspace is no larger than `bytes`.
    fn within(&self, bytes: usize, device: &DeviceFacts) -> Option<Self> {
        let with = |chunk_rows| Self { chunk_rows, ..*self };
        let fits = |s: &Self| Gemm::takes_length(s.chunk_rows * s.row_tiles) && s.workspace_bytes() <= bytes;
        let row_bytes =
            self.row_tiles.checked_mul(4 * POINTS * self.images.iter().map(Image::channels).sum::<usize>())?;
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
        Gemm { rows, columns, depth, batch: POINTS, a: a.matrix(), b: b.matrix(), c: c.matrix(), alpha, beta }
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
        let product = |rows| self.product(layout, rows, true).microseconds(device);
        let (whole, rest) = (self.rows / self.chunk_rows, self.rows % self.chunk_rows);
        let products = whole as f64 * product(self.chunk_rows) + if rest > 0 { product(rest) } else { 0.0 };
        // Filters that do not stay in the cache come from memory for each chunk.
        let stays = layout[0].end().offset <= device.cache_bytes / 4 || device.class == DeviceClass::Gpu;
        let filters = transform(&layout[0], 2) * if stays { 1.0 } else { 1.0 + self.chunks() as f64 };
        filters + images * self.rows as f64 / self.chunk_rows as f64 + products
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
            self.product(layout, rows.len(), first == 0).append_to(plan, device);
            plan.launches.extend((!is_weights).then_some(target));
        }
        plan.launches.extend(is_weights.then_some(filters));
    }
}
