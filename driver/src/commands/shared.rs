//! Flags and lines that several commands have.

use miopen_rs::activation::{Activation, Mode};
use miopen_rs::batch_norm;
use miopen_rs::dropout::Dropout;

use crate::device::fetch;
use crate::failure::{Failure, Result};
use crate::flags::{flag, Flag, Flags};
use crate::host::{Host, Layout, Order, Type};
use crate::real::Real;
use crate::session::{general, Pass, Session, Stage, NO_LIMIT, VERIFIES};
use crate::verdict::Verdict;

pub const FLOATS: &[Type] = &[Type::Float, Type::Half, Type::BFloat16];

pub const TIME: Flag = flag("time", 't', "0", "1: print device times");
pub const WALL: Flag = flag("wall", 'w', "0", "1: also print host times (needs -t 1)");
pub const DUMP: Flag = flag("dump_output", 'o', "0", "1: write the buffers to dump_*.bin");
pub const LAYOUT: Flag = flag("layout", 'L', "", "order in memory, such as NHWC; empty: NCHW or NCDHW");
pub const NO_EFFECT: &str = "accepted; has no effect";
pub const PRINT: Flag = flag("printconv", 'P', "1", NO_EFFECT);

pub const BLEND: &[Flag] =
    &[flag("alpha", 'A', "1", "factor on the result"), flag("beta", 'B', "0", "factor on the previous output")];

pub const PADDING: &[Flag] = &[
    flag("pad_h", 'p', "0", "padding on each side in height"),
    flag("pad_w", 'q', "0", "padding on each side in width"),
    flag("pad_val", 'r', "0", NO_EFFECT),
];

pub const fn iterations(default: &'static str) -> Flag {
    flag("iter", 'i', default, "how many times to run")
}

pub const fn verification(default: &'static str) -> Flag {
    flag("verify", 'V', default, "1: compare every element with a float64 reference")
}

pub const fn runs(count: &'static str) -> [Flag; 4] {
    [iterations(count), verification("1"), TIME, WALL]
}

pub const fn passes(default: &'static str) -> Flag {
    flag("forw", 'F', default, "0: both passes; 1: forward alone; 2: backward alone")
}

pub const fn image(batch: &'static str) -> [Flag; 4] {
    [
        flag("batchsize", 'n', batch, "batch size"),
        flag("in_channels", 'c', "3", "input channels"),
        flag("in_h", 'H', "32", "input height"),
        flag("in_w", 'W', "32", "input width"),
    ]
}

pub const fn activation_parameters(beta: &'static str) -> [Flag; 3] {
    [
        flag("alpha", 'A', "1", "activation parameter a"),
        flag("beta", 'B', beta, "activation parameter b"),
        flag("gamma", 'G', "1", "activation parameter g"),
    ]
}

pub const fn seed(low: char, high: char) -> [Flag; 2] {
    [flag("seed_low", low, "0", "bits 0 to 31 of the seed"), flag("seed_high", high, "0", "bits 32 to 63 of the seed")]
}

pub fn read_seed(flags: &Flags) -> Result<u64> {
    Ok(u64::from(flags.integer("seed_high")? as u32) << 32 | u64::from(flags.integer("seed_low")? as u32))
}

pub fn read_passes(flags: &Flags) -> Result<&'static [Pass]> {
    let choices: [&[Pass]; 3] = [&[Pass::Forward, Pass::Backward], &[Pass::Forward], &[Pass::Backward]];
    Ok(choices[flags.within("forw", 0..=2)?])
}

/// Which of forward, backward data and backward weights the mask in `--forw` asks for.
pub fn read_directions(flags: &Flags) -> Result<[bool; 3]> {
    let mask = flags.within("forw", 0..=7)?;
    Ok([1, 2, 4].map(|bit| mask == 0 || mask & bit != 0))
}

pub fn read_blend(flags: &Flags) -> Result<[f32; 2]> {
    Ok([flags.real("alpha")?, flags.real("beta")?])
}

pub fn read_activation(flags: &Flags, mode: &str) -> Result<Activation> {
    let [a, b, g] = [flags.real("alpha")?, flags.real("beta")?, flags.real("gamma")?].map(f64::from);
    Ok(Activation { mode: flags.enumeration(mode, Mode::from_value)?, a, b, g })
}

pub fn read_norm_mode(flags: &Flags, name: &str) -> Result<batch_norm::Mode> {
    let modes = [batch_norm::Mode::PerActivation, batch_norm::Mode::Spatial];
    Ok(modes[flags.choice(name, &["0", "1"], "Incorrect Batch Normalization Mode")?])
}

/// N, C and this many spatial lengths.
pub fn read_lengths(flags: &Flags, spatial: usize) -> Result<Vec<usize>> {
    let leading = vec![flags.size("batchsize")?, flags.size("in_channels")?];
    Ok([leading, flags.spatial(["in_d", "in_h", "in_w"], spatial, 0)?].concat())
}

pub fn read_order(flags: &Flags, name: &str, rank: usize) -> Result<Order> {
    let names = if rank == 4 { "NCHW, NHWC or CHWN" } else { "NCDHW or NDHWC" };
    Order::named(flags.text(name), rank)
        .ok_or_else(|| Failure::Usage(format!("Invalid Layout Parameter Value: {}", flags.bad(name, names))))
}

/// The tensor that the flags of `image` and `LAYOUT` describe.
pub fn read_image(session: &Session, spatial: usize) -> Result<Layout> {
    let order = read_order(session.flags, "layout", spatial + 2)?;
    Ok(Layout::ordered(session.data_type, &read_lengths(session.flags, spatial)?, order, 1))
}

/// Under the padding mode "same": half of what makes the output as long as the input divided by the stride.
pub fn same_padding(input: usize, window: usize, stride: usize) -> usize {
    window.saturating_sub(if input.is_multiple_of(stride) { stride } else { input % stride }) / 2
}

/// The verdict's line for lrn, softmax and gemm.
pub fn line_with_error(subject: String) -> impl FnOnce(&Verdict) -> String {
    move |verdict| match verdict.passed {
        true => format!("{subject} {VERIFIES} (err={:.6})", verdict.error),
        false => format!("{subject} FAILED: {}", general(verdict.error)),
    }
}

/// The verdict's line for rnn and ctc, whose subject can differ between a pass and a failure.
pub fn plain_line<'a>(passed: &'a str, failed: &'a str) -> impl FnOnce(&Verdict) -> String + 'a {
    move |verdict| match verdict.passed {
        true => format!("{passed} {VERIFIES}"),
        false => format!("{failed} FAILED: {}", general(verdict.error)),
    }
}

/// The verdict's line for activ and CBAInfer.
pub fn activation_line(pass: Pass) -> impl FnOnce(&Verdict) -> String {
    move |verdict| format!("{pass} Activation {}", if verdict.passed { VERIFIES } else { "FAILED" })
}

/// The timing lines of pool, lrn, softmax, gemm and reduce.
pub fn say_times(session: &Session, subject: &str, wall_ms: f64, kernel_ms: f64) {
    session.say_wall_time(format_args!("Wall-clock Time {subject} Elapsed: {wall_ms:.6} ms"));
    session.say_time(format_args!("GPU Kernel Time {subject} Elapsed: {kernel_ms:.6} ms"));
}

/// Prints a stage's times, and checks each result against its reference.
pub fn report<const N: usize>(
    session: &mut Session,
    subject: &str,
    stage: &Stage,
    results: impl IntoIterator<Item = (&'static str, Host)>,
    references: impl FnOnce() -> Result<[Vec<Real>; N]>,
) -> Result<()> {
    say_times(session, subject, stage.wall_ms, stage.kernel_ms);
    if session.verifies {
        for ((name, result), wanted) in results.into_iter().zip(references()?) {
            session.verify(name, &result, NO_LIMIT, |i| wanted[i], line_with_error(format!("{subject} {name}")));
        }
    }
    Ok(())
}

/// The generators' words.
pub fn fetch_states(dropout: &Dropout) -> Result<Host> {
    fetch(dropout.states(), Layout::packed(Type::Int32, &[dropout.states().bytes() / 4]))
}

pub fn read_rate(flags: &Flags) -> Result<f32> {
    let rate = flags.real("dropout")?;
    (0.0..=1.0).contains(&rate).then_some(rate).ok_or_else(|| flags.bad("dropout", "from 0 to 1"))
}
