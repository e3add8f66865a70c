//! The operations in float64, with the error that float32 may make. Elements are indexed in row-major order of their
//! tensor's lengths, whatever its layout.

pub mod activation;
pub mod attention;
pub mod batch_norm;
pub mod conv;
pub mod ctc;
pub mod dropout;
pub mod gemm;
pub mod lrn;
pub mod norm;
pub mod pool;
pub mod reduce;
pub mod rnn;
pub mod softmax;

use rayon::prelude::*;

use crate::host::Host;
use crate::real::{Real, Sum};

/// alpha * result + beta * previous. With beta 0 there is no previous output to read.
pub fn blend(result: Real, [alpha, beta]: [f32; 2], previous: &Host, index: usize) -> Real {
    let scaled = if alpha == 1.0 { result } else { result * f64::from(alpha) };
    if beta == 0.0 {
        scaled
    } else {
        scaled + Real::from(previous.get(index)) * f64::from(beta)
    }
}

/// Computes `count` values on all cores.
pub fn tabulate<T: Send>(count: usize, value: impl Fn(usize) -> T + Send + Sync) -> Vec<T> {
    (0..count).into_par_iter().map(value).collect()
}

/// The inner loop of every matrix product: adds `factors * matrix` to `sums`, for a matrix with a row for each factor.
pub fn add_products(sums: &mut [Sum], factors: &[f64], matrix: &[f64]) {
    for (factor, row) in factors.iter().zip(matrix.chunks_exact(sums.len().max(1))) {
        sums.iter_mut().zip(row).for_each(|(sum, value)| sum.add(factor * value));
    }
}
