//! Sequences that are padded, or not sorted by length. A pass runs on packed and sorted copies of them.

use std::cmp::Reverse;

use super::{State, Steps};
use crate::error::{require, Result};
use crate::kernel::index::INDEX_H;
use crate::kernel::TYPES_H;
use crate::ops::common::elementwise::{self, Vectors, ELEMENTWISE_H};
use crate::ops::common::View;
use crate::runtime::{Call, DeviceProperties, Engine, Operand, Operation, Plan, Program, Reuse, Source};
use crate::tensor::{DataType, Tensor};

static SOURCE: Source =
    Source { name: "rnn_padded", parts: &[TYPES_H, INDEX_H, ELEMENTWISE_H, include_str!("padded.cl")] };

/// Steps times sequences. The host keeps a number for each.
const MOST_ROWS: usize = 1 << 26;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SequenceLayout {
    #[default]
    Unknown,
    Packed,
    StepsFirst,
    BatchFirst,
}

/// What `miopenSeqTensorDescriptor_t` points to.
#[derive(Clone, Debug, Default)]
pub struct Sequences {
    pub data_type: DataType,
    pub layout: SequenceLayout,
    pub most_steps: usize,
    pub width: usize,
    pub lengths: Vec<usize>,
    /// The bytes of the element that pads an output.
    pub marker: Option<Vec<u8>>,
}

/// A caller's tensor whose rows lie elsewhere than a pass expects.
pub struct Padded {
    role: &'static str,
    tensor: Tensor,
    /// For each index of its first two axes: the packed row, or -1.
    rows: Vec<i32>,
    marker: f32,
}

impl Sequences {
    pub fn check(&self) -> Result<()> {
        let (most, lengths) = (self.most_steps, &self.lengths);
        require!(
            self.layout != SequenceLayout::Unknown,
            "layout",
            "is miopenRNNDataUnknownLayout, but must be one of the others"
        );
        for (i, &length) in lengths.iter().enumerate() {
            require!(
                length <= most,
                "sequenceLenArray",
                "entry {i} is {length}, but must be at most maxSequenceLen, {most}"
            );
        }
        let is_sorted = self.layout != SequenceLayout::Packed || self.is_sorted();
        require!(
            is_sorted,
            "sequenceLenArray",
            "is not sorted, but without padding the longest sequence must come first"
        );
        Ok(())
    }

    fn is_sorted(&self) -> bool {
        self.lengths.is_sorted_by_key(|&length| Reverse(length))
    }

    /// Each sequence's place, longest first.
    fn ranks(&self) -> Vec<usize> {
        let (mut order, mut ranks) = (Vec::from_iter(0..self.lengths.len()), vec![0; self.lengths.len()]);
        order.sort_by_key(|&i| Reverse(self.lengths[i]));
        order.into_iter().enumerate().for_each(|(rank, i)| ranks[i] = rank);
        ranks
    }

    fn marker(&self) -> f32 {
        match (self.data_type, self.marker.as_deref()) {
            (DataType::Half, Some(bytes)) => half::f16::from_bits(bytemuck::pod_read_unaligned(bytes)).into(),
            (DataType::BFloat16, Some(bytes)) => half::bf16::from_bits(bytemuck::pod_read_unaligned(bytes)).into(),
            (DataType::Float, Some(bytes)) => bytemuck::pod_read_unaligned(bytes),
            _ => 0.0,
        }
    }

    /// The packed form, and the caller's if that differs.
    pub fn steps(&self, [name, role]: [&'static str; 2], data_type: DataType) -> Result<(Steps, Option<Padded>)> {
        let (most, batch, width) = (self.most_steps, self.lengths.len(), self.width);
        require!(self.layout != SequenceLayout::Unknown, name, "has no layout, but must have been set");
        require!(!self.lengths.contains(&0), name, "has a sequence of length 0, but each must have a step");
        require!(
            most * batch <= MOST_ROWS,
            name,
            "has {most} steps of {batch} sequences, but their product must be at most 2^26"
        );
        let strides = if self.layout == SequenceLayout::BatchFirst {
            [width, most * width, 1]
        } else {
            [batch * width, width, 1]
        };
        let tensor = Tensor::new(name, self.data_type, &[most, batch, width], &strides)?;
        tensor.require_type(name, &[data_type])?;
        let mut batches = vec![0; most];
        self.lengths.iter().for_each(|&length| batches[..length].iter_mut().for_each(|rows| *rows += 1));
        let is_packed = self.layout == SequenceLayout::Packed
            || (batches[most - 1] == batch && (strides[1] == width || batch == 1));
        let padded = (!is_packed).then(|| Padded::new(role, tensor, &batches, &self.ranks(), self.marker()));
        Ok((Steps::packed([name, role], data_type, batches, width)?, padded))
    }

    /// Puts a packed tensor in place of the caller's state, if the sequences change their order.
    pub fn sort(&self, state: &mut State) -> Result<Option<Padded>> {
        if self.is_sorted() {
            return Ok(None);
        }
        let (lengths, batch) = (state.tensor.lengths(), self.lengths.len());
        let ranks = Vec::from_iter(self.ranks().into_iter().chain(batch..lengths[1]));
        let padded = Padded::new(state.role, state.tensor.clone(), &vec![batch; lengths[0]], &ranks, 0.0);
        state.tensor = Tensor::packed(state.role, state.tensor.data_type(), &[lengths[0], batch, lengths[2]])?;
        Ok(Some(padded))
    }
}

impl Padded {
    fn new(role: &'static str, tensor: Tensor, batches: &[usize], ranks: &[usize], marker: f32) -> Self {
        let (mut rows, mut start) = (Vec::with_capacity(batches.len() * ranks.len()), 0);
        for &batch in batches {
            rows.extend(ranks.iter().map(|&rank| if rank < batch { (start + rank) as i32 } else { -1 }));
            start += batch;
        }
        Self { role, tensor, rows, marker }
    }

    /// For `count` steps that each take the room of the first.
    pub fn of_steps(
        names: [&'static str; 2],
        steps: &Steps,
        data_type: DataType,
        count: usize,
    ) -> Result<(Steps, Option<Self>)> {
        let (batch, batches) = (steps.batches()[0], steps.batches());
        require!(
            batch * count <= MOST_ROWS,
            names[0],
            "has {count} steps of {batch} sequences, but their product must be at most 2^26"
        );
        let lengths = (0..batch).map(|i| batches.partition_point(|&rows| rows > i)).collect();
        let sequences = Sequences {
            data_type,
            layout: SequenceLayout::StepsFirst,
            most_steps: count,
            width: steps.width(),
            lengths,
            marker: None,
        };
        sequences.steps(names, data_type)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct MoveRows {
    padded: Tensor,
    to_caller: bool,
}

impl Operation for MoveRows {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (lengths, data_type) = (self.padded.lengths(), self.padded.data_type());
        let views = [
            View::of("padded", &self.padded),
            View::new("packed", data_type, &[0, 0, 1]),
            View::new("rows", DataType::Int32, &[lengths[1], 1, 0]),
        ];
        let program = Program::new(&SOURCE).define("DATA", data_type.kernel_name()).flag("TO_CALLER", self.to_caller);
        let launch = elementwise::launch_with(Vectors::Dividing(1), program, "move_rows", device, lengths, &views);
        Ok(launch.value(lengths[2] as u64).scalar("marker").into())
    }
}

/// The call's operands describe the packed forms, but hold the caller's buffers.
pub fn run_padded(engine: &mut Engine, pass: &impl Operation, call: &Call, padded: &[Padded]) -> Result<()> {
    if padded.is_empty() {
        return engine.run(pass, call);
    }
    let position =
        |it: &Padded| call.operands.iter().position(|operand| operand.role == it.role).expect("the pass has it");
    let (mut callers, mut ours) = (call.operands.to_vec(), call.operands.to_vec());
    padded.iter().for_each(|it| callers[position(it)] = callers[position(it)].described_by(&it.tensor));
    engine.check(&Call { operands: &callers, ..*call })?;
    engine.with_temporaries(|engine| {
        let mut moves = Vec::new();
        for it in padded {
            let (own, rows) = (&mut ours[position(it)], bytemuck::cast_slice(&it.rows));
            own.mem = engine.temporary(own.tensor.map_or(0, Tensor::bytes), Reuse::Likely)?;
            let table =
                Operand::bytes("rows", rows.len(), engine.temporary(rows.len(), Reuse::Likely)?).starting_with(rows);
            let operands = [callers[position(it)].role("padded"), own.role("packed").written(!own.is_output), table];
            let ready = engine.ready(&MoveRows { padded: it.tensor.clone(), to_caller: own.is_output })?;
            moves.push((ready, operands, [("marker", it.marker.into())]));
        }
        let moves = |to_caller| {
            moves
                .iter()
                .filter(move |it| it.1[0].is_output == to_caller)
                .map(|(ready, operands, scalars)| (ready.clone(), Call { operands, scalars }))
        };
        let pass = (engine.ready(pass)?, Call { operands: &ours, ..*call });
        engine.run_all(&Vec::from_iter(moves(false).chain([pass]).chain(moves(true))))
    })
}
