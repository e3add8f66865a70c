//! Matrix products.
//!
//! ```
//! let handle = miopen_rs::Handle::new()?;
//! let (a, b) = (handle.tensor_from(&[1, 2], &[1f32, 2.])?, handle.tensor_from(&[2, 1], &[3f32, 4.])?);
//! let c = handle.tensor_from(&[1, 1], &[100f32])?;
//! miopen_rs::gemm::gemm(&a, &b, c.blended(1.0, 1.0))?;
//! assert_eq!(c.to_vec::<f32>()?, [111.]);
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use MIOpen::capi::ext::gemm::miopenExtGemm;

use crate::error::require;
use crate::ffi::call;
use crate::{Output, Result, Tensor};

struct Matrices {
    lengths: [usize; 3],
    by_columns: bool,
    leading: usize,
    batch_stride: usize,
}

fn matrices(name: &str, tensor: &Tensor) -> Result<Matrices> {
    let (lengths, strides) = (tensor.descriptor().lengths(), tensor.descriptor().strides()?);
    require!(matches!(lengths.len(), 2 | 3), "{name}: has lengths {lengths:?}, but must have two or three");
    let [batch, rows, columns] = [&[1], lengths].concat()[lengths.len() - 2..].try_into().expect("three");
    let [batch_stride, row, column] = [&[0], &strides[..]].concat()[lengths.len() - 2..].try_into().expect("three");
    let by_columns = column != 1 && (row == 1 || columns > 1);
    let [(lines, leading), (length, step)] =
        if by_columns { [(columns, column), (rows, row)] } else { [(rows, row), (columns, column)] };
    require!(step == 1 || length <= 1, "{name}: has strides {strides:?}, but one of the last two must be 1");
    let leading = if lines <= 1 || length == 0 { length.max(1) } else { leading };
    Ok(Matrices { lengths: [batch, rows, columns], by_columns, leading, batch_stride })
}

/// c = a * b. Each is rows x columns, perhaps after a batch, and its strides say whether it lies by rows or by columns.
/// An a or b with no batch serves every product.
pub fn gemm<'a>(a: &Tensor, b: &Tensor, c: impl Into<Output<'a>>) -> Result<()> {
    let Output { tensor: c, alpha, beta } = c.into();
    let types = [a, b, c].map(|tensor| tensor.descriptor().data_type());
    require!(types == [types[2]; 3], "a, b and c: are {types:?}, but must have one type");
    let [left, right, out] = [matrices("a", a)?, matrices("b", b)?, matrices("c", c)?];
    let ([batch, m, n], k) = (out.lengths, left.lengths[2]);
    let fits = |it: &Matrices, shape| it.lengths[1..] == shape && (it.lengths[0] == batch || it.batch_stride == 0);
    let all = [a, b, c].map(|tensor| tensor.descriptor().lengths());
    require!(
        fits(&left, [m, k]) && fits(&right, [k, n]),
        "a, b and c: are {all:?}, but must be m x k, k x n and m x n"
    );
    call!(miopenExtGemm; c.handle(), types[2], out.by_columns, left.by_columns != out.by_columns,
        right.by_columns != out.by_columns, m, n, k, alpha, a.pointer(), 0, left.leading, left.batch_stride,
        b.pointer(), 0, right.leading, right.batch_stride, beta, c.pointer(), 0, out.leading, out.batch_stride, batch)
}
