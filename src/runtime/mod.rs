//! Runs plans: the handle and what it owns. It knows nothing of any one operation.

mod builds;
mod call;
pub mod choice;
mod device;
mod disk;
mod dump;
mod engine;
mod handle;
pub mod logging;
mod overlap;
mod plan;
mod programs;
mod progress;
mod scratch;
pub mod settings;
mod sm90a;
pub mod tuning;

pub use crate::backend::opencl::{Allocation, Mem};
pub use builds::kernel_folder;
pub use call::{Call, Operand, Scalar};
pub use device::{DeviceClass, DeviceProperties, MatrixUnits};
pub use engine::{Engine, Operation, Ready};
pub use handle::Handle;
pub use overlap::overlaps_itself;
pub use plan::{Buffer, BufferOffset, Factor, Launch, Plan, Program, Source};
pub use progress::Progress;
