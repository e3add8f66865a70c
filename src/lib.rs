//! MIOpen's C interface on any OpenCL 1.2 device. The interface is `include/miopen`; there is no Rust API.
#![allow(non_snake_case)] // the crate is named after the library that it replaces

#[doc(hidden)] // public only so that MIOpenDriver can call the C interface
pub mod capi;
mod cl;
mod error;
mod ops;
mod runtime;
mod tensor;
