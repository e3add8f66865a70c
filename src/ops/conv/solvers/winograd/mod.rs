//! Winograd's method in float. For an output of a 3x3 filter it takes 4 products with tiles of 4x4 points, and 2.25
//! with 6x6, where the direct method takes 9. For a 5x5 filter it takes 9 in place of 25; or 10 with tiles of 8 points along
//! the rows alone, which have a quarter as many points to store. Tiles of 8x8 would exceed the bound on the error.
//!
//! The filters and a chunk of the images are transformed into the workspace, and meet in one batched GEMM.
//! That mixes the values of a tile, so a guard first checks the data, and the implicit GEMM runs where it fails.
//! Under TMA, the points of 1-D tiles are stored as pairs of halves, whose MMAs are twice as fast as TF32's.

mod filters;
mod guard;
mod images;
mod points;
mod schedule;

use self::points::Method;
use self::schedule::Schedule;
use super::{Algorithm, Candidate, Declined, Solver};
use crate::gemm::arch::{Mma, Tma};
use crate::gemm::Gemm;
use crate::ops::conv::problem::{Direction, Problem, SpatialAxis};
use crate::runtime::DeviceProperties;
use crate::runtime::Factor;
use crate::tensor::DataType;

pub fn small_tiles() -> Solver {
    solver(7, "ConvWinograd", 4)
}

pub fn large_tiles() -> Solver {
    solver(10, "ConvWinograd6x6", 6)
}

pub fn row_tiles() -> Solver {
    solver(13, "ConvWinograd1x8", 8)
}

fn solver(id: u64, name: &str, side: usize) -> Solver {
    Solver {
        id,
        name: name.into(),
        algorithm: Algorithm::Winograd,
        candidates: Box::new(move |problem, device| candidates(problem, device, side)),
    }
}

/// With fewer terms than this, the rounding in large tiles' transforms would pass the bound of a direct sum.
const LEAST_TERMS_FOR_LARGE_TILES: usize = 9 * 64;

/// With fewer channels the transforms cost more than the GEMMs save.
const LEAST_CHANNELS: usize = 16;
const MOST_PAD: usize = 1 << 16;

const FACTORS: [Factor; 2] = [Factor::Scalar("alpha"), Factor::Scalar("beta")];

macro_rules! source {
    ($name:literal, $($file:literal),+) => {
        Source {
            name: $name,
            parts: &[
                crate::kernel::TYPES_H,
                crate::kernel::PREDICATE_H,
                crate::kernel::index::INDEX_H,
                crate::kernel::activation::ACTIVATION_H,
                crate::gemm::epilogue::EPILOGUE_H,
                crate::ops::conv::solvers::lines::LINES_H,
                include_str!("transforms.h"),
                include_str!("guard.h"),
                include_str!("halves.h"),
                $(include_str!($file)),+
            ],
        }
    };
}
use source;

/// The method whose tiles have this many points along a side.
fn method(problem: &Problem, device: &DeviceProperties, side: usize) -> Result<Method, Declined> {
    let [depth, plane @ ..] = problem.axes;
    let (filter, is_large) = (plane[0].filter, side > 4);
    let has_transforms = match (side, filter) {
        (4 | 6, 3) | (8, 5) => true,
        // The gradient of such a filter would lose too many digits.
        (6, 5) => problem.direction != Direction::BackwardWeights,
        _ => false,
    };
    if [problem.x, problem.w, problem.y].iter().any(|t| t.data_type != DataType::Float || t.channel_vector != 1) {
        Err("the tensors are not all float, or have a vector layout")
    } else if depth != SpatialAxis::UNIT || plane.iter().any(|a| [a.filter, a.stride, a.dilation] != [filter, 1, 1]) {
        Err("the filter is not square, with a stride and dilation of 1")
    } else if !has_transforms {
        Err("it has no transforms for this filter and direction")
    } else if problem.groups > 1 || problem.inputs.min(problem.outputs) < LEAST_CHANNELS {
        Err("there are groups, or few channels")
    } else if plane.iter().any(|axis| axis.pad > MOST_PAD) || !Gemm::takes_length(problem.inputs.max(problem.outputs)) {
        Err("the padding or the channel count is too large")
    } else if problem.epilogue.is_per_position() {
        Err("the fused batch norm has parameters for each position")
    } else if is_large && problem.terms() < LEAST_TERMS_FOR_LARGE_TILES {
        Err("the sums are too short to hide the transforms' rounding")
    } else if is_large && device.allows_tf32 && Mma::with_asynchronous_loads(device, DataType::Float).is_some() {
        Err("its transforms would magnify TF32's errors")
    } else {
        Ok(Method { tile: side + 1 - filter, filter, is_1d: side == 8, in_halves: false })
    }
}

fn candidates(problem: &Problem, device: &DeviceProperties, side: usize) -> Result<Vec<Candidate>, Declined> {
    let method = method(problem, device, side)?;
    // Square tiles have so many more points that memory limits their GEMMs.
    let in_halves = (method.is_1d && Tma::of(device).is_some()).then_some(Method { in_halves: true, ..method });
    in_halves
        .and_then(|method| candidates_of(problem, device, method).ok())
        .map_or_else(|| candidates_of(problem, device, method), Ok)
}

fn candidates_of(problem: &Problem, device: &DeviceProperties, method: Method) -> Result<Vec<Candidate>, Declined> {
    let whole = Schedule::new(problem, device, method).ok_or("an index or a padded image is too large for 32 bits")?;
    // The most that is allowed, and sizes whose chunks stay in the cache.
    let limit = problem.tensor_bytes().saturating_mul(2);
    let filter_bytes = whole.filter_bytes();
    let budgets = [limit, filter_bytes + device.cache_bytes / 4, filter_bytes + device.cache_bytes / 16];
    let mut schedules: Vec<Schedule> =
        budgets.iter().filter_map(|&bytes| whole.within(bytes.min(limit), device)).collect();
    schedules.dedup_by_key(|schedule| schedule.chunks());
    if schedules.is_empty() {
        return Err("no chunk of the images fits in a workspace of twice the tensors");
    }
    let candidate = |schedule: Schedule| Candidate {
        config: format!("f{}-chunks{}", method.tile, schedule.chunks()),
        microseconds: schedule.microseconds(device),
        builds: schedule.builds(device),
        is_last_resort: false,
        workspace_bytes: schedule.workspace_bytes(),
        append: Box::new(move |plan, device, workspace| schedule.append_to(plan, device, workspace)),
    };
    Ok(schedules.into_iter().map(candidate).collect())
}
