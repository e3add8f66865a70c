//! Cuts the batch into chunks, lays out the workspace, and gives the cost and the launches.

use super::filters::Filters;
use super::guard::{self, Flags, MEASURES};
use super::images::{Image, Stage};
use super::points::{Method, Points};
use crate::gemm::arch::{ComputeUnit, Rates};
use crate::gemm::contraction::{Contraction, Mode, COLUMNS, K, ROWS};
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
    /// `None` if the kernels cannot count that far.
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
        let even = (fewest..=self.rows.min(MOST_CHUNKS)).map(|chunks| with(self.rows.div_ceil(chunks))).find(fits)?;
        // The GEMM pads the tiles to whole blocks and costs about one block to start. A GPU's loads want fours.
        let (block, multiple) = if device.class == DeviceClass::Cpu { (16, 1) } else { (128, 4) };
        let blocks = |rows: usize| match rows * self.row_tiles {
            0 => 0,
            tiles => (tiles.div_ceil(block) + 1) * if tiles.is_multiple_of(multiple) { 2 } else { 3 },
        };
        let cost = |s: &Self| self.rows / s.chunk_rows * blocks(s.chunk_rows) + blocks(self.rows % s.chunk_rows);
        let near = even.chunk_rows.saturating_sub(8).max(1)..=self.rows.min(even.chunk_rows + 8);
        near.map(with).filter(|s| fits(s) && s.chunks() <= MOST_CHUNKS).min_by_key(cost)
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
        self.matrices(self.filters.points(start, self.method.points() * self.method.taps()), rows, self.method.points())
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
            Direction::Forward => ([written, tiles, read], [filters, source, target], false),
            Direction::BackwardData => ([written, tiles, read], [filters.transposed(), source, target], false),
            Direction::BackwardWeights => ([written, read, tiles], [target, source.transposed(), filters], !is_first),
        };
        let (alpha, beta) = (Factor::Constant(1.0), Factor::Constant(f32::from(accumulates)));
        Gemm { rows, columns, k, batch: source.count, a: a.matrix(), b: b.matrix(), c: c.matrix(), alpha, beta }
    }

    /// A chunk's. For 1-D tiles, the filter's rows are a further mode.
    fn products(&self, layout: [Points; 3], rows: usize, is_first: bool) -> Contraction {
        let (mut c, [filters, source, _]) = (self.gemm(layout, rows, is_first).contraction(), layout);
        let (in_filters, in_source) =
            (source.count * filters.point_stride, self.batch * self.row_tiles * source.strides[1]);
        match self.direction {
            _ if !self.method.is_1d => {}
            Direction::BackwardWeights => {
                c.indices[COLUMNS].push(Mode::new(self.method.filter, [0, in_source, in_filters]));
                c.channels = ROWS;
            }
            _ => c.indices[K].push(Mode::new(self.method.filter, [in_filters, in_source, 0])),
        }
        c
    }

    fn guard_gemm(&self, measures: [Points; 3]) -> Gemm {
        self.gemm(measures, self.images[0].measured_rows(), true)
    }

    pub fn microseconds(&self, device: &DeviceProperties) -> f64 {
        let (rates, layout) = (Rates::of(device), self.layout(Buffer::Null.into()));
        // A transform moves the points, and about a third as much of the tensor. A CPU's cache holds the points.
        let thirds = if device.class == DeviceClass::Cpu { 2 } else { 4 };
        let transform = |points: &Points, lanes: usize| {
            let cpu_cycles = if device.class == DeviceClass::Cpu { 4.0 / lanes as f64 } else { 0.0 };
            let arithmetic = points.floats() as f64 * cpu_cycles / (device.compute_units as f64 * rates.cycles);
            rates.pass(points.floats() * size_of::<f32>() * thirds / 3).hypot(arithmetic)
        };
        let images = transform(&layout[1], self.images[0].lanes) + transform(&layout[2], self.images[1].lanes);
        let gemm = |c: Contraction| fastest(c, Buffer::Null.into(), device).microseconds(device);
        let chunk = |rows| if rows > 0 { gemm(self.products(layout, rows, true)) } else { 0.0 };
        let gemms = (self.rows / self.chunk_rows) as f64 * chunk(self.chunk_rows) + chunk(self.rows % self.chunk_rows);
        // Filters that do not stay in the cache come from memory for each chunk, and their gradient also goes back.
        let cache_bytes = device.compute_units * ComputeUnit::of(device).cache_bytes;
        let trips = usize::from(layout[0].end().offset > cache_bytes)
            * (1 + usize::from(self.direction == Direction::BackwardWeights));
        let filters = transform(&layout[0], 2) * (1 + trips * self.chunks()) as f64;
        // The guard reads the inputs. Its judge is a launch, and so is the implicit GEMM that does not run.
        let measures = self.measures(Buffer::Null.into());
        let inputs = &measures[1..=1 + usize::from(self.direction == Direction::BackwardWeights)];
        let reading = |input: &Points| rates.pass(input.point_stride * self.method.tile.pow(2) * size_of::<f32>());
        let guard = inputs.iter().map(reading).sum::<f64>()
            + gemm(self.guard_gemm(measures).contraction())
            + 2.0 * rates.launch;
        // A GPU runs partly empty at the end of each of these many launches.
        let draining = if device.class == DeviceClass::Cpu { 1.0 } else { 1.12 };
        draining * (guard + filters + images * self.rows as f64 / self.chunk_rows as f64 + gemms)
    }

    /// Three transforms, and perhaps the GEMM of a chunk.
    pub fn builds(&self, device: &DeviceProperties) -> f64 {
        let (layout, last_rows) = (self.layout(Buffer::Null.into()), self.rows - (self.chunks() - 1) * self.chunk_rows);
        let builds = |rows| fastest(self.products(layout, rows, true), Buffer::Null.into(), device).builds(device);
        3.0 + builds(self.chunk_rows).max(builds(last_rows))
    }

    pub fn append_to(&self, plan: &mut Plan, device: &DeviceProperties, workspace: BufferOffset) {
        let (flags, is_weights) = (Flags(workspace), self.direction == Direction::BackwardWeights);
        let (layout, skip) = (self.layout(flags.end()), flags.skips_winograd());
        self.append_guard(plan, device, flags);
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

    /// The filters are transformed as they are measured.
    fn append_guard(&self, plan: &mut Plan, device: &DeviceProperties, flags: Flags) {
        let ([source, target], measures) = (&self.images, self.measures(flags.end()));
        plan.push(source.measure(&measures[1], target, flags, device));
        let results = if self.direction == Direction::BackwardWeights {
            plan.push(target.measure(&measures[2], target, flags, device));
            &measures[0]
        } else {
            plan.push(self.filters.spread(&self.layout(flags.end())[0], &measures[0], device));
            &measures[2]
        };
        let gemm = self.guard_gemm(measures);
        fastest(gemm.contraction(), Buffer::Null.into(), device).append_on_scratch(plan, device);
        let (program, counts) = (self.filters.program(results.floats(), device), [gemm.rows, gemm.columns, gemm.k]);
        plan.push(guard::judge(&program, results, counts, flags, device));
    }
}

fn fastest(c: Contraction, skip: BufferOffset, device: &DeviceProperties) -> gemm::schedule::Schedule {
    gemm::fastest(&Contraction { skip, ..c }, device, ESTIMATE, usize::MAX)
}
