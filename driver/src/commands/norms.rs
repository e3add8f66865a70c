use miopen_rs::activation::Mode;
use miopen_rs::norm::{Kind, Norm, Saved};

use super::shared::{self, FLOATS, LAYOUT};
use super::Command;
use crate::failure::{require, Result};
use crate::flags::{flag, long_flag, Flag};
use crate::host::{Layout, Type};
use crate::reference::{norm as reference, tabulate};
use crate::session::{Pass, Session, Stage, SIGNED};

const COMMON: &[Flag] = &[shared::passes("0"), long_flag("affine", "1", "0: no weight and no bias")];
const ROWS: &[Flag] = &[flag("rows", 'n', "256", "rows"), long_flag("length", "768", "elements in a row")];

pub static LAYER: Command = Command {
    name: "layernorm",
    types: FLOATS,
    flags: &[
        &shared::runs("10"),
        COMMON,
        ROWS,
        &[long_flag("add", "0", "1: the forward pass takes a sum of two tensors")],
    ],
    run: |session| by_rows(session, "Layer Norm", Kind::Layer { first_axis: 1 }),
};

pub static RMS: Command = Command {
    name: "rmsnorm",
    types: FLOATS,
    flags: &[&shared::runs("10"), COMMON, ROWS],
    run: |session| by_rows(session, "RMS Norm", Kind::Rms),
};

pub static GROUP: Command = Command {
    name: "groupnorm",
    types: FLOATS,
    flags: &[
        &shared::image("16"),
        &shared::runs("10"),
        &shared::activation_parameters("1"),
        COMMON,
        &[
            LAYOUT,
            flag("groups", 'g', "1", "groups of channels"),
            long_flag("activ", "0", "a value of miopenActivationMode_t"),
        ],
    ],
    run: by_groups,
};

fn by_rows(session: &mut Session, name: &str, kind: Kind) -> Result<()> {
    let [rows, length] = [session.flags.size("rows")?, session.flags.positive("length")?];
    run(session, name, kind, Layout::packed(session.data_type, &[rows, length]), rows)
}

fn by_groups(session: &mut Session) -> Result<()> {
    let (flags, layout) = (session.flags, shared::read_image(session, 2)?);
    let (groups, channels) = (flags.positive("groups")?, flags.positive("in_channels")?);
    require!(channels.is_multiple_of(groups), "{}", flags.bad("groups", format_args!("a divisor of {channels}")));
    let (kind, rows) =
        (Kind::Group { groups, activation: shared::read_activation(flags, "activ")? }, layout.lengths[0] * groups);
    run(session, "Group Norm", kind, layout, rows)
}

/// The parameters lie along axis 1.
fn run(session: &mut Session, name: &str, kind: Kind, layout: Layout, rows: usize) -> Result<()> {
    let (device, flags, is_centred) = (session.device, session.flags, !matches!(kind, Kind::Rms));
    let (passes, is_affine) = (shared::read_passes(flags)?, flags.switch("affine")?);
    let [parameters, statistics] = [layout.lengths[1], rows].map(|count| Layout::packed(Type::Float, &[count]));
    let (x, y) = (session.random(layout.clone(), [-1.0, 2.0])?, device.output(layout.clone())?);
    let mut optional =
        |is_given: bool, layout: &Layout| is_given.then(|| session.random(layout.clone(), SIGNED)).transpose();
    let (weight, bias) = (optional(is_affine, &parameters)?, optional(is_affine && is_centred, &parameters)?);
    let addend = optional(flags.has("add") && flags.switch("add")?, &layout)?;
    let (mean, rstd) = (device.output(statistics.clone())?, device.output(statistics)?);
    let (norm, saved) = (
        Norm { weight: weight.as_deref(), bias: bias.as_deref(), ..Norm::new(kind) },
        Saved { mean: &mean, rstd: &rstd },
    );
    let reference = reference::Norm {
        x: &x.host,
        addend: None,
        parameters: [&weight, &bias].map(|it| it.as_ref().map(|it| &it.host)),
        parameter_count: layout.lengths[1],
        run: layout.lengths[2..].iter().product(),
        length: layout.count() / rows.max(1),
        is_centred,
        epsilon: norm.epsilon.into(),
        activation: if let Kind::Group { activation, .. } = kind { activation } else { Mode::PassThrough.into() },
    };

    if passes.contains(&Pass::Forward) {
        session.pass(Pass::Forward, |session| {
            let call = || match &addend {
                Some(addend) => norm.forward_of_sum([&x, addend], &y, Some(saved)),
                None => norm.forward(&x, &y, Some(saved)),
            };
            let stage = Stage::over("forward", &Vec::from_iter([&x, &y].into_iter().chain(&addend)));
            let (stage, [result]) = session.measure(stage, [&y], call)?;
            let of_sum = reference::Norm { addend: addend.as_ref().map(|it| &it.host), ..reference };
            shared::report(session, &format!("Forward {name}"), &stage, [("y", result)], || {
                Ok([tabulate(layout.count(), of_sum.forward())])
            })
        });
    }
    if passes.contains(&Pass::Backward) {
        session.pass(Pass::Backward, |session| {
            let (dy, dx) = (session.random(layout.clone(), SIGNED)?, device.output(layout.clone())?);
            let (dw, db) = (device.output(parameters.clone())?, device.output(parameters.clone())?);
            norm.forward(&x, &y, Some(saved))?;
            let call = || norm.backward(&x, &dy, saved, &dx, [norm.weight.and(Some(&dw)), norm.bias.and(Some(&db))]);
            let (stage, [a, b, c]) =
                session.measure(Stage::over("backward", &[&x, &dy, &dx]), [&dx, &dw, &db], call)?;
            let results = [("dx", a), ("dweight", b), ("dbias", c)]
                .into_iter()
                .take(1 + reference.parameters.iter().flatten().count());
            let wanted = || Ok(reference.backward([&mean.fetch()?, &rstd.fetch()?], &dy.host));
            shared::report(session, &format!("Backward {name}"), &stage, results, wanted)
        });
    }
    Ok(())
}
