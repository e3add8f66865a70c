//! Buffers from the allocator for the length of one call.

use half::{bf16, f16};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::error::Result;
use crate::runtime::Engine;
use crate::runtime::{Allocation, Mem};
use crate::tensor::{DataType, Tensor};

/// Seeded data repeats after this many elements: a prime, so that no axis of a tensor falls in step with it.
const SEEDED_PERIOD: usize = 1_000_003;

#[derive(Default)]
pub struct TemporaryBuffers(Vec<Allocation>);

impl TemporaryBuffers {
    /// Returns the buffers when `work` ends, after waiting for the queue if a caller's pool would reuse them at once.
    pub fn during<T>(engine: &mut Engine, work: impl FnOnce(&mut Engine, &mut Self) -> Result<T>) -> Result<T> {
        let mut temporaries = Self::default();
        let result = work(engine, &mut temporaries);
        if temporaries.0.iter().any(Allocation::must_outlive_its_work) {
            engine.queue().finish()?;
        }
        result
    }

    pub fn bytes(&mut self, engine: &Engine, bytes: usize) -> Result<Mem> {
        if bytes == 0 {
            return Ok(Mem::NULL);
        }
        let buffer = engine.allocate(bytes)?;
        let mem = buffer.mem();
        self.0.push(buffer);
        Ok(mem)
    }

    /// A tensor of small whole numbers, none of them 0: sums are exact in any order, and every term counts.
    pub fn seeded(&mut self, engine: &Engine, tensor: &Tensor, seed: usize) -> Result<Mem> {
        let mem = self.bytes(engine, tensor.bytes())?;
        let values = [-2.0, -1.0, 1.0, 2.0].map(|value| encode(tensor.data_type(), value));
        let (mut random, mut block) = (SmallRng::seed_from_u64(seed as u64), Vec::new());
        for _ in 0..tensor.span().min(SEEDED_PERIOD) {
            block.extend_from_slice(&values[random.next_u32() as usize % values.len()]);
        }
        for offset in (0..tensor.bytes()).step_by(block.len().max(1)) {
            mem.write(engine.queue(), offset, &block[..block.len().min(tensor.bytes() - offset)])?;
        }
        Ok(mem)
    }
}

fn encode(data_type: DataType, value: f32) -> Vec<u8> {
    match data_type {
        DataType::Half => f16::from_f32(value).to_ne_bytes().into(),
        DataType::BFloat16 => bf16::from_f32(value).to_ne_bytes().into(),
        DataType::Float => value.to_ne_bytes().into(),
        DataType::Double => f64::from(value).to_ne_bytes().into(),
        DataType::Int32 => (value as i32).to_ne_bytes().into(),
        DataType::Int8 | DataType::Int8x4 => (value as i8).to_ne_bytes().into(),
    }
}
