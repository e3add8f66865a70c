//! The exported functions, one file for each family. Each turns its arguments into safe types, calls safe code, and
//! maps the error to a status.
//!
//! # Safety
//! The same rules hold for every export. An object pointer is null or came from its `Create` call and has not been
//! destroyed; no other thread changes the object during the call. With OpenCL, a device pointer is null, a live
//! `cl_mem`, or readable memory that is no OpenCL object. With HIP it is null or has as many bytes as the call needs,
//! unless it came from `miopenExtAllocate`, which is checked.
//! Any other pointer is null or points to as many values as the header says.
#![allow(unsafe_code, non_camel_case_types, clippy::missing_safety_doc, clippy::too_many_arguments)]

mod arg;
/// cbindgen:ignore
mod batch_norm_layer;
/// cbindgen:ignore
mod commands;
/// cbindgen:ignore
mod operands;

pub mod activation;
pub mod adam;
pub mod batch_norm;
pub mod conv;
pub mod ctc;
pub mod dropout;
/// cbindgen:ignore
pub mod ext;
pub mod find2;
pub mod fusion;
pub mod gating;
pub mod handle;
pub mod indexing;
/// cbindgen:ignore
pub mod internal;
pub mod loss;
pub mod lrn;
pub mod norm;
pub mod pooling;
pub mod reduce;
pub mod reduce_axis;
pub mod rnn;
pub mod rope;
pub mod softmax;
pub mod status;
pub mod tensor;
pub mod tensor_op;
pub mod unused;
