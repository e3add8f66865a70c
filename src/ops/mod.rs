//! The operations, one folder for each family: descriptor, checked problem, solvers and kernels.

pub mod activation;
pub mod common;
pub mod conv;
pub mod ctc;
pub mod dropout;
pub mod tensor_op;
