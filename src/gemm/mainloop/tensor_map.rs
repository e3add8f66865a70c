//! The host's side of `tensor_map.h`: a GEMM's operands as tensors of five axes, cut into boxes.

use bytemuck::{Pod, Zeroable};
use num_integer::gcd;

use super::patch::{run, Extents, Patch, PixelMode, Search, Taps, LONGEST_BOX};
use super::Grid;
use crate::gemm::contraction::{Contraction, Mode, Phase, A, B, COLUMNS, K, MAX_MODES, MOST_PHASES, OUT, ROWS};
use crate::gemm::tile::Tile;
use crate::kernel::index::{needs_64_bits, Divisor};

const RANK: usize = 5;
const ELEMENT_BYTES: usize = 2;
/// The elements in a line of local memory, and K of a step.
const LINE: usize = 64;

// TMA's limits.
const ALIGNMENT: usize = 16;
const VECTOR: usize = ALIGNMENT / ELEMENT_BYTES;
const WIDEST_SPACING: usize = 8;
const STRIDE_BITS: u32 = 40;

/// The depth of one of the MMA instructions that make up a step.
const INSTRUCTION_K: usize = 16;
/// The multiply-adds in a cycle, of the only architecture with TMA.
const MMA_RATE: usize = 2048;

/// The least that a consumer takes over a step.
const ISSUE_CYCLES: f64 = 370.0;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct TensorMap {
    start: u64,
    strides: [u64; RANK],
    lengths: [u32; RANK],
    spans: [u32; RANK],
    spacings: [u32; RANK],
    box_bytes: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct TmaOperand {
    map: TensorMap,
    counts: [Divisor; MAX_MODES - 1],
    moves: [[i32; RANK]; MAX_MODES],
    k_moves: [[i32; RANK]; MAX_MODES],
    group_moves: [i32; RANK],
    boxes_in_tile: u32,
    is_k_major: u32,
    unused: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct TmaPhase {
    k_counts: [Divisor; MAX_MODES - 1],
    out: u64,
    origins: [[i32; RANK]; 2],
    k_count: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct ColumnBoxes {
    extents: [Divisor; MAX_MODES],
    lengths: [u32; MAX_MODES],
    pitches: [u32; MAX_MODES],
    strides: [i32; MAX_MODES],
    columns: u32,
    store_width: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Ring {
    taps: Divisor,
    steps: Divisor,
    first: i32,
    shift: i32,
    pitch: i32,
    unused: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct TmaArgument {
    operands: [TmaOperand; 2],
    columns: ColumnBoxes,
    ring: Ring,
    phase_count: Divisor,
    rotation: Divisor,
    tiles: u32,
    long_tiles: u32,
    step_k: u64,
    phases: [TmaPhase; MOST_PHASES],
}

/// How the three indices are cut into boxes.
struct Cut {
    is_k_major: [bool; 2],
    boxes_in_tile: [usize; 2],
    /// The columns are the patch's.
    extents: [Extents; 3],
    /// The modes of each index, the fastest first. The taps that share a box are consecutive steps.
    orders: [Extents; 3],
    patch: Patch,
}

impl Cut {
    fn counts(&self, index: usize, lengths: &[usize]) -> [Divisor; MAX_MODES - 1] {
        let mut counts = self.orders[index].iter().map(|&it| lengths[it].div_ceil(self.extents[index][it]));
        std::array::from_fn(|_| Divisor::new(counts.next().unwrap_or(1)))
    }
}

pub struct Boxes {
    argument: TmaArgument,
    /// Rows, columns and K, with the space that boxes leave empty in their tiles and steps.
    pub padded_counts: [usize; 3],
    pub store_width: usize,
    /// The steps that one box of B serves.
    pub taps: usize,
    /// The cycles of a step's MMAs, and of its loads.
    pub arithmetic: f64,
    pub loading: f64,
}

impl Boxes {
    /// `None` if TMA cannot read these operands.
    pub fn of(c: &Contraction, tile: &Tile) -> Option<Self> {
        let (is_k_major, size) = ([k_is_contiguous(c, A)?, k_is_contiguous(c, B)?], [tile.rows, tile.columns]);
        if is_k_major.contains(&true) && movement(&c.indices[K][0]).is_some() {
            return None;
        }
        let k = &c.indices[K];
        let k_extents = if is_k_major.contains(&true) { k_in_line(k) } else { k_across_lines(k, LINE).1 };
        let step_k: usize = k_extents.iter().product();
        let boxes_in_tile = [A, B].map(|x| if is_k_major[x] { 1 } else { size[x] / LINE });
        let [rows, columns] = [A, B].map(|x| along_first_mode(&c.indices[x], is_k_major[x].then_some(size[x])));
        let line = |x: usize| line_cycles(c, x, if is_k_major[x] { k_extents[0] } else { [&rows, &columns][x][0] });
        let a_cycles = line(A) * if is_k_major[A] { rows[0] } else { boxes_in_tile[A] * step_k } as f64;
        let depth = if is_k_major[B] { step_k.next_multiple_of(INSTRUCTION_K).max(LINE / 2) } else { LINE };
        let (arithmetic, b_line) =
            ((1.06 * (tile.rows * tile.columns * depth / MMA_RATE) as f64).max(ISSUE_CYCLES), line(B));
        let patch = match is_k_major[B] {
            true => best_patch(c, tile, arithmetic / b_line, a_cycles / b_line),
            false => Patch { extents: columns, halo: None },
        };
        let b_lines = if is_k_major[B] { patch.columns() + patch.halo_lines() } else { boxes_in_tile[B] * step_k };
        let (taps, loading) = (patch.taps(), a_cycles + b_line * b_lines as f64 / patch.taps() as f64);

        let mut orders = [(0..rows.len()).collect(), patch.order(), (0..k_extents.len()).collect::<Extents>()];
        patch.halo.iter().for_each(|(_, taps)| orders[K][..=taps.mode].rotate_right(1));
        let cut = Cut { is_k_major, boxes_in_tile, extents: [rows, patch.extents.clone(), k_extents], orders, patch };
        let boxes = |index: usize| box_count(&lengths(c, index), &cut.extents[index]);
        let padded_counts =
            [c.counts()[ROWS], boxes(COLUMNS).div_ceil(boxes_in_tile[B]) * tile.columns, boxes(K).checked_mul(LINE)?];
        if padded_counts.into_iter().any(needs_64_bits) {
            return None;
        }
        let mut argument = TmaArgument {
            columns: column_boxes(c, &cut),
            ring: ring(c, tile, &cut.patch),
            phase_count: Divisor::new(c.phase_count()),
            step_k: step_k as u64,
            ..Zeroable::zeroed()
        };
        for (to, phase) in argument.phases.iter_mut().zip(c.each_phase()) {
            (to.k_counts, to.out) = (cut.counts(K, &phase.lengths), phase.offsets[OUT] as u64);
            to.k_count = (box_count(&phase.lengths, &cut.extents[K]) * LINE) as u64;
        }
        for operand in [A, B] {
            argument.operands[operand] = map(c, operand, &cut, &mut argument.phases)?;
        }
        let store_width = argument.columns.store_width as usize;
        Some(Self { argument, padded_counts, store_width, taps, arithmetic, loading })
    }

    pub fn argument(&self, c: &Contraction, grid: &Grid, work_groups: usize) -> TmaArgument {
        let rotation = Divisor::new(work_groups.div_ceil(c.phase_count()));
        TmaArgument { tiles: grid.tiles as u32, long_tiles: grid.long_tiles as u32, rotation, ..self.argument }
    }
}

fn lengths(c: &Contraction, index: usize) -> Extents {
    c.indices[index].iter().map(|mode| mode.length).collect()
}

fn box_count(lengths: &[usize], extents: &[usize]) -> usize {
    lengths.iter().zip(extents).map(|(length, &extent)| length.div_ceil(extent)).product()
}

/// TMA takes its time for each line of the cache that it touches.
fn line_cycles(c: &Contraction, operand: usize, extent: usize) -> f64 {
    let strides = c.indices.iter().flatten().map(|mode| mode.strides[operand].unsigned_abs());
    let alignment = strides.map(|stride| if stride == 1 { extent } else { stride }).fold(LINE, gcd);
    2.0 * (1.0 + extent.saturating_sub(alignment) as f64 / LINE as f64)
}

fn best_patch(c: &Contraction, tile: &Tile, arithmetic: f64, other_lines: f64) -> Patch {
    let taps = |(axis, spacing): (usize, isize)| {
        let mode = c.indices[K].iter().position(|mode| mode.moves[axis] != 0)?;
        let Mode { length: count, moves, .. } = c.indices[K][mode];
        let applies = moves[axis] % spacing == 0 && c.phases.iter().all(|phase| phase.lengths[mode] == count);
        applies.then_some(Taps { mode, count, distance: (moves[axis] / spacing).unsigned_abs() })
    };
    let mode = |mode: &Mode| PixelMode {
        length: mode.length,
        spacing: movement(mode).map_or(1, |(_, moves)| moves.unsigned_abs()),
        taps: movement(mode).and_then(taps),
    };
    let search = Search {
        modes: c.indices[COLUMNS].iter().map(mode).collect(),
        columns: tile.columns,
        stages: tile.stages,
        arithmetic: arithmetic as usize,
        other_lines: other_lines as usize,
        is_stored_along: c.stored_index() == COLUMNS,
    };
    search.best()
}

fn column_boxes(c: &Contraction, cut: &Cut) -> ColumnBoxes {
    let (lengths, columns) = (lengths(c, COLUMNS), cut.patch.columns() as u32);
    let [in_box, whole] = run(lengths.iter().copied(), &cut.patch);
    let fits = |width: &usize| c.stored_index() == ROWS || (in_box | whole).is_multiple_of(*width);
    let store_width = [8, 4].into_iter().filter(|&width| width <= c.store_width()).find(fits).unwrap_or(1) as u32;
    let (extents, pitches, strides) = ([Divisor::new(1); MAX_MODES], [0; MAX_MODES], [0; MAX_MODES]);
    let mut boxes = ColumnBoxes { extents, lengths: [1; MAX_MODES], pitches, strides, columns, store_width };
    for (i, &number) in cut.orders[COLUMNS].iter().enumerate() {
        (boxes.extents[i], boxes.lengths[i]) = (Divisor::new(cut.patch.extents[number]), lengths[number] as u32);
        boxes.pitches[i] = lengths[..number].iter().product::<usize>() as u32;
        boxes.strides[i] = c.indices[COLUMNS][number].strides[OUT] as i32;
    }
    boxes
}

fn ring(c: &Contraction, tile: &Tile, patch: &Patch) -> Ring {
    let bytes = |lines: usize| (lines * LINE * ELEMENT_BYTES) as i32;
    let boxes = patch.halo.map_or(tile.stages, |(_, taps)| taps.boxes_in_ring(tile.stages));
    let steps_back = patch.halo.is_some_and(|(_, taps)| c.indices[K][taps.mode].strides[B] < 0);
    Ring {
        taps: Divisor::new(patch.taps()),
        steps: Divisor::new(boxes * patch.taps()),
        first: if steps_back { bytes(patch.halo_lines()) } else { 0 },
        shift: bytes(patch.shift()) * if steps_back { -1 } else { 1 },
        pitch: bytes(tile.columns + patch.halo_lines()),
        unused: 0,
    }
}

/// The axis along which a mode moves the window, and how far.
fn movement(mode: &Mode) -> Option<(usize, isize)> {
    mode.moves.into_iter().enumerate().find(|&(_, moves)| moves != 0)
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
    (0..modes.len()).map(|number| if number == 0 { first } else { 1 }).collect()
}

/// A step's K indices, where they lie along a line.
fn k_in_line(modes: &[Mode]) -> Extents {
    // TMA is slow to fill in zeros, so the steps are made equal.
    let even = modes[0].length.div_ceil(modes[0].length.div_ceil(LINE)).next_multiple_of(VECTOR);
    (0..modes.len()).map(|number| if number == 0 { even } else { 1 }).collect()
}

/// Otherwise they may be any that fit `space`: these give the fewest steps. Past the end of a mode both operands must
/// read zeros, which they do unless it moves a window; so such a mode is cut without remainder.
fn k_across_lines(modes: &[Mode], space: usize) -> (usize, Extents) {
    let Some((mode, rest)) = modes.split_first() else { return (1, Extents::new()) };
    let (length, spacing) = (mode.length, movement(mode).map(|(_, moves)| moves.unsigned_abs()));
    let is_fit = |&extent: &usize| match spacing {
        Some(spacing) => length.is_multiple_of(extent) && (extent == 1 || extent * spacing <= LONGEST_BOX),
        None => extent == length.div_ceil(length.div_ceil(extent)),
    };
    let with = |extent: usize| {
        let (steps, mut extents) = k_across_lines(rest, space / extent);
        extents.insert(0, extent);
        (steps.saturating_mul(length.div_ceil(extent)), extents)
    };
    let extents = (1..=space.min(length)).rev().filter(is_fit).take(if rest.is_empty() { 1 } else { LINE });
    extents.map(with).min_by_key(|(steps, _)| *steps).expect("an extent of 1 fits")
}

struct Axis {
    /// The window's axis, which a pixel's mode and a tap's share.
    windowed: Option<usize>,
    length: usize,
    stride: isize,
    extent: usize,
    spacing: usize,
}

/// Also sets the operand's origin in each phase.
fn map(c: &Contraction, operand: usize, cut: &Cut, phases: &mut [TmaPhase]) -> Option<TmaOperand> {
    let (side, mut tma, mut axes) = (&c.tensors[operand], TmaOperand::zeroed(), Vec::<Axis>::new());
    let [in_line, across] = if cut.is_k_major[operand] { [K, operand] } else { [operand, K] };
    let numbered = |index: usize| cut.orders[index].iter().enumerate().map(move |(at, &number)| (index, at, number));
    let is_first = |&(_, _, number): &(usize, usize, usize)| number == 0;
    // What moves the box only from one step or tile to the next shares the last axis.
    let mut loose = Vec::new();
    // Lines lie in the order of the axes.
    let rest = numbered(across).chain(numbered(in_line).filter(|it| !is_first(it)));
    for (index, at, number) in numbered(in_line).filter(is_first).chain(rest) {
        let (mode, extent) = (&c.indices[index][number], cut.extents[index][number]);
        let movement = movement(mode).filter(|_| operand == c.pixels());
        if movement.is_none() && extent == 1 && !axes.is_empty() && (index == K || cut.is_k_major[operand]) {
            loose.push((index, at, number));
            continue;
        }
        let (windowed, moves) = (movement.map(|(axis, _)| axis), movement.map_or(1, |(_, moves)| moves));
        let slot = axes.iter().position(|axis| windowed.is_some() && axis.windowed == windowed).unwrap_or(axes.len());
        if slot == axes.len() {
            let halo = cut.patch.halo.filter(|&(mode, _)| (index, number) == (COLUMNS, mode));
            let extent = extent + halo.map_or(0, |(_, taps)| taps.halo());
            let length = windowed.map_or(mode.length, |axis| c.window.lengths[axis]);
            let spacing = if extent > 1 { usize::try_from(moves).ok()? } else { 1 };
            axes.push(Axis { windowed, length, stride: mode.strides[operand] / moves, extent, spacing });
        }
        let all = if index == K { &mut tma.k_moves } else { &mut tma.moves };
        *all[at].get_mut(slot)? = i32::try_from(moves.checked_mul(extent as isize)?).ok()?;
    }
    let is_mapped = |padded: usize| axes.iter().any(|axis| axis.windowed == Some(padded));
    if operand == c.pixels() && !c.padded_axes().all(is_mapped) {
        return None;
    }

    let (each_phase, mut start) = (c.each_phase(), side.origin);
    let group_stride = if c.groups > 1 { side.group_stride as isize } else { 0 };
    let stride_of = |&(index, _, number): &(usize, usize, usize)| c.indices[index][number].strides[operand];
    let strides = loose.iter().map(stride_of).chain(each_phase.iter().map(|it| it.offsets[operand]));
    let unit = strides.fold(group_stride as usize, |unit, stride| gcd(unit, stride.unsigned_abs())) as isize;
    if unit > 0 {
        let range = |phase: &Phase| {
            let length = |index, number| if index == K { phase.lengths[number] } else { lengths(c, index)[number] };
            let reaches = loose.iter().map(|it| stride_of(it) * (length(it.0, it.2) as isize - 1));
            reaches.fold([phase.offsets[operand]; 2], |[least, most], it| [least + it.min(0), most + it.max(0)])
        };
        let least = each_phase.iter().map(|phase| range(phase)[0]).min()?;
        let most = each_phase.iter().map(|phase| range(phase)[1]).max()? + (c.groups as isize - 1) * group_stride;
        let (slot, in_units) = (axes.len(), |elements: isize| i32::try_from(elements / unit).ok());
        *tma.group_moves.get_mut(slot)? = in_units(group_stride)?;
        for it @ &(index, at, _) in &loose {
            (if index == K { &mut tma.k_moves } else { &mut tma.moves })[at][slot] = in_units(stride_of(it))?;
        }
        for (to, phase) in phases.iter_mut().zip(&each_phase) {
            to.origins[operand][slot] = in_units(phase.offsets[operand] - least)?;
        }
        let length = ((most - least) / unit + 1) as usize;
        axes.push(Axis { windowed: None, length, stride: unit, extent: 1, spacing: 1 });
        start += least;
    }

    (tma.map.strides, tma.map.lengths, tma.map.spans, tma.map.spacings) =
        ([ALIGNMENT as u64; RANK], [1; RANK], [1; RANK], [1; RANK]);
    for (slot, axis) in axes.iter().enumerate() {
        let stride = usize::try_from(axis.stride).ok()? * ELEMENT_BYTES;
        let is_aligned = slot == 0 || (stride.is_multiple_of(ALIGNMENT) && (1..1 << STRIDE_BITS).contains(&stride));
        if !is_aligned || axis.spacing > WIDEST_SPACING || axis.extent * axis.spacing > LONGEST_BOX {
            return None;
        }
        if let Some(windowed) = axis.windowed {
            start -= c.window.origin[windowed] * axis.stride;
            // Where the taps step back, the box starts at the last.
            let to_last = |taps: Taps| (taps.count as isize - 1) * c.indices[K][taps.mode].moves[windowed].min(0);
            let origin = c.window.origin[windowed] + cut.patch.halo.map_or(0, |(_, taps)| to_last(taps));
            for (to, phase) in phases.iter_mut().zip(&each_phase) {
                to.origins[operand][slot] = (origin + phase.moves[windowed]).try_into().ok()?;
            }
        }
        tma.map.strides[slot] = stride as u64;
        tma.map.lengths[slot] = i32::try_from(axis.length).ok()? as u32;
        (tma.map.spans[slot], tma.map.spacings[slot]) = ((axis.extent * axis.spacing) as u32, axis.spacing as u32);
    }
    let start = usize::try_from(start).ok()? * ELEMENT_BYTES;
    (tma.map.start, tma.counts) = (start as u64, cut.counts(operand, &lengths(c, operand)));
    tma.map.box_bytes = (axes.iter().map(|axis| axis.extent).product::<usize>() * ELEMENT_BYTES) as u32;
    (tma.boxes_in_tile, tma.is_k_major) = (cut.boxes_in_tile[operand] as u32, cut.is_k_major[operand].into());
    (side.location.offset + start).is_multiple_of(ALIGNMENT).then_some(tma)
}
