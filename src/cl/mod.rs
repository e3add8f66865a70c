//! Checked, owning wrappers over OpenCL. Every wrapper but `Mem` and `Device` holds one reference to its object.
#![allow(unsafe_code)]

mod device;
mod error;
mod fork;
mod icd;
mod info;
mod memory;
mod program;
mod queue;
mod upload;

pub use device::{Device, Platform};
pub use error::{Error, Result};
pub use fork::require_same_process;
pub use memory::{Allocation, Allocator, Location, Mem};
pub use program::{Kernel, Program};
pub use queue::{Context, Event, Queue};
