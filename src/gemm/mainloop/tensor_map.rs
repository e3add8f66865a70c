//! The host's side of `tensor_map.h`: a GEMM's operands as tensors of five axes, cut into boxes.

use bytemuck::{Pod, Zeroable};
use num_integer::gcd;

use super::cut::{movement, Cut, Step, LINE};
use super::patch::{run, Taps, LONGEST_BOX};
use super::Grid;
use crate::gemm::contraction::{Contraction, Phase, A, B, COLUMNS, K, MAX_MODES, MOST_PHASES, OUT, ROWS};
use crate::gemm::tile::Tile;
use crate::kernel::index::{needs_64_bits, Divisor};

const RANK: usize = 5;
const ELEMENT_BYTES: usize = 2;

// TMA's limits.
const ALIGNMENT: usize = 16;
const WIDEST_SPACING: usize = 8;
const STRIDE_BITS: u32 = 40;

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
    column_lengths: [u32; MAX_MODES],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct ColumnBoxes {
    extents: [Divisor; MAX_MODES],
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
    overlap: u32,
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
    depth: u32,
    has_gaps: u32,
    last_row: i32,
    ring_boxes: u32,
    phases: [TmaPhase; MOST_PHASES],
}

pub struct Boxes {
    argument: TmaArgument,
    /// Rows, columns and K, with the space that boxes leave empty in their tiles and steps.
    pub padded_counts: [usize; 3],
    pub store_width: usize,
    /// The consecutive columns in a box.
    pub run: usize,
    /// The steps that one box of B serves.
    pub taps: usize,
    pub step: Step,
}

impl Boxes {
    /// `None` if TMA cannot read these operands.
    pub fn of(c: &Contraction, tile: &Tile) -> Option<Self> {
        let cut = Cut::of(c, tile)?;
        let padded_counts =
            [c.counts()[ROWS], cut.column_tiles(c) * tile.columns, cut.box_count(c, K).checked_mul(LINE)?];
        if padded_counts.into_iter().any(needs_64_bits) {
            return None;
        }
        let mut argument = TmaArgument {
            columns: column_boxes(c, &cut),
            ring: ring(c, tile, &cut),
            phase_count: Divisor::new(c.phase_count()),
            depth: cut.depth() as u32,
            has_gaps: (cut.patches[K].size() < cut.depth()).into(),
            last_row: cut.last_row(c).map_or(i32::MAX, |row| row as i32),
            ring_boxes: cut.patches[COLUMNS].boxes_in_ring(tile.stages) as u32,
            ..Zeroable::zeroed()
        };
        for (to, phase) in argument.phases.iter_mut().zip(c.each_phase()) {
            (to.k_counts, to.out) = (counts(&cut, K, &phase.lengths), phase.offsets[OUT] as u64);
            let (columns, order) = (phase.columns.unwrap_or_else(|| c.lengths(COLUMNS)), cut.order(COLUMNS));
            to.column_lengths = std::array::from_fn(|i| order.get(i).map_or(1, |&it| columns[it] as u32));
            to.k_count = (cut.patches[K].count(phase.lengths.into_iter()) * LINE) as u64;
        }
        for operand in [A, B] {
            argument.operands[operand] = map(c, operand, &cut, &mut argument.phases)?;
        }
        let (store_width, taps) = (argument.columns.store_width as usize, cut.patches[COLUMNS].taps());
        let [run, _] = run(c.lengths(COLUMNS).into_iter(), &cut.patches[COLUMNS]);
        Some(Self { argument, padded_counts, store_width, run, taps, step: cut.step(c, tile) })
    }

    /// Then the kernel first clears its stages.
    pub fn has_gaps(&self) -> bool {
        self.argument.has_gaps != 0
    }

    pub fn argument(&self, c: &Contraction, grid: &Grid, work_groups: usize) -> TmaArgument {
        let rotation = Divisor::new(work_groups.div_ceil(c.phase_count()));
        TmaArgument { tiles: grid.tiles as u32, long_tiles: grid.long_tiles as u32, rotation, ..self.argument }
    }
}

fn counts(cut: &Cut, index: usize, lengths: &[usize]) -> [Divisor; MAX_MODES - 1] {
    let mut counts = cut.order(index).into_iter().map(|it| lengths[it].div_ceil(cut.patches[index].extents[it]));
    std::array::from_fn(|_| Divisor::new(counts.next().unwrap_or(1)))
}

fn column_boxes(c: &Contraction, cut: &Cut) -> ColumnBoxes {
    let (lengths, mut patch) = (c.lengths(COLUMNS), cut.patches[COLUMNS].clone());
    if cut.patches[K].halo.is_some() {
        // Each tap has a panel to itself.
        patch.extents[0] = LINE;
    }
    let ([in_box, whole], columns) = (run(lengths.iter().copied(), &patch), patch.size() as u32);
    let fits = |width: &usize| c.stored_index() == ROWS || (in_box | whole).is_multiple_of(*width);
    let store_width = [8, 4].into_iter().filter(|&width| width <= c.store_width()).find(fits).unwrap_or(1) as u32;
    let (extents, pitches, strides) = ([Divisor::new(1); MAX_MODES], [0; MAX_MODES], [0; MAX_MODES]);
    let mut boxes = ColumnBoxes { extents, pitches, strides, columns, store_width };
    for (i, number) in cut.order(COLUMNS).into_iter().enumerate() {
        boxes.extents[i] = Divisor::new(patch.extents[number]);
        boxes.pitches[i] = lengths[..number].iter().product::<usize>() as u32;
        boxes.strides[i] = c.indices[COLUMNS][number].strides[OUT] as i32;
    }
    boxes
}

fn ring(c: &Contraction, tile: &Tile, cut: &Cut) -> Ring {
    let ([_, patch, along_k], bytes) = (&cut.patches, |lines: usize| (lines * LINE * ELEMENT_BYTES) as i32);
    let steps_back = patch.halo.is_some_and(|(_, taps)| c.indices[K][taps.mode].strides[B] < 0);
    Ring {
        taps: Divisor::new(patch.taps()),
        steps: Divisor::new(patch.boxes_in_ring(tile.stages) * patch.taps()),
        first: if steps_back { bytes(patch.halo_lines()) } else { 0 },
        shift: bytes(patch.shift()) * if steps_back { -1 } else { 1 },
        pitch: bytes(tile.columns + patch.halo_lines()),
        overlap: along_k.halo.map_or(0, |_| LINE - along_k.shift()) as u32,
    }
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
    let numbered = |index: usize| cut.order(index).into_iter().enumerate().map(move |(at, number)| (index, at, number));
    let is_first = |&(_, _, number): &(usize, usize, usize)| number == 0;
    // What moves the box only from one step or tile to the next shares the last axis.
    let mut loose = Vec::new();
    // Lines lie in the order of the axes.
    let rest = numbered(across).chain(numbered(in_line).filter(|it| !is_first(it)));
    for (index, at, number) in numbered(in_line).filter(is_first).chain(rest) {
        let (mode, extent) = (&c.indices[index][number], cut.patches[index].extents[number]);
        let movement = movement(mode).filter(|_| operand == c.pixels());
        if movement.is_none() && extent == 1 && !axes.is_empty() && (index == K || cut.is_k_major[operand]) {
            loose.push((index, at, number));
            continue;
        }
        let (windowed, moves) = (movement.map(|(axis, _)| axis), movement.map_or(1, |(_, moves)| moves));
        let slot = axes.iter().position(|axis| windowed.is_some() && axis.windowed == windowed).unwrap_or(axes.len());
        if slot == axes.len() {
            let halo = cut.patches[index].halo.filter(|&(mode, _)| mode == number && operand == B);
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
            let length = |index, number| if index == K { phase.lengths[number] } else { c.lengths(index)[number] };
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
            let origin = c.window.origin[windowed] + cut.patches[COLUMNS].halo.map_or(0, |(_, taps)| to_last(taps));
            for (to, phase) in phases.iter_mut().zip(&each_phase) {
                to.origins[operand][slot] = (origin + phase.moves[windowed]).try_into().ok()?;
            }
        }
        tma.map.strides[slot] = stride as u64;
        tma.map.lengths[slot] = i32::try_from(axis.length).ok()? as u32;
        (tma.map.spans[slot], tma.map.spacings[slot]) = ((axis.extent * axis.spacing) as u32, axis.spacing as u32);
    }
    let start = usize::try_from(start).ok()? * ELEMENT_BYTES;
    (tma.map.start, tma.counts) = (start as u64, counts(cut, operand, &c.lengths(operand)));
    tma.map.box_bytes = (axes.iter().map(|axis| axis.extent).product::<usize>() * ELEMENT_BYTES) as u32;
    (tma.boxes_in_tile, tma.is_k_major) = (cut.boxes_in_tile[operand] as u32, cut.is_k_major[operand].into());
    (side.location.offset + start).is_multiple_of(ALIGNMENT).then_some(tma)
}
