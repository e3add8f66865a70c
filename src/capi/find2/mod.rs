//! Find 2.0: problems, options and solutions.

pub mod descriptors;
pub mod options;
pub mod problem;
pub mod solution;
