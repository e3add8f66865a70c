//! Launches a kernel that is written on `elementwise.h`.

use super::View;
use crate::kernel::index::{needs_64_bits, Axis, TensorIterator};
use crate::runtime::{DeviceClass, DeviceProperties, Launch, Program};

pub const ELEMENTWISE_H: &str = include_str!("elementwise.h");

/// The widest access of a GPU's work-item.
pub const GPU_VECTOR_BYTES: usize = 16;

/// Elements for one work-item on a CPU: enough to hide the cost of starting it.
const CPU_RUN_ELEMENTS: usize = 8192;

/// The vectors that a kernel can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vectors {
    /// Any, since it touches its tensors only through `READ` and `WRITE`. These stay wide for all lengths.
    Ragged,
    /// Only `VEC` consecutive elements of one row, where `VEC` divides this number. It may use `at.of` by itself.
    Dividing(usize),
}

impl Vectors {
    fn allows(self, width: usize) -> bool {
        !matches!(self, Self::Dividing(number) if !number.is_multiple_of(width))
    }
}

/// The defines of the same names in `elementwise.h`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Access {
    width: usize,
    ragged: bool,
    repeated: usize,
    gathered: usize,
    short_rows: bool,
}

/// A launch with the iterator and each view's buffer and offset as its first arguments. The first view is the output.
pub fn launch_with(
    vectors: Vectors,
    program: Program,
    entry: &'static str,
    device: &DeviceProperties,
    lengths: &[usize],
    views: &[View],
) -> Launch {
    let ((iterator, access), is_cpu) = (choose(vectors, device, lengths, views), device.class == DeviceClass::Cpu);
    // A few spare axes cost less than a build for each rank; a CPU meets them only once in a row.
    let rank = if iterator.rank() == 1 && !is_cpu { 1 } else { iterator.rank().max(4) };
    let per_item = if is_cpu { CPU_RUN_ELEMENTS } else { access.width };
    let program = access.define(program, device, rank, per_item, iterator.reach());
    let launch = program.launch(entry, iterator.count().div_ceil(per_item * device.group_size()), device.group_size());
    views.iter().fold(launch.bytes(iterator.argument(rank)), |launch, view| launch.location(view.location))
}

/// The `VEC` of such a launch.
pub fn width(vectors: Vectors, device: &DeviceProperties, lengths: &[usize], views: &[View]) -> usize {
    choose(vectors, device, lengths, views).1.width
}

fn choose(vectors: Vectors, device: &DeviceProperties, lengths: &[usize], views: &[View]) -> (TensorIterator, Access) {
    let strides: Vec<&[usize]> = views.iter().map(|view| &view.strides[..]).collect();
    let iterator = TensorIterator::in_memory_order(lengths, &strides);
    let access = match device.class {
        DeviceClass::Cpu => cpu_access(vectors, &iterator, device),
        DeviceClass::Gpu => gpu_access(vectors, &iterator, views),
    };
    (iterator, access)
}

impl Access {
    fn define(
        self,
        program: Program,
        device: &DeviceProperties,
        rank: usize,
        per_item: usize,
        reach: usize,
    ) -> Program {
        program
            .flag("INDEX_64", needs_64_bits(reach))
            .define("ITERATOR_RANK", rank)
            .define("GROUP_SIZE", device.group_size())
            .define("VEC", self.width)
            .define("RUN", per_item)
            .flag("RAGGED", self.ragged)
            .define("REPEATED", self.repeated)
            .define("GATHERED", self.gathered)
            .flag("SHORT_ROWS", self.short_rows)
    }
}

/// For a kernel that makes its own `Coordinate`s of `item_width` elements along contiguous rows, with indices up to
/// `reach`.
pub fn define_for_rows(program: Program, device: &DeviceProperties, reach: usize) -> Program {
    let access = Access { width: item_width(device), ragged: device.class == DeviceClass::Cpu, ..Access::default() };
    access.define(program, device, 1, 1, reach)
}

/// The floats in a vector of a CPU's kernel.
pub fn cpu_vector_width(device: &DeviceProperties) -> usize {
    device.simd_width.next_power_of_two().clamp(4, 16)
}

/// The floats that a work-item takes at a time, where a GPU's takes one.
pub fn item_width(device: &DeviceProperties) -> usize {
    match device.class {
        DeviceClass::Cpu => cpu_vector_width(device),
        DeviceClass::Gpu => 1,
    }
}

fn cpu_access(vectors: Vectors, iterator: &TensorIterator, device: &DeviceProperties) -> Access {
    let (widest, row) = (cpu_vector_width(device), iterator.axes[0]);
    let fits = |&width: &usize| row.length.is_multiple_of(width) && row.strides.iter().all(|&stride| stride <= 1);
    // Filling a vector lane by lane costs more than it saves where every row is that short.
    let ragged = vectors == Vectors::Ragged && (row.length >= 4 || iterator.axes.len() == 1);
    let whole = [widest, 4].into_iter().filter(|&width| vectors.allows(width)).find(fits);
    Access { width: if ragged { widest } else { whole.unwrap_or(1) }, ragged, ..Access::default() }
}

fn gpu_access(vectors: Vectors, iterator: &TensorIterator, views: &[View]) -> Access {
    // An input that is broadcast comes from the caches, and so may take several accesses.
    let is_streamed = |&i: &usize| i == 0 || iterator.axes.iter().all(|axis| axis.strides[i] > 0);
    let widest =
        GPU_VECTOR_BYTES / (0..views.len()).filter(is_streamed).map(|i| views[i].data_type.bytes()).max().unwrap_or(1);
    let in_rows = |width| within_rows(width, iterator, views).filter(|_| width <= widest && vectors.allows(width));
    let across = || across_rows(widest, iterator, views);
    let access = match vectors {
        Vectors::Ragged => {
            let streamed = across().filter(|access| access.gathered == 0);
            streamed.or_else(|| in_rows(widest)).or_else(across).or_else(|| in_rows(4))
        }
        Vectors::Dividing(_) => in_rows(widest).or_else(|| in_rows(4)),
    };
    access.unwrap_or(Access { width: 1, ..Access::default() })
}

fn mask(views: &[View], has_bit: impl Fn(usize) -> bool) -> usize {
    (0..views.len()).filter(|&i| has_bit(i)).map(|i| 1 << i).sum()
}

/// For rows that are whole, aligned vectors in each tensor that varies along them.
fn within_rows(width: usize, iterator: &TensorIterator, views: &[View]) -> Option<Access> {
    let (row, outer) = iterator.axes.split_first()?;
    let is_aligned =
        |i: usize| views[i].starts_aligned(width) && outer.iter().all(|axis| axis.strides[i].is_multiple_of(width));
    let takes_vectors = |i: usize| row.strides[i] == 0 || (row.strides[i] == 1 && is_aligned(i));
    (row.length.is_multiple_of(width) && (0..views.len()).all(takes_vectors)).then(|| Access {
        width,
        repeated: mask(views, |i| row.strides[i] == 0),
        ..Access::default()
    })
}

/// For an output with no gaps. Tensors arranged like it take aligned vectors, and the others are gathered.
fn across_rows(width: usize, iterator: &TensorIterator, views: &[View]) -> Option<Access> {
    let is_streamed = |i: usize| {
        let after =
            |count: usize, axis: &Axis| (axis.strides[i] == count || axis.length == 1).then_some(count * axis.length);
        views[i].starts_aligned(width) && iterator.axes.iter().try_fold(1, after).is_some()
    };
    let gathered = mask(views, |i| !is_streamed(i));
    let short_rows = iterator.axes.len() > 1 && iterator.axes[0].length < width;
    is_streamed(0).then_some(Access { width, ragged: true, repeated: 0, short_rows, gathered })
}
