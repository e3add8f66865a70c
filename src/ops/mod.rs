//! The operations, one folder for each family: descriptor, checked problem, solvers and kernels.

pub mod activation;
pub mod common;
pub mod conv;
pub mod tensor_op;
