use std::ffi::c_void;
use std::mem::MaybeUninit;

use crate::capi::handle::miopenHandle_t;
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenDataType_t;
use crate::capi::{arg, commands};
use crate::ops::blas::{Problem, Storage};
use crate::runtime::{Call, Operand};
use crate::tensor::{DataType, Tensor};

/// C = alpha * op(A) * op(B) + beta * C, `batchCount` times, where op(A) is m by k, op(B) is k by n, and C is m by n.
///
/// `a`, `b` and `c` are device memory of `dataType`: float, half or bfloat16. Sums are in float. Offsets, leading
/// dimensions and strides count elements, and matrix i of A starts at `aOffset + i * aStride`. A stride of 0 gives
/// every product the same A or B. The matrices of C follow one another, or lie side by side within `ldc`, and share
/// no element with A or B. If beta is 0, C is not read; if alpha is 0, A and B are not. Each of m, n, k and
/// `batchCount` may be 0, and is below 2^31 - 2^24.
#[no_mangle]
pub unsafe extern "C" fn miopenExtGemm(
    handle: miopenHandle_t,
    dataType: MaybeUninit<miopenDataType_t>,
    isColMajor: bool,
    transA: bool,
    transB: bool,
    m: usize,
    n: usize,
    k: usize,
    alpha: f32,
    a: *const c_void,
    aOffset: usize,
    lda: usize,
    aStride: usize,
    b: *const c_void,
    bOffset: usize,
    ldb: usize,
    bStride: usize,
    beta: f32,
    c: *mut c_void,
    cOffset: usize,
    ldc: usize,
    cStride: usize,
    batchCount: usize,
) -> miopenStatus_t {
    guard("miopenExtGemm", || {
        let (handle, data_type) = (arg::object("handle", handle)?, arg::enumeration("dataType", dataType)?);
        let order = values(["isColMajor", "transA", "transB"], [isColMajor, transA, transB]);
        let (lengths, batch) = (values(["m", "n", "k"], [m, n, k]), arg::value("batchCount", batchCount));
        let factors = values(["alpha", "beta"], [alpha, beta]);
        let (a, b, c) = (arg::mem("a", a), arg::mem("b", b), arg::mem("c", c));
        let storage = |transposed: bool, [offset, leading, batch_stride]: [usize; 3]| Storage {
            by_columns: isColMajor != transposed,
            offset,
            leading,
            batch_stride,
        };
        let matrices = [
            storage(transA, values(["aOffset", "lda", "aStride"], [aOffset, lda, aStride])),
            storage(transB, values(["bOffset", "ldb", "bStride"], [bOffset, ldb, bStride])),
            storage(false, values(["cOffset", "ldc", "cStride"], [cOffset, ldc, cStride])),
        ];
        let (problem, bytes) = Problem::new(data_type, lengths, batch, matrices)?;
        let shapes = [[m, k], [k, n], [m, n]];
        let views: [_; 3] = std::array::from_fn(|i| {
            let is_used = bytes[i] > 0 && (i == 2 || alpha != 0.0);
            is_used.then(|| view(data_type, matrices[i], shapes[i], batch)).flatten()
        });
        let unread: &[&str] = if alpha == 0.0 { &["a", "b"] } else { &[] };
        let call = Call {
            operands: &[
                Operand::bytes("a", bytes[0], a).holding(views[0].as_ref(), aOffset, false),
                Operand::bytes("b", bytes[1], b).holding(views[1].as_ref(), bOffset, false),
                Operand::bytes("c", bytes[2], c).holding(views[2].as_ref(), cOffset, true).written_after(unread),
            ],
            scalars: &[("alpha", alpha.into()), ("beta", beta.into())],
        };
        commands::gemm(data_type, order, lengths, batch, factors);
        handle.run(&if alpha == 0.0 { problem.without_k() } else { problem }, &call)
    })
}

/// The matrices of a batch as one tensor, for the checks of overlap and numerics. One that the batch shares counts
/// once.
fn view(data_type: DataType, storage: Storage, [rows, columns]: [usize; 2], batch: usize) -> Option<Tensor> {
    let Storage { by_columns, leading, batch_stride, .. } = storage;
    let strides = if by_columns { [batch_stride, 1, leading] } else { [batch_stride, leading, 1] };
    Tensor::new("", data_type, &[if batch_stride == 0 { 1 } else { batch }, rows, columns], &strides).ok()
}

fn values<T: Copy + std::fmt::Debug, const N: usize>(names: [&str; N], values: [T; N]) -> [T; N] {
    std::array::from_fn(|i| arg::value(names[i], values[i]))
}
