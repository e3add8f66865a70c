use miopen_rs::tensor_op::{self, Op};

use super::shared::{self, FLOATS, NO_EFFECT};
use super::Command;
use crate::failure::Result;
use crate::flags::flag;
use crate::host::{Format, Layout};
use crate::real::Real;
use crate::reference::blend;
use crate::session::{giga_rate, Pass, Session, Stage, NO_LIMIT};

const OPS: [Op; 4] = [Op::Add, Op::Mul, Op::Min, Op::Max];
const RANGE: [f64; 2] = [-2.0, 2.0];

pub static COMMAND: Command = Command {
    name: "tensorop",
    types: FLOATS,
    flags: &[
        &shared::image("64"),
        &shared::runs("10"),
        &[
            flag("forw", 'F', "1", NO_EFFECT),
            flag("tensor_op", 'o', "0", "0: set; 1: scale; 2: add; 3: multiply; 4: min; 5: max"),
            flag("tensor_val", 'v', "1", "the value to set, or to scale by"),
            flag("alpha1", 'A', "1", "factor on A"),
            flag("alpha2", 'B', "1", "factor on B"),
            flag("beta", 'G', "0", "factor on the previous output"),
        ],
    ],
    run,
};

fn run(session: &mut Session) -> Result<()> {
    let (device, flags, data_type) = (session.device, session.flags, session.data_type);
    let layout = Layout::packed(data_type, &shared::read_lengths(flags, 2)?);
    let (operation, value) = (flags.within("tensor_op", 0..=5)?, data_type.rounded(flags.real("tensor_val")?.into()));
    let [alpha1, alpha2, beta] = [flags.real("alpha1")?, flags.real("alpha2")?, flags.real("beta")?];
    let mut input = || session.random(layout.clone(), RANGE);
    let inputs = if operation >= 2 { Some([input()?, input()?]) } else { None };
    let c = match operation {
        0 => device.output(layout.clone())?,
        1 => input()?,
        _ => session.blended_output(layout.clone(), beta)?,
    };

    session.pass(Pass::Forward, |session| {
        let stage = match &inputs {
            Some([a, b]) => Stage::over("tensor op", &[a, b, &c]),
            None => Stage::over("tensor op", &[&c, &c][..=operation]),
        };
        let (stage, [result]) = session.measure(stage, [&c], || match &inputs {
            Some([a, b]) => tensor_op::combine(OPS[operation - 2], (alpha1, a), (alpha2, b), c.blended(1.0, beta)),
            None if operation == 1 => tensor_op::scale(&c, value),
            None => tensor_op::set(&c, value),
        })?;
        say_times(session, &stage, layout.bytes()?);
        if !session.verifies {
            return Ok(());
        }
        let reference = |i| {
            let Some([a, b]) = &inputs else {
                return if operation == 0 { value.into() } else { Real::from(c.host.get(i)) * value };
            };
            let (a, b) = (Real::from(a.host.get(i)) * f64::from(alpha1), Real::from(b.host.get(i)) * f64::from(alpha2));
            let combined = match operation {
                2 => a + b,
                3 => a * b,
                4 if a.value < b.value => a,
                5 if a.value > b.value => a,
                _ => b,
            };
            blend(combined, [1.0, beta], &c.host, i)
        };
        session.verify("C", &result, NO_LIMIT, reference, |verdict| {
            format!("Tensor Op {}", if verdict.passed { "verifies on CPU and GPU" } else { "FAILED" })
        });
        Ok(())
    });
    Ok(())
}

fn say_times(session: &Session, stage: &Stage, written: usize) {
    let Stage { iterations, kernel_ms, min_kernel_ms, wall_ms, bytes, .. } = *stage;
    let (count, rate) = (format!("for {iterations} iterations."), giga_rate(bytes as f64, min_kernel_ms));
    session.say_wall_time(format_args!("Wall-clock Time Tensor Ops Elapsed: {wall_ms:.6} ms, {count}"));
    session.say_time(format_args!("GPU Kernel Min Time Tensor Op Elapsed: {min_kernel_ms:.6} ms"));
    session.say_time(format_args!("GPU Kernel Avg Time Tensor Op Elapsed: {kernel_ms:.6} ms, {count}"));
    session.say_time("stats: name, bytesRead, bytesWritten, GB/s, timeMs");
    session.say_time(format_args!("stats: tensor op, {}, {written}, {rate:.6}, {kernel_ms:.6}", bytes - written));
}
