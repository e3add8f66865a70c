//! Convolution: forward, and the gradients of its data and its weights.

pub mod choice;
pub mod descriptor;
pub mod find;
pub mod fused;
mod likely;
pub mod listing;
pub mod problem;
pub mod ranking;
pub mod request;
mod results;
pub mod search;
pub mod solvers;
mod text;
mod trial;
mod verifier;
#[cfg(test)]
mod workload_tests;
