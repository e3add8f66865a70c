//! Max and average pooling in two and three dimensions.

mod descriptor;
mod plan;
mod problem;

pub use descriptor::{Axis, IndexMode, IndexType, Mode, Pooling};
pub use problem::Problem;
