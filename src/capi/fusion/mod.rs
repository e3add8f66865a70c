//! Fusion plans.

pub mod arguments;
pub mod plan;
