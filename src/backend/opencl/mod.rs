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

// SAFETY: OpenCL's calls are thread-safe, but for those that set a kernel's arguments. Only an engine makes those, on
// kernels of its own, and only one thread at a time has it. Callers' allocators are documented to run on any thread.
unsafe impl Send for Allocation {}
unsafe impl Send for Allocator {}
unsafe impl Send for Event {}
unsafe impl Send for Queue {}
unsafe impl Send for Kernel {}
unsafe impl Sync for Kernel {}
