//! A small pass that a matrix kernel can run in place of its own, so as to be compared with the SIMT kernel.

use super::pass::{Attention, Causal, Kind, Pass, Tile};
use super::simt;
use crate::ops::common::{Argument, View};
use crate::runtime::{Buffer, BufferOffset, DeviceProperties, Probe, Program};
use crate::tensor::{DataType, Tensor};

/// Of the queries and of the keys: more than a tile, and ragged.
const LENGTH: usize = 150;

pub fn maker(pass: &Pass, tile: Tile) -> impl Fn(&DeviceProperties, Program) -> Probe + Send + Sync {
    let (kind, sizes, data_type) = (pass.kind, pass.sizes, pass.attention.q.data_type());
    let bias_type = pass.attention.bias.as_ref().map(|it| it.data_type());
    let is_written = pass.outs.each_ref().map(Option::is_some);
    move |device, program| {
        let tensor = |role, data_type, size| {
            let tensor = Tensor::packed(role, data_type, &[1, 1, LENGTH, size]).expect("it is small");
            Argument { name: role, role, tensor }
        };
        let [q, k, v, d_o] =
            [("q", 0), ("k", 0), ("v", 1), ("dO", 1)].map(|(role, x)| tensor(role, data_type, sizes[x]));
        let figures = ["greatest", "inverse_sum", "delta"].map(|role| tensor(role, DataType::Float, 1));
        let bias = bias_type.map(|it| tensor("bias", it, LENGTH));
        let inputs = [&q, &k, &v, &d_o]
            .into_iter()
            .chain(&figures)
            .chain(&bias)
            .map(|it| (it.role, it.data_type(), it.count()))
            .collect();
        let (queries, keys) = ([q.view(), d_o.view()], [k.view(), v.view()]);
        let (resident, streamed) = if kind == Kind::Keys { (keys, queries) } else { (queries, keys) };
        let out = |x: usize| {
            View::new(
                BufferOffset::from(Probe::OUTPUT).after(x * LENGTH * sizes[0] * data_type.bytes()),
                data_type,
                &[0, 0, sizes[x], 1],
            )
        };
        // It keeps the scores near 1.
        let scale = 0.2 / (sizes[0] as f32).sqrt();
        let mut attention = Attention::new([q, k, v], bias, Causal::No, scale).expect("it is well formed");
        // The kernel may take the bias's columns to be adjacent, and in this pass those are the queries.
        if let Some(bias) = attention.bias.as_mut().filter(|_| kind == Kind::Keys) {
            bias.tensor =
                Tensor::new(bias.name, bias.data_type(), bias.lengths(), &[1, 1, 1, LENGTH]).expect("the same size");
        }
        let small = Pass {
            kind,
            attention: &attention,
            sizes,
            resident: resident.map(Some),
            streamed,
            outs: [0, 1].map(|x| is_written[x].then(|| out(x))),
            stats: (kind != Kind::Forward).then(|| [figures[0].view(), figures[1].view()]),
            delta: Some(figures[2].role.into()),
            dynamic: None,
        };
        let ours = small.launch(program.clone(), "attention_mma", &tile, small.units(&tile)).with_program(program);
        Probe {
            plans: [
                ours.location(Buffer::Null).location(Buffer::Null).into(),
                simt::launch(&small, device, None).into(),
            ],
            inputs,
            output: (data_type, LENGTH * (sizes[0] + sizes[1])),
            scalars: vec![("scale", scale.into())],
            // The weights are rounded to 16 bits.
            slack: 1.0 / 64.0,
        }
    }
}
