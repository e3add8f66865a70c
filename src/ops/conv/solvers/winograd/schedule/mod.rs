//! Cuts the batch into chunks, lays out the workspace, and gives the launches.

mod cost;

use num_integer::gcd;

use super::filters::Filters;
use super::guard::{self, Flags, MEASURES};
use super::images::{Image, Stage};
use super::points::{Method, Points};
use crate::gemm::contraction::{Contraction, Mode, COLUMNS, HALVES_RUN, K, ROWS};
use crate::gemm::{self, Estimate, Gemm};
use crate::ops::conv::problem::{Direction, Problem};
use crate::ops::conv::solvers::implicit_gemm::lowering::lower;
use crate::ops::conv::solvers::lines::Grid;
use crate::runtime::Factor;
use crate::runtime::{Buffer, BufferOffset, DeviceClass, DeviceProperties, Plan};

/// Each chunk is three launches.
const MOST_CHUNKS: usize = 1024;

/// Like any convolution's, the GEMMs prefer the kernels that other layers have built.
const ESTIMATE: Estimate = gemm::schedule::Schedule::penalised_microseconds;

#[derive(Clone, Debug)]
pub struct Schedule {
    direction: Direction,
    method: Method,
    filters: Filters,
    /// The one that is read in overlapping tiles, and the one that is cut into tiles.
    images: [Image; 2],
    row_tiles: usize,
    /// Rows of tiles in the whole batch, and in one chunk.
    rows: usize,
    chunk_rows: usize,
    /// For 1-D tiles, the rows from what one row of the filter reads to what the next does.
    batch: usize,
    /// What runs in its place if the guard says so.
    implicit_gemm: Contraction,
}

impl Schedule {
    /// `None` if the kernels cannot count that far, or if halves would not fill whole runs along K.
    pub fn new(problem: &Problem, device: &DeviceProperties, method: Method) -> Option<Self> {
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
        let (direction, batch) = (problem.direction, problem.batch);
        let rows = batch * if method.is_1d { target.1.lengths[3] } else { tiles[0] };
        (rows + batch * method.filter).checked_mul(tiles[1]).filter(|&tiles| Gemm::takes_length(tiles))?;
        let k = if direction == Direction::BackwardWeights { batch * tiles[1] } else { images[0].channels() };
        if method.in_halves && !k.is_multiple_of(HALVES_RUN) {
            return None;
        }
        Some(Self {
            direction,
            method,
            filters: Filters::of(problem, method),
            images,
            row_tiles: tiles[1],
            rows,
            chunk_rows: 1,
            batch,
            implicit_gemm: lower(problem, ["x", "w", "y"].map(BufferOffset::from))?.pop()?,
        })
    }

    /// The chunks that waste least, of those whose workspace is no larger than `bytes`.
    pub fn within(&self, bytes: usize, device: &DeviceProperties) -> Option<Self> {
        let with = |chunk_rows| Self { chunk_rows, ..self.clone() };
        let fits = |s: &Self| s.layout(Buffer::Null.into())[2].end().offset <= bytes;
        let row_bytes = self
            .row_tiles
            .checked_mul(4 * self.method.points() * self.images.iter().map(Image::channels).sum::<usize>())?;
        let fewest = self.rows.div_ceil((bytes / row_bytes).max(1));
        let has_runs = self.method.in_halves && self.direction == Direction::BackwardWeights;
        let unit = if has_runs { HALVES_RUN / gcd(HALVES_RUN, self.row_tiles) } else { 1 };
        let evenly = |chunks| with(self.rows.div_ceil(chunks).next_multiple_of(unit));
        let even = (fewest..=self.rows.min(MOST_CHUNKS)).map(evenly).find(fits)?;
        // The GEMM pads the tiles to whole blocks and costs about one block to start. A GPU's loads want fours.
        let (block, multiple) = if device.class == DeviceClass::Cpu { (16, 1) } else { (128, 4) };
        let blocks = |rows: usize| match rows * self.row_tiles {
            0 => 0,
            tiles => (tiles.div_ceil(block) + 1) * if tiles.is_multiple_of(multiple) { 2 } else { 3 },
        };
        let cost = |s: &Self| self.rows / s.chunk_rows * blocks(s.chunk_rows) + blocks(self.rows % s.chunk_rows);
        let near = even.chunk_rows.saturating_sub(8).max(1)..=self.rows.min(even.chunk_rows + 8);
        near.filter(|rows| rows % unit == 0)
            .map(with)
            .filter(|s| fits(s) && s.chunks() <= MOST_CHUNKS)
            .min_by_key(cost)
            .filter(|s| !s.method.in_halves || s.has_gemms(device))
    }

    pub fn chunks(&self) -> usize {
        self.rows.div_ceil(self.chunk_rows)
    }

    /// The rows that a chunk reads beyond its own.
    fn halo(&self) -> usize {
        (self.method.taps() - 1) * self.batch
    }

    /// The points of the filters and of the two images.
    fn layout(&self, start: BufferOffset) -> [Points; 3] {
        let rows = [self.chunk_rows + self.halo(), self.chunk_rows];
        let filters = self.filters.as_multiplied().points(start, self.method.points() * self.method.taps());
        self.matrices(filters, rows, self.method.points())
    }

    /// The guard's matrices, for the whole batch. They are done with before the images' points overwrite them.
    fn measures(&self, start: BufferOffset) -> [Points; 3] {
        let rows = self.images.each_ref().map(Image::measured_rows);
        self.matrices(self.filters.points(start.after(self.filter_bytes()), MEASURES), rows, MEASURES)
    }

    fn matrices(&self, filters: Points, rows: [usize; 2], count: usize) -> [Points; 3] {
        let source = self.images[0].points(filters.end(), rows[0], count);
        [filters, source, self.images[1].points(source.end(), rows[1], count)]
    }

    pub fn filter_bytes(&self) -> usize {
        self.layout(Buffer::Null.into())[0].end().offset
    }

    pub fn workspace_bytes(&self) -> usize {
        let start = Flags(Buffer::Null.into()).end();
        self.layout(start)[2].end().offset.max(self.measures(start)[2].end().offset)
    }

    fn gemm(&self, [filters, source, target]: [Points; 3], rows: usize, is_first: bool) -> Gemm {
        let ([read, written], tiles) = (self.images.each_ref().map(Image::channels), rows * self.row_tiles);
        let ([rows, columns, k], [a, b, c], accumulates) = match self.direction {
            Direction::BackwardData if filters.halved.is_none() => {
                ([written, tiles, read], [filters.transposed(), source, target], false)
            }
            Direction::Forward | Direction::BackwardData => ([written, tiles, read], [filters, source, target], false),
            Direction::BackwardWeights => ([written, read, tiles], [target, source.transposed(), filters], !is_first),
        };
        let (alpha, beta) = (Factor::Constant(1.0), Factor::Constant(f32::from(accumulates)));
        Gemm { rows, columns, k, batch: source.count, a: a.matrix(), b: b.matrix(), c: c.matrix(), alpha, beta }
    }

    /// The layout as the transforms of the inputs and the GEMM take it.
    fn operands(&self, start: BufferOffset) -> [Points; 3] {
        let [filters, source, target] = self.layout(start);
        match self.direction {
            _ if !self.method.in_halves => [filters, source, target],
            Direction::BackwardWeights => [filters, source.in_halves(1), target.in_halves(1)],
            _ => [filters.in_halves(1), source.in_halves(0), target],
        }
    }

    /// A chunk's. For 1-D tiles, the filter's rows are a further mode.
    fn products(&self, operands: [Points; 3], rows: usize, is_first: bool) -> Contraction {
        let (gemm, [filters, source, _]) = (self.gemm(operands, rows, is_first), operands);
        let (in_halves, is_weights) = (self.method.in_halves, self.direction == Direction::BackwardWeights);
        let k = if in_halves { 2 * gemm.k } else { gemm.k };
        let mut c = Contraction { in_halves, is_amplified: true, ..Gemm { k, ..gemm }.contraction() };
        let tap_tiles = self.batch * self.row_tiles * if in_halves && is_weights { 2 } else { 1 };
        let (in_filters, in_source) = (source.count * filters.point_stride, tap_tiles * source.strides[1]);
        if self.method.is_1d && is_weights {
            c.indices[COLUMNS].push(Mode::new(self.method.filter, [0, in_source, in_filters]));
            c.channels = ROWS;
        } else if self.method.is_1d {
            c.indices[K].push(Mode::new(self.method.filter, [in_filters, in_source, 0]));
            // Then the tiles become rows, and a GEMM's tile can be as narrow as the filters are few.
            c.channels = if in_halves { COLUMNS } else { c.channels };
        }
        c
    }

    fn last_rows(&self) -> usize {
        self.rows - (self.chunks() - 1) * self.chunk_rows
    }

    /// Only TMA reads halves, and it cannot follow every stride.
    fn has_gemms(&self, device: &DeviceProperties) -> bool {
        let operands = self.operands(Buffer::Null.into());
        let has_gemm = |rows| gemm::schedules(&self.products(operands, rows, true), device).next().is_some();
        has_gemm(self.chunk_rows) && has_gemm(self.last_rows())
    }

    fn guard_gemm(&self, measures: [Points; 3]) -> Gemm {
        self.gemm(measures, self.images[0].measured_rows(), true)
    }

    pub fn append_to(&self, plan: &mut Plan, device: &DeviceProperties, workspace: BufferOffset) {
        let (flags, is_weights) = (Flags(workspace), self.direction == Direction::BackwardWeights);
        let (layout, skip) = (self.operands(flags.end()), flags.skips_winograd());
        self.append_guard(plan, device, flags);
        if self.method.in_halves && !is_weights {
            plan.push(self.filters.as_multiplied().spread(&layout[0], skip, device));
        }
        for first in (0..self.rows).step_by(self.chunk_rows) {
            let rows = first..self.rows.min(first + self.chunk_rows);
            plan.push(self.images[0].transform(first..rows.end + self.halo(), &layout[1], skip, device));
            let target = self.images[1].transform(rows.clone(), &layout[2], skip, device);
            plan.launches.extend(is_weights.then(|| target.clone()));
            fastest(self.products(layout, rows.len(), first == 0), skip, device).append_on_scratch(plan, device);
            plan.launches.extend((!is_weights).then_some(target));
        }
        plan.launches.extend(is_weights.then(|| self.filters.gather(&layout[0], skip, device)));

        let implicit_gemm = Contraction { skip: flags.skips_implicit_gemm(), ..self.implicit_gemm.clone() };
        let free = self.workspace_bytes() - (flags.end().offset - workspace.offset);
        gemm::fastest(&implicit_gemm, device, ESTIMATE, free).append_to(plan, device, flags.end());
    }

    fn append_guard(&self, plan: &mut Plan, device: &DeviceProperties, flags: Flags) {
        let ([source, target], measures) = (&self.images, self.measures(flags.end()));
        let program = |reach| self.filters.program(reach, device);
        if self.method.in_halves {
            plan.push(program(0).launch("winograd_clear_bounds", 1, device.group_size()).location(flags.0));
        }
        plan.push(source.measure(&measures[1], target, flags, device));
        let results = if self.direction == Direction::BackwardWeights {
            plan.push(target.measure(&measures[2], target, flags, device));
            &measures[0]
        } else {
            plan.push(self.filters.measure(&self.layout(flags.end())[0], &measures[0], flags, device));
            &measures[2]
        };
        let gemm = self.guard_gemm(measures);
        fastest(gemm.contraction(), Buffer::Null.into(), device).append_on_scratch(plan, device);
        let counts = [gemm.rows, gemm.columns, gemm.k];
        plan.push(guard::judge(&program(results.elements()), results, counts, flags, device));
    }
}

fn fastest(c: Contraction, skip: BufferOffset, device: &DeviceProperties) -> gemm::schedule::Schedule {
    gemm::fastest(&Contraction { skip, ..c }, device, ESTIMATE, usize::MAX)
}
