//! MIOpen's C interface on any OpenCL 1.2 device, or with the feature `hip`, on pointers and streams.
//! The interface is `include/miopen`; Rust programs use the crate
//! `miopen-rs`.
#![allow(non_snake_case)] // the crate is named after the library that it replaces

mod backend;
#[doc(hidden)] // public only so that the bindings can call the C interface
pub mod capi;
mod error;
mod gemm;
mod kernel;
mod ops;
mod runtime;
mod tensor;
