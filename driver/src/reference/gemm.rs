use rayon::prelude::*;

use super::add_products;
use crate::real::Sum;

/// Rows of the result whose sums share one pass over B.
const ROW_BLOCK: usize = 16;

/// A batch of products of an m by k and a k by n matrix, all stored by rows.
pub fn products(a: &[f64], b: &[f64], [batch, m, n, k]: [usize; 4]) -> Vec<Sum> {
    let mut sums = vec![Sum::default(); batch * m * n];
    sums.par_chunks_mut((m * n).max(1)).enumerate().for_each(|(matrix, sums)| {
        sums.par_chunks_mut(ROW_BLOCK * n).enumerate().for_each(|(block, sums)| {
            for step in 0..k {
                for (row, sums) in (matrix * m + block * ROW_BLOCK..).zip(sums.chunks_exact_mut(n)) {
                    add_products(sums, &[a[row * k + step]], &b[(matrix * k + step) * n..]);
                }
            }
        });
    });
    sums
}
