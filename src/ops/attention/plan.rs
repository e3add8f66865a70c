//! The launches of a call.

use super::pass::{Attention, Dynamic, Kind, Pass};
use super::{cpu, matrix_units, simt};
use crate::error::{require, Result};
use crate::ops::common::{copy, formula, Argument, Repacker, View};
use crate::runtime::{DeviceProperties, Plan};
use crate::tensor::{packed_strides, DataType};

const WIDEST_BACKWARD: usize = 256;

fn append(pass: &Pass, plan: &mut Plan, device: &DeviceProperties) {
    if let Some(tiling) = matrix_units::Tiling::of(pass, device) {
        let leaked = tiling.append(pass, plan, device);
        plan.launches.extend(leaked.map(|leaked| simt::launch(pass, device, Some(leaked))));
    } else {
        plan.push(cpu::launch(pass, device).unwrap_or_else(|| simt::launch(pass, device, None)));
    }
}

/// Puts tensors where the kernels can read them.
pub struct Places<'a> {
    pub repacker: Repacker<'a>,
    device: &'a DeviceProperties,
    /// Of strides and head sizes, in elements.
    alignment: usize,
}

impl<'a> Places<'a> {
    pub fn new(attention: &Attention, device: &'a DeviceProperties) -> Self {
        Self { repacker: Repacker::new(device), device, alignment: matrix_units::alignment(attention, device) }
    }

    fn place(&mut self, tensor: &Argument, is_output: bool) -> View {
        let (mut lengths, strides) = (tensor.lengths().to_vec(), tensor.strides());
        let is_padded = !lengths[3].is_multiple_of(self.alignment);
        let suits = |(length, stride): (usize, usize)| {
            length == 1
                || self.alignment == 1
                || (stride > 0 && stride.is_multiple_of(self.alignment) && stride < 1 << 39)
        };
        if !is_padded && (strides[3] == 1 || lengths[3] == 1) && tensor.axes().take(3).all(suits) {
            return tensor.view();
        }
        lengths[3] = lengths[3].next_multiple_of(self.alignment);
        let view = self.repacker.like(tensor, &packed_strides(&lengths));
        if is_output {
            self.repacker.drain(&view, tensor);
        } else {
            self.repacker.plan.launches.extend(is_padded.then(|| copy::fill(self.device, &lengths, &view, 0.0)));
            self.repacker.fill(&view, tensor);
        }
        view
    }
}

impl Attention {
    pub(super) fn needs_output(&self, o: &Argument) -> Result<()> {
        o.needs_type(&[self.q.data_type()])?;
        o.needs_lengths(&self.per_query(self.v.lengths()[3]))
    }

    pub(super) fn needs_statistics(&self, tensor: &Argument, count: usize) -> Result<()> {
        tensor.needs_type(&[DataType::Float])?;
        tensor.needs_lengths(&self.per_query(count))
    }

    pub(super) fn needs_gradients(&self, outputs: &[Argument; 2], gradients: &[Argument; 3]) -> Result<()> {
        for tensor in [&self.q, &self.v] {
            let size = tensor.lengths()[3];
            require!(
                size <= WIDEST_BACKWARD,
                tensor.name,
                "the head size is {size}, but going backward must be at most {WIDEST_BACKWARD}"
            );
        }
        outputs.iter().try_for_each(|it| self.needs_output(it))?;
        gradients.iter().zip([&self.q, &self.k, &self.v]).try_for_each(|(gradient, of)| gradient.needs_like(of))
    }

    pub(super) fn append_forward(
        &self,
        places: &mut Places,
        o: &Argument,
        stats: Option<[View; 2]>,
        dynamic: Option<Dynamic>,
    ) {
        let device = places.device;
        if self.is_empty() {
            let plan = &mut places.repacker.plan;
            plan.push(copy::fill(device, o.lengths(), &o.view(), 0.0));
            for (view, value) in stats.iter().flatten().zip([f32::NEG_INFINITY, 0.0]) {
                plan.push(copy::fill(device, &self.per_query(1), view, value));
            }
            return;
        }
        let [q, k, v] = [&self.q, &self.k, &self.v].map(|it| places.place(it, false));
        let pass = Pass {
            kind: Kind::Forward,
            attention: self,
            sizes: self.sizes(places.alignment),
            resident: [Some(q), None],
            streamed: [k, v],
            outs: [None, Some(places.place(o, true))],
            stats,
            delta: None,
            dynamic,
        };
        append(&pass, &mut places.repacker.plan, device);
    }

    pub(super) fn append_backward(
        &self,
        places: &mut Places,
        [o, d_o]: &[Argument; 2],
        stats: [View; 2],
        gradients: &[Argument; 3],
        dynamic: Option<Dynamic>,
    ) {
        let (device, plan) = (places.device, &mut places.repacker.plan);
        if self.is_empty() {
            return gradients.iter().for_each(|it| plan.push(copy::fill(device, it.lengths(), &it.view(), 0.0)));
        }
        let delta = self.scratch_per_query(plan);
        formula::sum(plan, device, "a * b", o.lengths(), &[o.view(), d_o.view()], &delta, 1.0);
        let [q, k, v, d_o] = [&self.q, &self.k, &self.v, d_o].map(|it| places.place(it, false));
        let [dq, dk, dv] = gradients.each_ref().map(|it| places.place(it, true));
        let queries = Pass {
            kind: Kind::Queries,
            attention: self,
            sizes: self.sizes(places.alignment),
            resident: [Some(q.clone()), Some(d_o.clone())],
            streamed: [k.clone(), v.clone()],
            outs: [Some(dq.clone()), None],
            stats: Some(stats),
            delta: Some(delta.location),
            dynamic,
        };
        let keys = Pass {
            kind: Kind::Keys,
            resident: [Some(k), Some(v)],
            streamed: [q, d_o],
            outs: [Some(dk), Some(dv)],
            ..queries.clone()
        };
        let plan = &mut places.repacker.plan;
        if !cpu::append_with_dq(&keys, plan, device, &dq) {
            [queries, keys].iter().for_each(|pass| append(pass, plan, device));
        }
    }
}
