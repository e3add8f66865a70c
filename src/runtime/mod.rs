//! Runs plans: the handle and what it owns. It knows nothing of any one operation.

mod alignment;
mod builds;
mod call;
pub mod choice;
mod disk;
mod dump;
mod engine;
mod handle;
pub mod logging;
mod overlap;
mod plan;
mod programs;
mod progress;
pub mod settings;
mod temporaries;
pub mod tuning;

pub use crate::backend::{DeviceClass, DeviceProperties, Layout, MatrixUnits, Mem};
pub use builds::{compiled, kernel_folder};
pub use call::{Call, Operand, Scalar, MOST_OPERANDS};
pub use engine::{refusal_level, Engine, Hooks, Operation, Ready, FIRST_REFUSAL};
pub use handle::Handle;
pub use overlap::overlaps_itself;
pub use plan::{Buffer, BufferOffset, Factor, Launch, Plan, Probe, Program, Source};
pub use progress::Progress;
pub use temporaries::Reuse;
