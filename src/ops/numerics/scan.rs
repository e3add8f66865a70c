//! The scan of one tensor, on the device.

use bytemuck::{Pod, Zeroable};

use crate::error::Result;
use crate::kernel::index::{needs_64_bits, TensorIterator, INDEX_H};
use crate::kernel::TYPES_H;
use crate::runtime::{Call, DeviceProperties, Engine, Operand, Operation, Plan, Program, Source};
use crate::runtime::{Mem, Reuse};
use crate::tensor::{DataType, Tensor};

static SOURCE: Source = Source { name: "scan_numbers", parts: &[TYPES_H, INDEX_H, include_str!("scan.cl")] };

/// The last three are flags, not counts.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Findings {
    pub sum: f32,
    pub absolute_sum: f32,
    pub least: f32,
    pub most: f32,
    pub zeros: u32,
    pub nans: u32,
    pub infs: u32,
}

impl Findings {
    fn merge(self, other: Self) -> Self {
        Self {
            sum: self.sum + other.sum,
            absolute_sum: self.absolute_sum + other.absolute_sum,
            least: self.least.min(other.least),
            most: self.most.max(other.most),
            zeros: self.zeros | other.zeros,
            nans: self.nans | other.nans,
            infs: self.infs | other.infs,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Scan(Tensor);

impl Scan {
    /// Enough to fill the device, and few enough that their reports are small beside the tensor.
    fn groups(&self, device: &DeviceProperties) -> usize {
        self.0.count().div_ceil(64 * device.group_size()).min(4 * device.compute_units)
    }
}

impl Operation for Scan {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let tensor = &self.0;
        let (lengths, strides): (Vec<_>, Vec<_>) = tensor.axes().chain([(tensor.vector_width(), 1)]).unzip();
        let iterator = TensorIterator::in_memory_order(&lengths, &[&strides]);
        let program = Program::new(&SOURCE)
            .define("DATA", tensor.data_type().kernel_name())
            .flag("IS_DOUBLE", tensor.data_type() == DataType::Double)
            .define("ITERATOR_RANK", iterator.rank())
            .flag("INDEX_64", needs_64_bits(iterator.reach()))
            .define("GROUP_SIZE", device.group_size());
        let launch = program.launch("scan_numbers", self.groups(device), device.group_size());
        Ok(launch.bytes(iterator.argument(iterator.rank())).buffer("tensor").scalar("offset").buffer("reports").into())
    }
}

/// The tensor is not empty. It waits for the device, and leaves the handle's kernel time alone.
pub fn scan(engine: &mut Engine, tensor: &Tensor, mem: Mem, offset: usize) -> Result<Findings> {
    let (scan, device) = (Scan(tensor.clone()), engine.device());
    let ready = engine.ready(&scan)?;
    let mut findings = vec![Findings::zeroed(); scan.groups(&device) * device.group_size()];
    engine.with_temporaries(|engine| {
        let bytes = size_of_val(&findings[..]);
        let reports = engine.temporary(bytes, Reuse::Likely)?;
        let operands = [Operand::input("tensor", tensor, mem), Operand::bytes("reports", bytes, reports)];
        let profiling = std::mem::take(&mut engine.profiling);
        let scalars = [("offset", (offset as u64).into())];
        let enqueued = engine.execute_uninspected(&ready, &Call { operands: &operands, scalars: &scalars });
        engine.profiling = profiling;
        enqueued.and_then(|()| engine.queue().read(reports, 0, bytemuck::cast_slice_mut(&mut findings)))
    })?;
    Ok(findings.into_iter().reduce(Findings::merge).expect("there is a work-item"))
}
