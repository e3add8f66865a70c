//! The operations, one folder for each family: descriptor, checked problem, solvers and kernels.

pub mod activation;
pub mod batch_norm;
pub mod blas;
pub mod common;
pub mod conv;
pub mod ctc;
pub mod dropout;
pub mod fusion;
pub mod lrn;
pub mod numerics;
pub mod pooling;
pub mod reduce;
pub mod rnn;
pub mod softmax;
pub mod tensor_op;
