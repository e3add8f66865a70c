//! Scaled dot-product attention, fused. `attention.h` describes the passes.

mod cpu;
mod matrix_units;
mod pass;
mod plan;
mod probe;
mod scaled;
mod simt;

pub use pass::{Attention, Causal};
pub use scaled::{Scaled, ScaledBackward, ScaledForward};

use self::plan::Places;
use super::common::{Argument, View};
use crate::error::Result;
use crate::runtime::{DeviceProperties, Operation, Plan};

fn halves(stats: &Argument) -> [View; 2] {
    [0, 1].map(|index| stats.view().starting_at(3, index))
}

/// Its scalar is `scale`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Forward {
    attention: Attention,
    o: Argument,
    stats: Option<Argument>,
}

impl Forward {
    pub fn new(attention: Attention, o: Argument, stats: Option<Argument>) -> Result<Self> {
        attention.needs_output(&o)?;
        stats.iter().try_for_each(|it| attention.needs_statistics(it, 2))?;
        Ok(Self { attention, o, stats })
    }
}

impl Operation for Forward {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let mut places = Places::new(&self.attention, device);
        self.attention.append_forward(&mut places, &self.o, self.stats.as_ref().map(halves), None);
        Ok(places.repacker.finish())
    }
}

/// Its scalar is `scale`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Backward {
    attention: Attention,
    outputs: [Argument; 2],
    stats: Argument,
    gradients: [Argument; 3],
}

impl Backward {
    pub fn new(
        attention: Attention,
        outputs: [Argument; 2],
        stats: Argument,
        gradients: [Argument; 3],
    ) -> Result<Self> {
        attention.needs_gradients(&outputs, &gradients)?;
        attention.needs_statistics(&stats, 2)?;
        Ok(Self { attention, outputs, stats, gradients })
    }
}

impl Operation for Backward {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let mut places = Places::new(&self.attention, device);
        self.attention.append_backward(&mut places, &self.outputs, halves(&self.stats), &self.gradients, None);
        Ok(places.repacker.finish())
    }
}
