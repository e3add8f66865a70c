//! Convolution: forward, and the gradients of its data and its weights.

pub mod problem;
pub mod solvers;
