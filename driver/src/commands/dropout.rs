use miopen_rs::dropout::{Dropout, Masks};

use super::shared::{self, DUMP, FLOATS, NO_EFFECT};
use super::Command;
use crate::failure::Result;
use crate::flags::flag;
use crate::host::{Format, Layout, Type};
use crate::reference::dropout::Mask;
use crate::session::{general, Pass, Session, Stage, SIGNED, VERIFIES};

pub static COMMAND: Command = Command {
    name: "dropout",
    types: FLOATS,
    flags: &[
        &shared::runs("1"),
        &shared::seed('l', 'm'),
        &[
            shared::passes("0"),
            flag("input_dim", 'd', "4", "1 to 5 lengths, with commas"),
            flag("dropout", 'p', "0.5", "probability of zeroing an element"),
            flag("use_mask", 'e', "0", "1: take the mask from the reserve buffer"),
            flag("gen_file", 'f', "0", NO_EFFECT),
            DUMP,
        ],
    ],
    run,
};

fn run(session: &mut Session) -> Result<()> {
    let (device, flags, data_type) = (session.device, session.flags, session.data_type);
    let (passes, layout) = (shared::read_passes(flags)?, Layout::packed(data_type, &flags.list("input_dim")?));
    let (rate, use_mask) = (shared::read_rate(flags)?, flags.switch("use_mask")?);
    let dropout = Dropout::new(
        &device.handle,
        rate,
        shared::read_seed(flags)?,
        if use_mask { Masks::Given } else { Masks::Repeated },
    )?;
    let (x, y) = (session.random(layout.clone(), SIGNED)?, device.output(layout.clone())?);
    // Rounding to a whole number gives 0 with the probability `rate`, and else 1.
    let range = [0.5 - f64::from(rate), 1.5 - f64::from(rate)];
    let reserve = session.random(Layout::packed(Type::Int8, &layout.lengths), range)?;
    let mask = match use_mask {
        _ if !session.verifies => None,
        true => Some(Mask { kept: (0..layout.count()).map(|i| reserve.host.get(i) != 0.0).collect(), rate }),
        false => Some(Mask::drawn(&shared::fetch_states(&dropout)?, rate, layout.count())),
    };

    for &pass in passes {
        session.pass(pass, |session| {
            let is_backward = pass == Pass::Backward;
            let [name, wall, input, output, result_name] = match pass {
                Pass::Forward => ["forward", "Dropout", "in", "fwd_out_cpu", "y"],
                Pass::Backward => ["backward", "Backward Dropout", "dout", "bwd_out_cpu", "dx"],
            };
            let gradients;
            let [from, to] = if is_backward {
                dropout.forward(&x, &y, &reserve)?;
                gradients = [session.random(layout.clone(), SIGNED)?, device.output(layout.clone())?];
                gradients.each_ref()
            } else {
                [&x, &y]
            };
            session.dump(input, &from.host);
            let call =
                || if is_backward { dropout.backward(from, to, &reserve) } else { dropout.forward(from, to, &reserve) };
            let (stage, [result]) = session.measure(Stage::over(name, &[from, to, &reserve]), [to], call)?;
            session.say_wall_time(format_args!("Wall-clock Time {wall} Elapsed: {:.6} ms", stage.wall_ms));
            session
                .say_time(format_args!("GPU Kernel Time {pass} Dropout. Elapsed: {:.6} ms (average)", stage.kernel_ms));
            let Some(mask) = &mask else { return Ok(()) };
            let reference = |i| mask.apply(i, from.host.get(i).into());
            session.dump_reference(output, &result, Type::Float, reference);
            session.verify(result_name, &result, data_type.limit(1e-6, 5e-4), reference, |verdict| {
                match verdict.passed {
                    true => format!("{pass} Dropout {VERIFIES} ({})", general(verdict.error)),
                    false => format!("{pass} Dropout FAILED: {}", general(verdict.error)),
                }
            });
            Ok(())
        });
    }
    Ok(())
}
