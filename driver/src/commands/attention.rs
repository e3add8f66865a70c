use miopen_rs::attention::{Attention, Mask};

use super::shared::{self, FLOATS};
use super::Command;
use crate::failure::{require, Result};
use crate::flags::{flag, long_flag};
use crate::host::{Layout, Type};
use crate::reference::attention::{self as reference, Rows};
use crate::session::{Pass, Session, Stage, SIGNED};

pub static COMMAND: Command = Command {
    name: "attention",
    types: FLOATS,
    flags: &[
        &shared::runs("10"),
        &[
            shared::passes("0"),
            flag("batchsize", 'n', "2", "batch size"),
            long_flag("heads", "4", "heads of the queries"),
            long_flag("queries", "256", "length of the queries"),
            long_flag("head_size", "64", "size of each query and key"),
            long_flag("key_heads", "", "heads of the keys and values; empty: as --heads"),
            long_flag("keys", "", "length of the keys and values; empty: as --queries"),
            long_flag("value_size", "", "size of each value; empty: as --head_size"),
            long_flag("causal", "0", "0: no mask; 1: causal from the start; 2: from the end"),
            long_flag("bias", "0", "1: add a mask of queries x keys to the scores"),
        ],
    ],
    run,
};

fn run(session: &mut Session) -> Result<()> {
    let (device, flags, data_type) = (session.device, session.flags, session.data_type);
    let (passes, batch) = (shared::read_passes(flags)?, flags.size("batchsize")?);
    let or = |name, other| if flags.text(name).is_empty() { other } else { name };
    let [heads, key_heads] = [flags.positive("heads")?, flags.positive(or("key_heads", "heads"))?];
    let [queries, keys] = [flags.size("queries")?, flags.size(or("keys", "queries"))?];
    let [size, value_size] = [flags.positive("head_size")?, flags.positive(or("value_size", "head_size"))?];
    require!(heads.is_multiple_of(key_heads), "{}", flags.bad("key_heads", format_args!("a divisor of {heads}")));
    let layout = |heads, length, size| Layout::packed(data_type, &[batch, heads, length, size]);
    let q = session.random(layout(heads, queries, size), [-3.0, 3.0])?;
    let (k, v) = (
        session.random(layout(key_heads, keys, size), SIGNED)?,
        session.random(layout(key_heads, keys, value_size), SIGNED)?,
    );
    let bias = flags
        .switch("bias")?
        .then(|| session.random(Layout::packed(data_type, &[1, 1, queries, keys]), SIGNED))
        .transpose()?;
    let (o, stats) = (
        device.output(layout(heads, queries, value_size))?,
        device.output(Layout::packed(Type::Float, &[batch, heads, queries, 2]))?,
    );
    let mask = flags.enumeration("causal", Mask::from_value)?;
    let attention = Attention { bias: bias.as_deref(), mask, ..Attention::new(&q, &k, &v) };
    let reference = || {
        let ([q, k, v], bias) = ([&q, &k, &v].map(|it| Rows::of(&it.host)), bias.as_ref().map(|it| &it.host));
        reference::Attention {
            q,
            k,
            v,
            bias,
            heads: batch * heads,
            group: heads / key_heads,
            mask,
            scale: attention.scale.into(),
            data_type,
        }
    };
    let pairs = [batch, heads, queries, keys].map(|it| it as f64).iter().product::<f64>()
        / if mask == Mask::Full { 1.0 } else { 2.0 };

    if passes.contains(&Pass::Forward) {
        session.pass(Pass::Forward, |session| {
            let stage =
                Stage { flops: 2.0 * pairs * (size + value_size) as f64, ..Stage::over("forward", &[&q, &k, &v, &o]) };
            let (stage, [result]) = session.measure(stage, [&o], || attention.forward(&o, Some(&stats)))?;
            shared::report(session, "Forward Attention", &stage, [("o", result)], || Ok([reference().forward()]))
        });
    }
    if passes.contains(&Pass::Backward) {
        session.pass(Pass::Backward, |session| {
            let d_o = session.random(o.layout().clone(), SIGNED)?;
            let [dq, dk, dv] = [
                device.output(q.layout().clone())?,
                device.output(k.layout().clone())?,
                device.output(v.layout().clone())?,
            ];
            attention.forward(&o, Some(&stats))?;
            let flops = 2.0 * pairs * (3 * size + 2 * value_size) as f64;
            let stage = Stage { flops, ..Stage::over("backward", &[&q, &k, &v, &o, &d_o, &dq, &dk, &dv]) };
            let (stage, [a, b, c]) =
                session.measure(stage, [&dq, &dk, &dv], || attention.backward(&o, &stats, &d_o, [&dq, &dk, &dv]))?;
            let wanted = || Ok(reference().backward(&Rows::of(&o.fetch()?), &Rows::of(&d_o.host)));
            shared::report(session, "Backward Attention", &stage, [("dq", a), ("dk", b), ("dv", c)], wanted)
        });
    }
    Ok(())
}
