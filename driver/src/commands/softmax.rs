use miopen_rs::softmax::{self, Algorithm, Mode};

use super::shared::{self, line_with_error, BLEND, FLOATS, LAYOUT};
use super::Command;
use crate::failure::Result;
use crate::flags::flag;
use crate::host::Format;
use crate::reference::blend;
use crate::reference::softmax::Softmax;
use crate::session::{Pass, Session, Stage, SIGNED};

pub static COMMAND: Command = Command {
    name: "softmax",
    types: FLOATS,
    flags: &[
        &shared::image("100"),
        &shared::runs("10"),
        BLEND,
        &[
            shared::passes("0"),
            LAYOUT,
            flag("algorithm", 'a', "1", "0: fast; 1: accurate; 2: log"),
            flag("mode", 'm', "1", "0: over each image; 1: across channels"),
        ],
    ],
    run,
};

fn run(session: &mut Session) -> Result<()> {
    let (device, flags) = (session.device, session.flags);
    let (passes, layout) = (shared::read_passes(flags)?, shared::read_image(session, 2)?);
    let algorithm = flags.enumeration("algorithm", Algorithm::from_value)?;
    let kind = softmax::Softmax { algorithm, mode: flags.enumeration("mode", Mode::from_value)? };
    let (factors, limit) = (shared::read_blend(flags)?, session.data_type.limit(1e-3, 5e-2));
    let x = session.random(layout.clone(), [-5.0, 5.0])?;
    let (channels, plane) = (layout.lengths[1], layout.lengths[2] * layout.lengths[3]);
    let (members, step) = if kind.mode == Mode::Channel { (channels, plane) } else { (channels * plane, 1) };
    let softmax = Softmax { members, step, logarithmic: algorithm == Algorithm::Log };

    if passes.contains(&Pass::Forward) {
        session.pass(Pass::Forward, |session| {
            let y = session.blended_output(layout.clone(), factors[1])?;
            let call = || kind.forward(&x, y.blended(factors[0], factors[1]));
            let (stage, [result]) = session.measure(Stage::over("forward", &[&x, &y]), [&y], call)?;
            shared::say_times(session, "Forward Softmax", stage.wall_ms, stage.kernel_ms);
            if session.verifies {
                let plain = softmax.forward(&x.host);
                let reference = |i| blend(plain(i), factors, &y.host, i);
                session.verify("y", &result, limit, reference, line_with_error("Forward Softmax".into()));
            }
            Ok(())
        });
    }
    if passes.contains(&Pass::Backward) {
        session.pass(Pass::Backward, |session| {
            let (y, dy) = (device.output(layout.clone())?, session.random(layout.clone(), SIGNED)?);
            let dx = session.blended_output(layout.clone(), factors[1])?;
            kind.forward(&x, &y)?;
            let call = || kind.backward(&y, &dy, dx.blended(factors[0], factors[1]));
            let (stage, [result]) = session.measure(Stage::over("backward", &[&y, &dy, &dx]), [&dx], call)?;
            shared::say_times(session, "Backward Softmax", stage.wall_ms, stage.kernel_ms);
            if session.verifies {
                let y = y.fetch()?;
                let plain = softmax.backward(&y, &dy.host);
                let reference = |i| blend(plain(i), factors, &dx.host, i);
                session.verify("dx", &result, limit, reference, line_with_error("Backward Softmax".into()));
            }
            Ok(())
        });
    }
    Ok(())
}
