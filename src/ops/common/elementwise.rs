//! Launches a kernel that is written on `elementwise.h`.

use super::index::{needs_64_bits, Walk};
use super::View;
use crate::runtime::{DeviceClass, DeviceFacts, Launch, Program};

pub const ELEMENTWISE_H: &str = include_str!("elementwise.h");

/// The widest access of a GPU's work-item.
const GPU_VECTOR_BYTES: usize = 16;

/// Elements for one work-item on a CPU: enough to hide the cost of starting it.
const CPU_RUN_ELEMENTS: usize = 8192;

/// A launch with the walk and each view's place as its first arguments. The first view is the output.
pub fn launch(
    program: Program,
    entry: &'static str,
    device: &DeviceFacts,
    lengths: &[usize],
    views: &[View],
) -> Launch {
    let strides: Vec<&[usize]> = views.iter().map(|view| &view.strides[..]).collect();
    let mut walk = Walk::in_memory_order(lengths, &strides);
    let wide = needs_64_bits(walk.reach());
    let width = vector_width(&walk, views, device);
    let inner = &mut walk.axes[0];
    let repeated: usize = (0..views.len()).filter(|&i| width > 1 && inner.strides[i] == 0).map(|i| 1 << i).sum();
    inner.length /= width;
    inner.strides = inner.strides.map(|stride| stride * width);

    let run = if device.class == DeviceClass::Cpu { CPU_RUN_ELEMENTS / width } else { 1 };
    let program = program
        .flag("INDEX_64", wide)
        .define("WALK_RANK", walk.rank())
        .define("GROUP_SIZE", device.group_size())
        .define("VEC", width)
        .define("RUN", run)
        .define("REPEATED", repeated);
    let launch = program.launch(entry, walk.count().div_ceil(run * device.group_size()), device.group_size());
    views.iter().fold(launch.bytes(walk.argument(walk.rank())), |launch, view| launch.place(view.place))
}

fn vector_width(walk: &Walk, views: &[View], device: &DeviceFacts) -> usize {
    let (inner, outer) = walk.axes.split_first().expect("a walk has an axis");
    let is_cpu = device.class == DeviceClass::Cpu;
    let largest_element = views.iter().map(|view| view.data_type.bytes()).max().unwrap_or(1);
    let widest =
        if is_cpu { device.simd_width.next_power_of_two().clamp(4, 16) } else { GPU_VECTOR_BYTES / largest_element };
    let fits = |&width: &usize| {
        let is_aligned =
            |i: usize| views[i].starts_aligned(width) && outer.iter().all(|axis| axis.strides[i].is_multiple_of(width));
        let takes_vectors = |i: usize| inner.strides[i] == 0 || (inner.strides[i] == 1 && (is_cpu || is_aligned(i)));
        inner.length.is_multiple_of(width) && (0..views.len()).all(takes_vectors)
    };
    [widest, 4].into_iter().filter(|&width| width <= widest).find(fits).unwrap_or(1)
}
