//! Recurrent networks.

/// cbindgen:ignore
mod batch;
pub mod descriptor;
pub mod parameters;
pub mod passes;
pub mod sequences;
pub mod sizes;
