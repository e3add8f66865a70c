//! Deep-learning primitives on any GPU or CPU. This is the safe interface to miopen-rs, which it links statically.
//!
//! ```
//! use miopen_rs::conv::{Convolution, Geometry};
//! use miopen_rs::Handle;
//!
//! let handle = Handle::new()?;
//! let x = handle.tensor_from(&[1, 1, 3, 3], &[1f32, 2., 3., 4., 5., 6., 7., 8., 9.])?;
//! let w = handle.tensor_from(&[1, 1, 2, 2], &[1f32; 4])?;
//! let convolution = Convolution::new(&Geometry::new(2))?;
//! let y = handle.tensor(convolution.output(x.descriptor(), w.descriptor())?)?;
//! convolution.forward(&x, &w, &y)?;
//! assert_eq!(y.to_vec::<f32>()?, [12., 16., 24., 28.]);
//! # Ok::<(), miopen_rs::Error>(())
//! ```
//!
//! A call is queued on the handle of the tensor that it writes, and returns before it has run; reading a tensor waits.
//! Device memory is shared like a file, so outputs are passed by `&` too. The library checks every buffer against its
//! descriptor and refuses outputs that overlap. The project's manual gives each family's formulas, types and layouts.
#![warn(missing_docs)]

mod error;
mod ffi;
mod handle;
mod tensor;

pub mod activation;
pub mod adam;
pub mod attention;
pub mod batch_norm;
pub mod conv;
pub mod ctc;
pub mod dropout;
pub mod fusion;
pub mod gating;
pub mod gemm;
pub mod indexing;
pub mod loss;
pub mod lrn;
pub mod norm;
pub mod pooling;
pub mod reduce;
pub mod rnn;
pub mod rope;
pub mod softmax;
pub mod tensor_op;
pub mod upsample;

pub use error::{Error, Result, Status};
pub use half::{bf16, f16};
pub use handle::{cache_folders, first_refusal, version, Buffer, DeviceInfo, Handle};
pub use tensor::{DataType, Element, Layout, Output, Tensor, TensorDescriptor};
