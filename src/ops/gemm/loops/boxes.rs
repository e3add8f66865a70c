//! The host's side of `bulk_copy.h`: a product's operands as tensors of five axes, cut into boxes.

use arrayvec::ArrayVec;
use bytemuck::{Pod, Zeroable};

use crate::ops::common::index::{needs_64_bits, Divisor};
use crate::ops::gemm::contraction::{Contraction, Digit, A, B, COLUMNS, DEPTH, MAX_DIGITS, ROWS};

const RANK: usize = 5;
const ELEMENT_BYTES: usize = 2;
/// The elements in a line of local memory, and the depth of a step.
const LINE: usize = 64;

// The copy engine's limits.
const ALIGNMENT: usize = 16;
const LONGEST_BOX: usize = 256;
const VECTOR: usize = ALIGNMENT / ELEMENT_BYTES;
const WIDEST_SPACING: usize = 8;
const STRIDE_BITS: u32 = 40;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Course {
    counts: [Divisor; MAX_DIGITS - 1],
    moves: [[i32; RANK]; MAX_DIGITS],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Map {
    start: u64,
    strides: [u64; RANK],
    lengths: [u32; RANK],
    spans: [u32; RANK],
    spacings: [u32; RANK],
    origin: [i32; RANK],
    group_moves: [i32; RANK],
    box_bytes: u32,
    boxes_in_tile: u32,
    depth_in_line: u32,
    outer: Course,
    depth: Course,
}

/// Mirrors the kernel's `Pipeline`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Argument {
    maps: [Map; 2],
    boxes_in_run: Divisor,
    run_columns: u32,
    box_columns: u32,
    boxes_in_tile: u32,
    store_width: u32,
    tiles: u32,
    has_short_steps: u32,
}

/// How much of each of an index's digits a box takes.
type Extents = ArrayVec<usize, MAX_DIGITS>;

pub struct Boxes {
    maps: [Map; 2],
    /// Rows, columns and depth, with the room that boxes leave empty in their tiles and steps.
    pub padded_counts: [usize; 3],
    run_columns: usize,
    box_columns: usize,
    pub store_width: usize,
    step_depth: usize,
    /// The lines of local memory that a step fills.
    pub lines: usize,
    /// Those of them that fill half a line or less, which the engine is slow over.
    pub short_lines: usize,
}

impl Boxes {
    /// `None` if the copy engine cannot read these operands. `tile` is its rows and columns.
    pub fn of(c: &Contraction, tile: [usize; 2]) -> Option<Self> {
        let along_depth = [depth_is_contiguous(c, A)?, depth_is_contiguous(c, B)?];
        let outer = |x: usize| outer_extents(&c.indices[x], along_depth[x].then_some(tile[x]));
        let extents = [outer(ROWS), outer(COLUMNS), depth_extents(&c.indices[DEPTH], along_depth.contains(&true))];
        if along_depth.contains(&true) && movement(&c.indices[DEPTH][0]).is_some() {
            return None;
        }
        let boxes = |index: usize| box_counts(&c.indices[index], &extents[index]).product::<usize>();
        let in_tile = |x: usize| if along_depth[x] { 1 } else { tile[x] / LINE };
        let map = |x: usize| map(c, x, along_depth[x], &extents, in_tile(x));
        let padded_counts =
            [c.counts()[ROWS], boxes(COLUMNS).div_ceil(in_tile(B)) * tile[B], boxes(DEPTH).checked_mul(LINE)?];
        if padded_counts.into_iter().any(needs_64_bits) {
            return None;
        }
        let digits = || c.indices[COLUMNS].iter().zip(&extents[COLUMNS]);
        let whole = digits().take_while(|(digit, extent)| digit.length == **extent).count();
        let run_columns: usize = digits().take(whole + 1).map(|(digit, _)| digit.length).product();
        let box_columns: usize = extents[COLUMNS].iter().product();
        let fits = |width: &usize| c.stored_index() == ROWS || (run_columns | box_columns).is_multiple_of(*width);
        let store_width = [8, 4].into_iter().filter(|&width| width <= c.store_width()).find(fits).unwrap_or(1);
        let [rows, _, step_depth] = extents.each_ref().map(|extents| extents.iter().product::<usize>());
        let lines = |x: usize| if along_depth[x] { [rows, box_columns][x] } else { in_tile(x) * step_depth };
        let maps = [map(A)?, map(B)?];
        let short_lines = [A, B].into_iter().filter(|&x| maps[x].spans[0] as usize <= LINE / 2).map(lines).sum();
        let lines = lines(A) + lines(B);
        Some(Self { maps, padded_counts, run_columns, box_columns, store_width, step_depth, lines, short_lines })
    }

    pub fn argument(&self, tiles: usize) -> Argument {
        Argument {
            maps: self.maps,
            boxes_in_run: Divisor::new(self.run_columns.div_ceil(self.box_columns)),
            run_columns: self.run_columns as u32,
            box_columns: self.box_columns as u32,
            tiles: tiles as u32,
            store_width: self.store_width as u32,
            boxes_in_tile: self.maps[B].boxes_in_tile,
            has_short_steps: (self.step_depth < LINE).into(),
        }
    }
}

fn box_counts<'a>(digits: &'a [Digit], extents: &'a Extents) -> impl Iterator<Item = usize> + 'a {
    digits.iter().zip(extents).map(|(digit, extent)| digit.length.div_ceil(*extent))
}

/// The axis along which a digit moves the window, and how far.
fn movement(digit: &Digit) -> Option<(usize, isize)> {
    digit.moves.into_iter().enumerate().find(|&(_, moves)| moves != 0)
}

/// Whether an operand's lines run along the depth or along its outer index; `None` if it has no lines.
fn depth_is_contiguous(c: &Contraction, operand: usize) -> Option<bool> {
    let is_contiguous = |index: usize| {
        let digit = c.indices[index].first()?;
        Some(digit.strides[operand] == 1 && (operand != c.pixels() || movement(digit).is_none()))
    };
    let (along_depth, along_outer) = (is_contiguous(DEPTH)?, is_contiguous(operand)?);
    (along_depth != along_outer).then_some(along_depth)
}

/// A run of consecutive rows or columns: as many as fit `lines`, or with none, one line's elements.
fn outer_extents(digits: &[Digit], lines: Option<usize>) -> Extents {
    let (mut room, mut is_first) = (lines.unwrap_or(LINE), true);
    let extent = |digit: &Digit| {
        let most = room.min(LONGEST_BOX / movement(digit).map_or(1, |(_, moves)| moves.unsigned_abs())).max(1);
        let extent = match lines {
            None => room.min(digit.length.next_multiple_of(VECTOR)),
            Some(_) if is_first => most.min(digit.length),
            Some(_) => digit.length.div_ceil(digit.length.div_ceil(most)),
        };
        (room, is_first) = (if extent == digit.length && lines.is_some() { room / extent } else { 1 }, false);
        extent
    };
    digits.iter().map(extent).collect()
}

/// A step's depths may be any that both operands agree on. Past the end of a digit both must read zeros, which they do
/// unless it moves a window; so such a digit is cut without remainder.
fn depth_extents(digits: &[Digit], is_in_line: bool) -> Extents {
    let mut room = LINE;
    let extent = |(number, digit): (usize, &Digit)| {
        let is_last = is_in_line || number + 1 == digits.len() || digit.length >= 4 * room;
        if !is_last || movement(digit).is_some() {
            let extent = room.min(1 << digit.length.trailing_zeros());
            room /= extent;
            return extent;
        }
        // The engine is slow to fill in zeros, so the steps are made equal.
        let even = digit.length.div_ceil(digit.length.div_ceil(room));
        let extent = if is_in_line && number == 0 { even.next_multiple_of(VECTOR) } else { even };
        room = 1;
        extent
    };
    digits.iter().enumerate().map(extent).collect()
}

struct Axis {
    /// The window's axis, which a pixel's digit and a tap's share.
    windowed: Option<usize>,
    length: usize,
    stride: isize,
    extent: usize,
    spacing: usize,
}

fn map(
    c: &Contraction,
    operand: usize,
    along_depth: bool,
    extents: &[Extents; 3],
    boxes_in_tile: usize,
) -> Option<Map> {
    let (side, mut map, mut axes) = (&c.tensors[operand], Map::zeroed(), Vec::<Axis>::new());
    let [in_line, across] = if along_depth { [DEPTH, operand] } else { [operand, DEPTH] };
    let numbered = |index: usize| (0..c.indices[index].len()).map(move |number| (index, number));
    // Lines lie in the order of the axes.
    for (index, number) in numbered(in_line).take(1).chain(numbered(across)).chain(numbered(in_line).skip(1)) {
        let (digit, extent) = (&c.indices[index][number], extents[index][number]);
        let movement = movement(digit).filter(|_| operand == c.pixels());
        let (windowed, moves) = (movement.map(|(axis, _)| axis), movement.map_or(1, |(_, moves)| moves));
        let place = axes.iter().position(|axis| windowed.is_some() && axis.windowed == windowed).unwrap_or(axes.len());
        if place == axes.len() {
            let length = windowed.map_or(digit.length, |axis| c.window.lengths[axis]);
            let spacing = if extent > 1 { usize::try_from(moves).ok()? } else { 1 };
            axes.push(Axis { windowed, length, stride: digit.strides[operand] / moves, extent, spacing });
        }
        let course = if index == DEPTH { &mut map.depth } else { &mut map.outer };
        *course.moves[number].get_mut(place)? = i32::try_from(moves.checked_mul(extent as isize)?).ok()?;
    }
    if c.groups > 1 {
        *map.group_moves.get_mut(axes.len())? = 1;
        axes.push(Axis { windowed: None, length: c.groups, stride: side.group_stride as isize, extent: 1, spacing: 1 });
    }
    let is_mapped = |padded: usize| axes.iter().any(|axis| axis.windowed == Some(padded));
    if operand == c.pixels() && !c.padded_axes().all(is_mapped) {
        return None;
    }

    let mut start = side.origin;
    (map.strides, map.lengths, map.spans, map.spacings) = ([ALIGNMENT as u64; RANK], [1; RANK], [1; RANK], [1; RANK]);
    for (place, axis) in axes.iter().enumerate() {
        let stride = usize::try_from(axis.stride).ok()? * ELEMENT_BYTES;
        let is_aligned = place == 0 || (stride.is_multiple_of(ALIGNMENT) && (1..1 << STRIDE_BITS).contains(&stride));
        if !is_aligned || axis.spacing > WIDEST_SPACING || axis.extent * axis.spacing > LONGEST_BOX {
            return None;
        }
        let origin = axis.windowed.map_or(0, |axis| c.window.origin[axis]);
        start -= origin * axis.stride;
        map.origin[place] = origin.try_into().ok()?;
        map.strides[place] = stride as u64;
        map.lengths[place] = i32::try_from(axis.length).ok()? as u32;
        (map.spans[place], map.spacings[place]) = ((axis.extent * axis.spacing) as u32, axis.spacing as u32);
    }
    let start = usize::try_from(start).ok()? * ELEMENT_BYTES;
    for (course, index) in [(&mut map.outer, operand), (&mut map.depth, DEPTH)] {
        let mut counts = box_counts(&c.indices[index], &extents[index]);
        course.counts = std::array::from_fn(|_| Divisor::new(counts.next().unwrap_or(1)));
    }
    (side.place.offset + start).is_multiple_of(ALIGNMENT).then_some(Map {
        start: start as u64,
        box_bytes: (axes.iter().map(|axis| axis.extent).product::<usize>() * ELEMENT_BYTES) as u32,
        boxes_in_tile: boxes_in_tile as u32,
        depth_in_line: along_depth.into(),
        ..map
    })
}
