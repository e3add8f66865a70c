use miopen_rs::batch_norm::{BatchNorm, Mode, Running, Saved};

use super::shared::{self, BLEND, FLOATS, LAYOUT, PRINT};
use super::Command;
use crate::device::Array;
use crate::failure::Result;
use crate::flags::flag;
use crate::host::{Format, Host, Layout};
use crate::real::Real;
use crate::reference::batch_norm::{parameter_layout, Groups, Statistics, EPSILON};
use crate::reference::{blend, tabulate};
use crate::session::{general, giga_rate, Pass, Session, Stage, SIGNED, VERIFIES};

/// The weight of this batch in the running statistics.
const MOMENTUM: f64 = 0.125;

pub static COMMAND: Command = Command {
    name: "bnorm",
    types: FLOATS,
    flags: &[
        &shared::image("32"),
        &shared::runs("1"),
        BLEND,
        &[
            flag("forw", 'F', "0", "1: training; 2: inference; 0: backward with -b 1, else training"),
            flag("back", 'b', "0", "1: backward pass (only with -F 0)"),
            flag("in_d", 'D', "0", "input depth; 0 means a 4-D tensor"),
            flag("mode", 'm', "0", "0: per activation; 1: spatial"),
            flag("save", 's', "0", "1: write (forward) or use (backward) the saved statistics"),
            flag("run", 'r', "0", "1: update (training) or use (inference) the running statistics"),
            LAYOUT,
            PRINT,
        ],
    ],
    run,
};

#[derive(Clone, Copy)]
struct Layer<'a> {
    mode: Mode,
    factors: [f32; 2],
    x: &'a Array,
    scale: &'a Array,
    bias: &'a Array,
    groups: Groups,
    running: Option<[&'a Array; 2]>,
    saved: Option<[&'a Array; 2]>,
}

fn run(session: &mut Session) -> Result<()> {
    let (device, flags) = (session.device, session.flags);
    let (mode, factors) = (shared::read_norm_mode(flags, "mode")?, shared::read_blend(flags)?);
    let spatial = mode == Mode::Spatial;
    let (kind, back) = (flags.within("forw", 0..=2)?, flags.switch("back")?);
    let layout = shared::read_image(session, if flags.size("in_d")? > 0 { 3 } else { 2 })?;
    let x = session.random(layout.clone(), [-1.0, 2.0])?;
    let output = session.blended_output(layout.clone(), factors[1])?;
    let parameters = parameter_layout(&layout.lengths, spatial);
    let mut parameter = |range| session.random(parameters.clone(), range);
    let (scale, bias) = (parameter([0.5, 1.5])?, parameter(SIGNED)?);
    let running = [parameter(SIGNED)?, parameter([0.5, 1.5])?];
    let saved = [device.output(parameters.clone())?, device.output(parameters)?];
    let layer = Layer {
        mode,
        factors,
        x: &x,
        scale: &scale,
        bias: &bias,
        groups: Groups::new(&layout.lengths, spatial),
        running: flags.switch("run")?.then_some(running.each_ref()),
        saved: flags.switch("save")?.then_some(saved.each_ref()),
    };
    if kind == 0 && back {
        session.pass(Pass::Backward, |session| layer.backward(session, &output));
    } else {
        let results = [&output, &running[0], &running[1], &saved[0], &saved[1]];
        session.pass(Pass::Forward, |session| layer.forward(session, kind != 2, results));
    }
    Ok(())
}

impl Layer<'_> {
    fn norm(&self) -> (BatchNorm<'_>, Option<Running<'_>>, Option<Saved<'_>>) {
        (
            BatchNorm { mode: self.mode, epsilon: EPSILON, scale: self.scale, bias: self.bias },
            self.running.map(|[mean, variance]| Running { mean, variance, momentum: MOMENTUM }),
            self.saved.map(|[mean, inverse_deviation]| Saved { mean, inverse_deviation }),
        )
    }

    fn forward(&self, session: &mut Session, trains: bool, results: [&Array; 5]) -> Result<()> {
        let (Self { x, scale, bias, factors, groups, .. }, (norm, running, saved), y) =
            (*self, self.norm(), results[0]);
        let call = || match trains {
            true => norm.training(x, y.blended(factors[0], factors[1]), running, saved),
            false => norm.inference(x, y.blended(factors[0], factors[1]), running),
        };
        let stage = if trains { Stage::over("training", &[x, x, y]) } else { Stage::over("inference", &[x, y]) };
        let (stage, [result, statistic_results @ ..]) = session.measure(stage, results, call)?;
        let Stage { iterations, kernel_ms, min_kernel_ms, wall_ms, .. } = stage;
        let (count, subject) = (format!("for {iterations} iterations."), "Forward Batch Normalization Elapsed:");
        session.say_wall_time(format_args!("Wall-clock Time Forward GPU Batch Norm Elapsed: {wall_ms:.6} ms, {count}"));
        session.say_time(format_args!("GPU Kernel Min Time {subject} {min_kernel_ms:.6} ms"));
        session.say_time(format_args!("GPU Kernel Avg Time {subject} {kernel_ms:.6} ms, {count}"));
        say_stats(session, "bnormf", x.layout(), if trains { 3.0 } else { 2.0 }, min_kernel_ms);
        if !session.verifies {
            return Ok(());
        }

        let statistics = match self.running.filter(|_| !trains) {
            Some([mean, variance]) => {
                tabulate(groups.count, |g| Statistics::new(mean.host.get(g).into(), variance.host.get(g).into()))
            }
            None => groups.statistics(&x.host),
        };
        // An empty batch has no statistics.
        let trains = trains && groups.members() > 0.0;
        let limit = session.data_type.limit(1e-4, 5e-4);
        let mut check = |name, result, reference: &(dyn Fn(usize) -> Real + Sync)| {
            verify(session, ["Forward train", name], result, limit, reference);
        };
        if let Some([mean, variance]) = self.running.filter(|_| trains) {
            let updated = |old: &Array, g, new: Real| Real::from(old.host.get(g)) * (1.0 - MOMENTUM) + new * MOMENTUM;
            let unbiased = groups.members() / (groups.members() - 1.0).max(1.0);
            check("running mean", &statistic_results[0], &|g| updated(mean, g, statistics[g].mean));
            check("running variance", &statistic_results[1], &|g| {
                updated(variance, g, statistics[g].variance * unbiased)
            });
        }
        if trains && self.saved.is_some() {
            check("saved mean", &statistic_results[2], &|g| statistics[g].mean);
            check("saved inverse variance", &statistic_results[3], &|g| statistics[g].inverse_deviation);
        }
        verify(session, ["Forward", "output"], &result, limit, |i| {
            let g = groups.of(i);
            let plain = statistics[g].normalise(x.host.get(i).into()) * scale.host.get(g) + bias.host.get(g);
            blend(plain, factors, &y.host, i)
        });
        conclude(session, "Forward");
        Ok(())
    }

    fn backward(&self, session: &mut Session, dx: &Array) -> Result<()> {
        let (Self { x, scale, factors, groups, .. }, (norm, _, saved), device) = (*self, self.norm(), session.device);
        if self.saved.is_some() {
            norm.training(x, &device.output(x.layout().clone())?, None, saved)?;
        }
        let dy = session.random(x.layout().clone(), SIGNED)?;
        let (dscale, dbias) = (device.output(scale.layout().clone())?, device.output(scale.layout().clone())?);
        let call = || norm.backward(x, &dy, saved, dx.blended(factors[0], factors[1]), [&dscale, &dbias]);
        let stage = Stage::over("backward", &[x, &dy, x, &dy, dx]);
        let (stage, results) = session.measure(stage, [dx, &dscale, &dbias], call)?;
        let (Stage { kernel_ms, min_kernel_ms, wall_ms, .. }, subject) = (stage, "Batch Normalization Elapsed:");
        say_stats(session, "bnormb", x.layout(), 3.0, min_kernel_ms);
        session.say_wall_time(format_args!("Wall-clock Time Backward GPU Batch Norm Elapsed: {wall_ms:.6} ms"));
        session.say_time(format_args!("GPU Kernel Min Time Backwards {subject} {min_kernel_ms:.6} ms"));
        session.say_time(format_args!("GPU Kernel Avg Time Backward {subject} {kernel_ms:.6} ms"));
        if !session.verifies {
            return Ok(());
        }

        let statistics = groups.statistics(&x.host);
        let normalised = |i| statistics[groups.of(i)].normalise(x.host.get(i).into());
        let sums = tabulate(groups.count, |g| {
            [groups.sum(g, |i| normalised(i) * dy.host.get(i)), groups.sum(g, |i| dy.host.get(i).into())]
        });
        let limit = session.data_type.limit(0.1, 0.5);
        verify(session, ["Backwards prop", "dx"], &results[0], limit, |i| {
            let g = groups.of(i);
            let centred =
                dy.host.get(i) - sums[g][1] / groups.members() - normalised(i) * sums[g][0] / groups.members();
            blend(centred * statistics[g].inverse_deviation * scale.host.get(g), factors, &dx.host, i)
        });
        verify(session, ["Backwards prop", "dscale"], &results[1], limit, |g| sums[g][0]);
        verify(session, ["Backwards prop", "dbias"], &results[2], limit, |g| sums[g][1]);
        conclude(session, "Backwards Prop");
        Ok(())
    }
}

fn say_stats(session: &Session, name: &str, x: &Layout, passes: f64, milliseconds: f64) {
    let bytes = (x.count() + 2 * x.lengths[1]) * x.data_type.bytes();
    let rate = giga_rate(passes * bytes as f64, milliseconds);
    session.say_time(format_args!("stats: {name}, 0, {bytes}, {bytes}, 0, {rate:.6}, {milliseconds:.6}"));
}

fn verify(
    session: &mut Session,
    [pass, name]: [&str; 2],
    result: &Host,
    limit: f64,
    reference: impl Fn(usize) -> Real + Sync,
) {
    session.verify(name, result, limit, reference, |verdict| match verdict.passed {
        true => format!("{pass} batch norm verification passed on {name} ({})", general(verdict.error)),
        false => format!("{pass} batch norm verification FAILED on {name}: {}", general(verdict.error)),
    });
}

fn conclude(session: &Session, pass: &str) {
    if session.report.checks.iter().all(|check| check.passed) {
        session.say(format_args!("{pass} Batch Norm {VERIFIES}."));
    }
}
