use miopen_rs::lrn::Lrn;

use super::shared::{self, line_with_error, FLOATS, LAYOUT, PRINT};
use super::Command;
use crate::failure::Result;
use crate::flags::flag;
use crate::host::Format;
use crate::reference::lrn::Normalisation;
use crate::session::{Pass, Session, Stage, SIGNED};

pub static COMMAND: Command = Command {
    name: "lrn",
    types: FLOATS,
    flags: &[
        &shared::image("100"),
        &shared::runs("10"),
        &[
            shared::passes("0"),
            flag("lrnN", 'N', "5", "window size"),
            flag("alpha", 'A', "0.001", "factor on the window's mean square"),
            flag("beta", 'B', "0.75", "exponent"),
            flag("lrnK", 'K', "1", "additive constant"),
            flag("mode", 'm', "within", "within or cross"),
            LAYOUT,
            PRINT,
        ],
    ],
    run,
};

fn run(session: &mut Session) -> Result<()> {
    let (device, flags, data_type) = (session.device, session.flags, session.data_type);
    let (passes, layout) = (shared::read_passes(flags)?, shared::read_image(session, 2)?);
    let [alpha, beta, k] = [flags.real("alpha")?, flags.real("beta")?, flags.real("lrnK")?].map(f64::from);
    // MIOpen's own log gives the mode as a number.
    let across_channels = flags.choice("mode", &["within", "cross", "0", "1"], "Incorrect LRN Mode")? % 2 == 1;
    let lrn = Lrn { across_channels, size: flags.positive("lrnN")?, alpha, beta, k };
    let (x, y) = (session.random(layout.clone(), [-8.0, 8.0])?, device.output(layout.clone())?);
    let scales = passes.contains(&Pass::Backward).then(|| lrn.scales_for(&y)).transpose()?;
    let forward = || lrn.forward(&x, &y, scales.as_ref());
    let reference = session.verifies.then(|| Normalisation::new(lrn, &x.host));

    if passes.contains(&Pass::Forward) {
        session.pass(Pass::Forward, |session| {
            let (stage, [result]) = session.measure(Stage::over("forward", &[&x, &y]), [&y], forward)?;
            shared::say_times(session, "Forward LRN", stage.wall_ms, stage.last_kernel_ms);
            if let Some(reference) = &reference {
                let line = line_with_error("Forward LRN".into());
                session.verify("y", &result, data_type.limit(1.5e-4, 1e-3), |i| reference.forward(i), line);
            }
            Ok(())
        });
    }
    let Some(scales) = &scales else { return Ok(()) };
    session.pass(Pass::Backward, |session| {
        let (dy, dx) = (session.random(layout.clone(), SIGNED)?, device.output(layout.clone())?);
        forward()?;
        let backward = || lrn.backward(&x, &y, &dy, scales, &dx);
        let (stage, [result]) = session.measure(Stage::over("backward", &[&x, &y, &y, &dy, &dx]), [&dx], backward)?;
        shared::say_times(session, "Backward LRN", stage.wall_ms, stage.last_kernel_ms);
        if let Some(reference) = &reference {
            let (y, dy, line) = (y.fetch()?, &dy.host, line_with_error("Backward LRN".into()));
            session.verify("dx", &result, data_type.limit(6e-5, 1e-3), |i| reference.backward(&y, dy, i), line);
        }
        Ok(())
    });
    Ok(())
}
