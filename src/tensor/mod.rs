//! Data types, lengths, strides and layouts. Nothing here knows of OpenCL.

mod data_type;
mod descriptor;
mod layout;

pub use data_type::DataType;
pub use descriptor::{packed_strides, Dims, Tensor, MAX_RANK};
pub use layout::Layout;
