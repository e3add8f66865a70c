//! Data of our own for Find, and for probes.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::error::Result;
use crate::runtime::{Engine, Mem, Reuse};
use crate::tensor::Tensor;

/// Seeded data repeats after this many elements: a prime, so that no axis of a tensor falls in step with it.
const SEEDED_PERIOD: usize = 1_000_003;

/// A temporary tensor of small whole numbers, none of them 0: sums are exact in any order, and every term counts.
pub fn seeded(engine: &mut Engine, tensor: &Tensor, seed: usize) -> Result<Mem> {
    let mem = engine.temporary(tensor.bytes(), Reuse::Never)?;
    let values = [-2.0, -1.0, 1.0, 2.0].map(|value| tensor.data_type().encode(value));
    let (mut random, mut block) = (SmallRng::seed_from_u64(seed as u64), Vec::new());
    for _ in 0..tensor.span().min(SEEDED_PERIOD) {
        block.extend_from_slice(&values[random.next_u32() as usize % values.len()]);
    }
    for offset in (0..tensor.bytes()).step_by(block.len().max(1)) {
        engine.queue().write(mem, offset, &block[..block.len().min(tensor.bytes() - offset)])?;
    }
    Ok(mem)
}
