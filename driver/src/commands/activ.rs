use super::shared::{self, activation_line, FLOATS, LAYOUT};
use super::Command;
use crate::failure::Result;
use crate::flags::flag;
use crate::reference::activation::{activate, gradient};
use crate::session::{giga_rate, Pass, Session, Stage, NO_LIMIT, SIGNED};

pub static COMMAND: Command = Command {
    name: "activ",
    types: FLOATS,
    flags: &[
        &shared::image("100"),
        &shared::runs("10"),
        &shared::activation_parameters("1"),
        &[shared::passes("0"), LAYOUT, flag("mode", 'm', "3", "a value of miopenActivationMode_t")],
    ],
    run,
};

fn run(session: &mut Session) -> Result<()> {
    let (device, data_type) = (session.device, session.data_type);
    let (passes, layout) = (shared::read_passes(session.flags)?, shared::read_image(session, 2)?);
    let function = shared::read_activation(session.flags, "mode")?;
    let (x, y) = (session.random(layout.clone(), [-2.0, 2.0])?, device.output(layout.clone())?);
    let forward = || function.forward(&x, &y);

    if passes.contains(&Pass::Forward) {
        session.pass(Pass::Forward, |session| {
            let (stage, [result]) = session.measure(Stage::over("forward", &[&x, &y]), [&y], forward)?;
            say_times(session, Pass::Forward, &stage, layout.bytes()?);
            if session.verifies {
                let reference = |i| activate(function, x.host.get(i).into());
                session.verify("y", &result, NO_LIMIT, reference, activation_line(Pass::Forward));
            }
            Ok(())
        });
    }
    if passes.contains(&Pass::Backward) {
        session.pass(Pass::Backward, |session| {
            let (dy, dx) = (session.random(layout.clone(), SIGNED)?, device.output(layout.clone())?);
            forward()?;
            let backward = || function.backward(&x, &y, &dy, &dx);
            let (stage, [result]) = session.measure(Stage::over("backward", &[&x, &dy, &dx]), [&dx], backward)?;
            say_times(session, Pass::Backward, &stage, layout.bytes()?);
            if session.verifies {
                let y = y.fetch()?;
                let reference = |i| gradient(function, data_type, [x.host.get(i), y.get(i), dy.host.get(i)]);
                session.verify("dx", &result, NO_LIMIT, reference, activation_line(Pass::Backward));
            }
            Ok(())
        });
    }
    Ok(())
}

fn say_times(session: &Session, pass: Pass, stage: &Stage, bytes: usize) {
    let Stage { iterations, kernel_ms, min_kernel_ms, wall_ms, .. } = *stage;
    let count = format!("for {iterations} iterations.");
    let (name, rate) =
        (if pass == Pass::Forward { "fwd" } else { "bwd" }, giga_rate(2.0 * bytes as f64, min_kernel_ms));
    session.say_wall_time(format_args!("Wall-clock Time {pass} GPU Activation Elapsed: {wall_ms:.6} ms, {count}"));
    session.say_time(format_args!("GPU Kernel Min Time {pass} Activation Elapsed: {min_kernel_ms:.6} ms"));
    session.say_time(format_args!("GPU Kernel Avg Time {pass} Activation Elapsed: {kernel_ms:.6} ms, {count}"));
    session.say_time("stats: name, bytesRead, bytesWritten, GB/s, timeMs");
    session.say_time(format_args!("stats: {name}-activ, {bytes}, {bytes}, {rate:.6}, {kernel_ms:.6}"));
}
