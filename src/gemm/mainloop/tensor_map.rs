//! The host's side of `tensor_map.h`: a GEMM's operands as tensors of five axes, cut into boxes.

use arrayvec::ArrayVec;
use bytemuck::{Pod, Zeroable};

use crate::gemm::contraction::{Contraction, Mode, A, B, COLUMNS, K, MAX_MODES, ROWS};
use crate::kernel::index::{needs_64_bits, Divisor};

const RANK: usize = 5;
const ELEMENT_BYTES: usize = 2;
/// The elements in a line of local memory, and K of a step.
const LINE: usize = 64;

// TMA's limits.
const ALIGNMENT: usize = 16;
const LONGEST_BOX: usize = 256;
const VECTOR: usize = ALIGNMENT / ELEMENT_BYTES;
const WIDEST_SPACING: usize = 8;
const STRIDE_BITS: u32 = 40;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct BoxIterator {
    counts: [Divisor; MAX_MODES - 1],
    moves: [[i32; RANK]; MAX_MODES],
}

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
    origin: [i32; RANK],
    group_moves: [i32; RANK],
    boxes_in_tile: u32,
    is_k_major: u32,
    outer: BoxIterator,
    k: BoxIterator,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct TmaArgument {
    operands: [TmaOperand; 2],
    boxes_in_run: Divisor,
    run_columns: u32,
    box_columns: u32,
    boxes_in_tile: u32,
    store_width: u32,
    tiles: u32,
    has_short_steps: u32,
}

/// How much of each of an index's modes a box takes.
type Extents = ArrayVec<usize, MAX_MODES>;

pub struct Boxes {
    operands: [TmaOperand; 2],
    /// Rows, columns and K, with the space that boxes leave empty in their tiles and steps.
    pub padded_counts: [usize; 3],
    run_columns: usize,
    box_columns: usize,
    pub store_width: usize,
    step_k: usize,
    /// The lines of local memory that a step fills.
    pub lines: usize,
    /// Those of them that fill half a line or less, which TMA is slow over.
    pub short_lines: usize,
}

impl Boxes {
    /// `None` if TMA cannot read these operands. `tile` is its rows and columns.
    pub fn of(c: &Contraction, tile: [usize; 2]) -> Option<Self> {
        let is_k_major = [k_is_contiguous(c, A)?, k_is_contiguous(c, B)?];
        let outer = |x: usize| outer_extents(&c.indices[x], is_k_major[x].then_some(tile[x]));
        let extents = [outer(ROWS), outer(COLUMNS), k_extents(&c.indices[K], is_k_major.contains(&true))];
        if is_k_major.contains(&true) && movement(&c.indices[K][0]).is_some() {
            return None;
        }
        let boxes = |index: usize| box_counts(&c.indices[index], &extents[index]).product::<usize>();
        let in_tile = |x: usize| if is_k_major[x] { 1 } else { tile[x] / LINE };
        let map = |x: usize| map(c, x, is_k_major[x], &extents, in_tile(x));
        let padded_counts =
            [c.counts()[ROWS], boxes(COLUMNS).div_ceil(in_tile(B)) * tile[B], boxes(K).checked_mul(LINE)?];
        if padded_counts.into_iter().any(needs_64_bits) {
            return None;
        }
        let modes = || c.indices[COLUMNS].iter().zip(&extents[COLUMNS]);
        let whole = modes().take_while(|(mode, extent)| mode.length == **extent).count();
        let run_columns: usize = modes().take(whole + 1).map(|(mode, _)| mode.length).product();
        let box_columns: usize = extents[COLUMNS].iter().product();
        let fits = |width: &usize| c.stored_index() == ROWS || (run_columns | box_columns).is_multiple_of(*width);
        let store_width = [8, 4].into_iter().filter(|&width| width <= c.store_width()).find(fits).unwrap_or(1);
        let [rows, _, step_k] = extents.each_ref().map(|extents| extents.iter().product::<usize>());
        let lines = |x: usize| if is_k_major[x] { [rows, box_columns][x] } else { in_tile(x) * step_k };
        let operands = [map(A)?, map(B)?];
        let short_lines =
            [A, B].into_iter().filter(|&x| operands[x].map.spans[0] as usize <= LINE / 2).map(lines).sum();
        let lines = lines(A) + lines(B);
        Some(Self { operands, padded_counts, run_columns, box_columns, store_width, step_k, lines, short_lines })
    }

    pub fn argument(&self, tiles: usize) -> TmaArgument {
        TmaArgument {
            operands: self.operands,
            boxes_in_run: Divisor::new(self.run_columns.div_ceil(self.box_columns)),
            run_columns: self.run_columns as u32,
            box_columns: self.box_columns as u32,
            tiles: tiles as u32,
            store_width: self.store_width as u32,
            boxes_in_tile: self.operands[B].boxes_in_tile,
            has_short_steps: (self.step_k < LINE).into(),
        }
    }
}

fn box_counts<'a>(modes: &'a [Mode], extents: &'a Extents) -> impl Iterator<Item = usize> + 'a {
    modes.iter().zip(extents).map(|(mode, extent)| mode.length.div_ceil(*extent))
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

/// A run of consecutive rows or columns: as many as fit `lines`, or with none, one line's elements.
fn outer_extents(modes: &[Mode], lines: Option<usize>) -> Extents {
    let (mut space, mut is_first) = (lines.unwrap_or(LINE), true);
    let extent = |mode: &Mode| {
        let most = space.min(LONGEST_BOX / movement(mode).map_or(1, |(_, moves)| moves.unsigned_abs())).max(1);
        let extent = match lines {
            None => space.min(mode.length.next_multiple_of(VECTOR)),
            Some(_) if is_first => most.min(mode.length),
            Some(_) => mode.length.div_ceil(mode.length.div_ceil(most)),
        };
        (space, is_first) = (if extent == mode.length && lines.is_some() { space / extent } else { 1 }, false);
        extent
    };
    modes.iter().map(extent).collect()
}

/// A step's K indices may be any that both operands agree on. Past the end of a mode both must read zeros, which they
/// do unless it moves a window; so such a mode is cut without remainder.
fn k_extents(modes: &[Mode], is_in_line: bool) -> Extents {
    let mut space = LINE;
    let extent = |(number, mode): (usize, &Mode)| {
        let is_last = is_in_line || number + 1 == modes.len() || mode.length >= 4 * space;
        if !is_last || movement(mode).is_some() {
            let extent = space.min(1 << mode.length.trailing_zeros());
            space /= extent;
            return extent;
        }
        // TMA is slow to fill in zeros, so the steps are made equal.
        let even = mode.length.div_ceil(mode.length.div_ceil(space));
        let extent = if is_in_line && number == 0 { even.next_multiple_of(VECTOR) } else { even };
        space = 1;
        extent
    };
    modes.iter().enumerate().map(extent).collect()
}

struct Axis {
    /// The window's axis, which a pixel's mode and a tap's share.
    windowed: Option<usize>,
    length: usize,
    stride: isize,
    extent: usize,
    spacing: usize,
}

fn map(
    c: &Contraction,
    operand: usize,
    is_k_major: bool,
    extents: &[Extents; 3],
    boxes_in_tile: usize,
) -> Option<TmaOperand> {
    let (side, mut tma, mut axes) = (&c.tensors[operand], TmaOperand::zeroed(), Vec::<Axis>::new());
    let [in_line, across] = if is_k_major { [K, operand] } else { [operand, K] };
    let numbered = |index: usize| (0..c.indices[index].len()).map(move |number| (index, number));
    // Lines lie in the order of the axes.
    for (index, number) in numbered(in_line).take(1).chain(numbered(across)).chain(numbered(in_line).skip(1)) {
        let (mode, extent) = (&c.indices[index][number], extents[index][number]);
        let movement = movement(mode).filter(|_| operand == c.pixels());
        let (windowed, moves) = (movement.map(|(axis, _)| axis), movement.map_or(1, |(_, moves)| moves));
        let slot = axes.iter().position(|axis| windowed.is_some() && axis.windowed == windowed).unwrap_or(axes.len());
        if slot == axes.len() {
            let length = windowed.map_or(mode.length, |axis| c.window.lengths[axis]);
            let spacing = if extent > 1 { usize::try_from(moves).ok()? } else { 1 };
            axes.push(Axis { windowed, length, stride: mode.strides[operand] / moves, extent, spacing });
        }
        let iterator = if index == K { &mut tma.k } else { &mut tma.outer };
        *iterator.moves[number].get_mut(slot)? = i32::try_from(moves.checked_mul(extent as isize)?).ok()?;
    }
    if c.groups > 1 {
        *tma.group_moves.get_mut(axes.len())? = 1;
        axes.push(Axis { windowed: None, length: c.groups, stride: side.group_stride as isize, extent: 1, spacing: 1 });
    }
    let is_mapped = |padded: usize| axes.iter().any(|axis| axis.windowed == Some(padded));
    if operand == c.pixels() && !c.padded_axes().all(is_mapped) {
        return None;
    }

    let mut start = side.origin;
    (tma.map.strides, tma.map.lengths, tma.map.spans, tma.map.spacings) =
        ([ALIGNMENT as u64; RANK], [1; RANK], [1; RANK], [1; RANK]);
    for (slot, axis) in axes.iter().enumerate() {
        let stride = usize::try_from(axis.stride).ok()? * ELEMENT_BYTES;
        let is_aligned = slot == 0 || (stride.is_multiple_of(ALIGNMENT) && (1..1 << STRIDE_BITS).contains(&stride));
        if !is_aligned || axis.spacing > WIDEST_SPACING || axis.extent * axis.spacing > LONGEST_BOX {
            return None;
        }
        let origin = axis.windowed.map_or(0, |axis| c.window.origin[axis]);
        start -= origin * axis.stride;
        tma.origin[slot] = origin.try_into().ok()?;
        tma.map.strides[slot] = stride as u64;
        tma.map.lengths[slot] = i32::try_from(axis.length).ok()? as u32;
        (tma.map.spans[slot], tma.map.spacings[slot]) = ((axis.extent * axis.spacing) as u32, axis.spacing as u32);
    }
    let start = usize::try_from(start).ok()? * ELEMENT_BYTES;
    for (iterator, index) in [(&mut tma.outer, operand), (&mut tma.k, K)] {
        let mut counts = box_counts(&c.indices[index], &extents[index]);
        iterator.counts = std::array::from_fn(|_| Divisor::new(counts.next().unwrap_or(1)));
    }
    tma.map.start = start as u64;
    tma.map.box_bytes = (axes.iter().map(|axis| axis.extent).product::<usize>() * ELEMENT_BYTES) as u32;
    (tma.boxes_in_tile, tma.is_k_major) = (boxes_in_tile as u32, is_k_major.into());
    (side.location.offset + start).is_multiple_of(ALIGNMENT).then_some(tma)
}
