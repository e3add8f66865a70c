//! The ways to build and launch kernels.

pub mod opencl;
