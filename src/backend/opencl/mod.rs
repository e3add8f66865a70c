//! OpenCL: buffers and command queues, or in the HIP flavour, host pointers on a CPU.

mod api;
mod context;
mod device;
mod error;
#[cfg(not(feature = "hip"))]
pub mod flavour;
#[cfg(feature = "hip")]
pub mod host;
#[cfg(not(feature = "hip"))]
mod icd;
mod info;
mod program;
mod queue;
