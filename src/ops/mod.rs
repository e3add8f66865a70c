//! The operations, one folder for each family: descriptor, checked problem, solvers and kernels.

pub mod activation;
pub mod adam;
pub mod attention;
pub mod batch_norm;
pub mod blas;
pub mod common;
pub mod conv;
pub mod ctc;
pub mod dropout;
pub mod find2;
pub mod fusion;
pub mod gating;
pub mod indexing;
pub mod loss;
pub mod lrn;
pub mod norm;
pub mod numerics;
pub mod pooling;
pub mod reduce;
pub mod rnn;
pub mod rope;
pub mod softmax;
pub mod tensor_op;
pub mod upsample;
