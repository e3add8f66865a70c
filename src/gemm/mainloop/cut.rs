//! How a GEMM's indices are cut into the boxes that TMA loads, and what a step then costs.

use num_integer::gcd;

use super::patch::{Extents, Patch, PixelMode, Search, Taps, LONGEST_BOX, SWIZZLE_LINES};
use crate::gemm::contraction::{Contraction, Mode, A, B, COLUMNS, K, ROWS};
use crate::gemm::tile::Tile;

/// The elements in a line of local memory, and K of a step.
pub const LINE: usize = 64;
/// The elements in 16 bytes, to which TMA's strides are aligned.
const VECTOR: usize = 8;

/// The depth of one of the MMA instructions that make up a step.
const INSTRUCTION_K: usize = 16;
/// The multiply-adds in a cycle, of the only architecture with TMA.
const MMA_RATE: usize = 2048;
/// A wider tile has an instruction for so many columns too, where neither operand is K-major.
const NARROW_COLUMNS: usize = 192;

/// The least that a consumer takes over a step.
const ISSUE_CYCLES: f64 = 280.0;
/// What TMA takes for a line, and L2 for one of its own while all SMs load.
const LINE_CYCLES: f64 = 2.0;
const L2_CYCLES: f64 = 2.2;
/// Where K is longer than the columns, few SMs load the same line at once.
const DEEP_L2_CYCLES: f64 = 3.1;
/// What TMA takes more for a line that starts within a sector of the cache.
const MISALIGNED_CYCLES: f64 = 1.5;
const SECTOR: usize = 16;

pub struct Cut {
    pub is_k_major: [bool; 2],
    pub boxes_in_tile: [usize; 2],
    /// How much of each index a box takes. A halo along the columns serves several steps, and one along K several
    /// panels of 64 columns.
    pub patches: [Patch; 3],
}

/// What one step takes.
#[derive(Clone, Copy)]
pub struct Step {
    /// The cycles of its MMAs.
    arithmetic: f64,
    /// Of each operand: the lines that it loads, the lines of the cache that each of those touches, and TMA's cycles for each.
    lines: [f64; 2],
    touched: [f64; 2],
    line_cycles: [f64; 2],
    l2_cycles: f64,
}

impl Step {
    pub fn cycles(&self) -> f64 {
        let [loading, from_cache] =
            [self.line_cycles, self.touched].map(|each| self.lines[A] * each[A] + self.lines[B] * each[B]);
        let in_unit = self.arithmetic.max(loading) + 0.48 * self.arithmetic.min(loading);
        (in_unit.powi(8) + (self.l2_cycles * from_cache).powi(8)).powf(0.125)
    }
}

impl Cut {
    /// `None` if an operand has no lines that TMA could read.
    pub fn of(c: &Contraction, tile: &Tile) -> Option<Self> {
        let (is_k_major, size) = ([k_is_contiguous(c, A)?, k_is_contiguous(c, B)?], [tile.rows, tile.columns]);
        let (k, has_k_in_line) = (&c.indices[K], is_k_major.contains(&true));
        if has_k_in_line && movement(&k[0]).is_some() {
            return None;
        }
        // A K-major operand is one box, unless the last tile has only one of its panels of rows to load.
        let is_even = |rows: usize| rows <= tile.rows || rows.is_multiple_of(tile.rows);
        let is_whole = [is_k_major[A] && is_even(c.counts()[ROWS]), is_k_major[B]];
        let [rows, columns] = [A, B].map(|x| along_first_mode(&c.indices[x], is_whole[x].then_some(size[x])));
        let with_k = |extents: Extents| {
            let mut cut = Self {
                is_k_major,
                boxes_in_tile: [A, B].map(|x| if is_whole[x] { 1 } else { size[x] / LINE }),
                patches: [rows.clone(), columns.clone(), extents].map(|extents| Patch { extents, halo: None }),
            };
            if is_k_major[B] {
                cut.patches[COLUMNS] = cut.best_patch(c, tile);
            }
            cut
        };
        let all: Vec<Self> = if c.in_halves {
            vec![with_k(only_first(k, LINE))]
        } else if has_k_in_line {
            k_in_line(k).map(with_k).collect()
        } else {
            let plain = with_k(k_across_lines(k, LINE).1);
            let with_halos = plain.with_halos_along_k(c);
            [plain].into_iter().chain(with_halos).collect()
        };
        let cycles = |cut: &Self| cut.column_tiles(c) as f64 * cut.box_count(c, K) as f64 * cut.step(c, tile).cycles();
        all.into_iter().map(|cut| (cycles(&cut), cut)).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, cut)| cut)
    }

    /// Where A's last box of 64 rows starts, if it can end at the edge. It may then overlap the one before.
    pub fn last_row(&self, c: &Contraction) -> Option<usize> {
        // Lines along the rows must not straddle more of the cache's, and the output's vectors must stay aligned.
        let unit = if !self.is_k_major[A] {
            LINE
        } else if c.stored_index() == ROWS {
            VECTOR
        } else {
            1
        };
        c.counts()[ROWS]
            .checked_sub(LINE)
            .filter(|row| self.patches[ROWS].extents[0] == LINE && row.is_multiple_of(unit))
    }

    /// The K that a step's MMAs take.
    pub fn depth(&self) -> usize {
        match self.is_k_major[B] {
            true => self.patches[K].size().next_multiple_of(INSTRUCTION_K).max(LINE / 2),
            false => LINE,
        }
    }

    pub fn box_count(&self, c: &Contraction, index: usize) -> usize {
        self.patches[index].count(c.lengths(index).into_iter())
    }

    pub fn column_tiles(&self, c: &Contraction) -> usize {
        self.box_count(c, COLUMNS).div_ceil(self.boxes_in_tile[B])
    }

    /// The modes of an index, the fastest first. The taps that share a box are consecutive steps.
    pub fn order(&self, index: usize) -> Extents {
        let mut order = self.patches[index].order();
        if let (K, Some((_, taps))) = (index, self.patches[COLUMNS].halo) {
            order[..=taps.mode].rotate_right(1);
        }
        order
    }

    /// The cache lines that a line of a box touches, and the cycles that TMA takes for it.
    fn line_cost(&self, c: &Contraction, operand: usize) -> (f64, f64) {
        let extent = self.patches[if self.is_k_major[operand] { K } else { operand }].extents[0];
        let strides = c.indices.iter().flatten().map(|mode| mode.strides[operand].unsigned_abs());
        let alignment = strides.map(|stride| if stride == 1 { extent } else { stride }).fold(LINE, gcd);
        let straddled = extent.saturating_sub(alignment) as f64 / LINE as f64;
        (1.0 + straddled, LINE_CYCLES + 0.4 * straddled + if alignment < SECTOR { MISALIGNED_CYCLES } else { 0.0 })
    }

    pub fn step(&self, c: &Contraction, tile: &Tile) -> Step {
        let [rows, columns, k] = &self.patches;
        let across = |operand: usize| self.boxes_in_tile[operand] * k.size();
        let a_lines = if self.is_k_major[A] { self.boxes_in_tile[A] * rows.size() } else { across(A) };
        let b_lines =
            if self.is_k_major[B] { columns.size() + columns.halo_lines() } else { across(B) + k.halo_lines() };
        let lines = [a_lines as f64, b_lines as f64 / columns.taps() as f64];
        let is_narrow = self.is_k_major == [false; 2] && self.boxes_in_tile[B] * k.taps() * LINE <= NARROW_COLUMNS;
        let width = if is_narrow { tile.columns.min(NARROW_COLUMNS) } else { tile.columns };
        let depth = if c.in_halves { 3 * LINE / 2 } else { self.depth() };
        let arithmetic = ((tile.rows * width * depth / MMA_RATE) as f64).max(ISSUE_CYCLES);
        let costs = [A, B].map(|operand| self.line_cost(c, operand));
        let l2_cycles = if c.counts()[K] > c.counts()[COLUMNS] { DEEP_L2_CYCLES } else { L2_CYCLES };
        Step { arithmetic, lines, touched: costs.map(|it| it.0), line_cycles: costs.map(|it| it.1), l2_cycles }
    }

    fn best_patch(&self, c: &Contraction, tile: &Tile) -> Patch {
        let Step { arithmetic, lines, .. } = self.step(c, tile);
        let mode = |mode: &Mode| PixelMode { length: mode.length, spacing: spacing(mode), taps: taps_of(c, mode, K) };
        let search = Search {
            modes: c.indices[COLUMNS].iter().map(mode).collect(),
            columns: tile.columns,
            stages: tile.stages,
            arithmetic: (arithmetic / LINE_CYCLES) as usize,
            other_lines: lines[A] as usize,
            is_stored_along: c.stored_index() == COLUMNS,
        };
        search.best()
    }

    /// In a gradient of the weights, a tile may be the taps along one axis. Each reads the same box from a later line.
    /// The steps are whole: the lines that pad A would meet the halo, and 0 times Inf is NaN.
    fn with_halos_along_k(&self, c: &Contraction) -> Vec<Self> {
        let with_halo = |extents: &Extents, number: usize| {
            let mode = &c.indices[K][number];
            let mut taps = taps_of(c, mode, COLUMNS).filter(|it| c.indices[COLUMNS][it.mode].strides[B] > 0)?;
            taps.count = taps.count.div_ceil(taps.count.div_ceil(self.boxes_in_tile[B]));
            let mut patches = self.patches.clone();
            patches[COLUMNS].extents[taps.mode] = taps.count;
            patches[K] = Patch { extents: extents.clone(), halo: Some((number, taps)) };
            let fits = (extents[number] + taps.halo()) * spacing(mode) <= LONGEST_BOX && patches[K].shift() < LINE;
            (fits && patches[K].shift().is_multiple_of(SWIZZLE_LINES)).then_some(Self {
                boxes_in_tile: [self.boxes_in_tile[A], 1],
                patches,
                ..*self
            })
        };
        let all = whole_steps(&c.indices[K], LINE);
        all.iter().flat_map(|extents| (0..extents.len()).filter_map(|number| with_halo(extents, number))).collect()
    }
}

/// The axis along which a mode moves the window, and how far.
pub fn movement(mode: &Mode) -> Option<(usize, isize)> {
    mode.moves.into_iter().enumerate().find(|&(_, moves)| moves != 0)
}

fn spacing(mode: &Mode) -> usize {
    movement(mode).map_or(1, |(_, moves)| moves.unsigned_abs())
}

/// The mode of `index` that moves the window by whole pixels along the axis of this one.
fn taps_of(c: &Contraction, pixel: &Mode, index: usize) -> Option<Taps> {
    let (axis, spacing) = movement(pixel)?;
    let mode = c.indices[index].iter().position(|mode| mode.moves[axis] != 0)?;
    let Mode { length: count, moves, .. } = c.indices[index][mode];
    let applies = moves[axis] % spacing == 0 && c.phases.iter().all(|phase| phase.lengths[mode] == count);
    applies.then_some(Taps { mode, count, distance: (moves[axis] / spacing).unsigned_abs() })
}

/// Whether an operand's lines run along K or along its outer index; `None` if it has no lines.
fn k_is_contiguous(c: &Contraction, operand: usize) -> Option<bool> {
    let is_contiguous = |index: usize| {
        let mode = c.indices[index].first()?;
        Some(mode.strides[operand] == 1 && (operand != c.pixels() || movement(mode).is_none()))
    };
    let (is_k_major, along_outer) = (is_contiguous(K)?, is_contiguous(operand)?);
    (is_k_major != along_outer).then_some(is_k_major)
}

/// Consecutive rows or columns: as many as fit `lines`, or with none, one line's elements.
fn along_first_mode(modes: &[Mode], lines: Option<usize>) -> Extents {
    let length = modes[0].length;
    let first = lines.map_or(LINE.min(length.next_multiple_of(VECTOR)), |lines| lines.min(length));
    only_first(modes, first)
}

fn only_first(modes: &[Mode], extent: usize) -> Extents {
    (0..modes.len()).map(|number| if number == 0 { extent } else { 1 }).collect()
}

/// The choices of a step's K indices, where they lie along a line.
fn k_in_line(modes: &[Mode]) -> impl Iterator<Item = Extents> + '_ {
    // TMA is slow to fill in zeros, so the steps are made equal.
    let length = modes[0].length;
    let even = length.div_ceil(length.div_ceil(LINE)).next_multiple_of(VECTOR);
    let exact = [48, 32]
        .into_iter()
        .filter(move |&it| !length.is_multiple_of(even.next_multiple_of(INSTRUCTION_K)) && length.is_multiple_of(it));
    [even].into_iter().chain(exact).map(|first| only_first(modes, first))
}

/// Past the end of a mode of K both operands must read zeros, which they do unless it moves a window. So such a mode
/// is cut without remainder.
fn may_cut(mode: &Mode, extent: usize) -> bool {
    let divides = mode.length.is_multiple_of(extent) && (extent == 1 || extent * spacing(mode) <= LONGEST_BOX);
    movement(mode).is_none() || divides
}

/// Where they lie across the lines they may be any that fit `space`: these give the fewest steps.
fn k_across_lines(modes: &[Mode], space: usize) -> (usize, Extents) {
    let Some((mode, rest)) = modes.split_first() else { return (1, Extents::new()) };
    let length = mode.length;
    let is_fit = |&extent: &usize| may_cut(mode, extent) && extent == length.div_ceil(length.div_ceil(extent));
    let with = |extent: usize| {
        let (steps, mut extents) = k_across_lines(rest, space / extent);
        extents.insert(0, extent);
        (steps.saturating_mul(length.div_ceil(extent)), extents)
    };
    let extents = (1..=space.min(length)).rev().filter(is_fit).take(if rest.is_empty() { 1 } else { LINE });
    extents.map(with).min_by_key(|(steps, _)| *steps).expect("an extent of 1 fits")
}

/// All that fill `space`, which is a power of two.
fn whole_steps(modes: &[Mode], space: usize) -> Vec<Extents> {
    let Some((mode, rest)) = modes.split_first() else { return Vec::from_iter((space == 1).then(Extents::new)) };
    let extents =
        (0..=space.ilog2()).rev().map(|bits| 1 << bits).filter(|&it| it < 2 * mode.length && may_cut(mode, it));
    let with = |extent: usize| {
        whole_steps(rest, space / extent).into_iter().map(move |tail| [extent].into_iter().chain(tail).collect())
    };
    extents.flat_map(with).collect()
}
