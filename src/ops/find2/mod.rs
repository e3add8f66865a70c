//! Find 2.0: problems, options and solutions that belong to no handle.

mod convolution;
mod layers;
mod mha;
pub mod problem;
mod run;
mod saved;
mod solution;

pub use self::run::Supplied;
pub use self::solution::{FindOptions, Solution};
