use miopen_rs::batch_norm::{BatchNorm, Mode, Running};
use miopen_rs::fusion::Plan;

use super::conv::layer::{Kind, Layer, FILTER};
use super::shared::{self, activation_line, FLOATS, NO_EFFECT, PADDING, PRINT};
use super::Command;
use crate::failure::Result;
use crate::flags::flag;
use crate::host::Layout;
use crate::reference::activation::activate;
use crate::reference::batch_norm::{parameter_layout, Groups, Statistics, EPSILON};
use crate::session::{Pass, Session, Stage, NO_LIMIT, SIGNED};

/// By `--fusion_mode`: c is the convolution, b the bias, n batch normalisation and a the activation.
const CHAINS: [&str; 7] = ["cbna", "cna", "na", "cn", "cba", "ca", "cb"];

pub static COMMAND: Command = Command {
    name: "CBAInfer",
    types: FLOATS,
    flags: &[
        &shared::image("32"),
        &shared::runs("1"),
        &shared::activation_parameters("0"),
        FILTER,
        PADDING,
        &[
            flag("fusion_mode", 'F', "0", "conv, bias, norm, activation: 0 cbna, 1 cna, 2 na, 3 cn, 4 cba, 5 ca, 6 cb"),
            flag("activMode", 'm', "3", "a value of miopenActivationMode_t"),
            flag("bnMode", 'M', "0", "0: per activation; 1: spatial"),
            flag("pad_mode", 'z', "conv", "same or valid; anything else uses the given pads"),
            flag("dot_graph", 'D', "", NO_EFFECT),
            flag("search", 's', "0", NO_EFFECT),
            PRINT,
        ],
    ],
    run,
};

fn run(session: &mut Session) -> Result<()> {
    let (device, flags, data_type) = (session.device, session.flags, session.data_type);
    let (chain, mode) = (CHAINS[flags.within("fusion_mode", 0..=6)?], shared::read_norm_mode(flags, "bnMode")?);
    let spatial = mode == Mode::Spatial;
    let function = shared::read_activation(flags, "activMode")?;
    let kind = Kind { spatial: 2, transposed: false };
    let layer = chain.contains('c').then(|| Layer::read(flags, data_type, kind)).transpose()?;
    let x = session.random(Layout::packed(data_type, &shared::read_lengths(flags, 2)?), SIGNED)?;
    let y = device.output(layer.as_ref().map_or(x.layout(), |layer| &layer.tensors[2]).clone())?;
    let lengths = &y.layout().lengths;

    // Small weights keep the sums where activations are not yet flat.
    let range = |layer: &Layer| {
        SIGNED.map(|end| 3.0 * end / ((layer.reference.inputs * layer.reference.window.taps()) as f64).sqrt())
    };
    let w = layer.as_ref().map(|layer| session.random(layer.tensors[1].clone(), range(layer))).transpose()?;
    let bias = session.random(Layout { data_type, ..parameter_layout(lengths, true) }, SIGNED)?;
    let mut parameter = |range| session.random(parameter_layout(lengths, spatial), range);
    let parameters = [parameter([0.5, 1.5])?, parameter(SIGNED)?, parameter(SIGNED)?, parameter([0.5, 1.5])?];
    let [scale, shift, mean, variance] = &parameters;
    let norm = BatchNorm { mode, epsilon: EPSILON, scale, bias: shift };
    let (mut plan, convolution) = (Plan::new(x.descriptor())?, layer.as_ref().zip(w.as_ref()));
    for step in chain.chars() {
        match (step, convolution) {
            ('c', Some((layer, w))) => plan.convolve(&layer.descriptor, w),
            ('b', _) => plan.add_bias(&bias),
            ('n', _) => plan.normalise(norm, Running { mean, variance, momentum: 0.0 }),
            _ => plan.activate(function),
        }?;
    }

    session.pass(Pass::Forward, |session| {
        plan.compile(&device.handle)?;
        let stage = Stage { flops: layer.as_ref().map_or(0.0, Layer::flops), ..Stage::over("fused", &[&x, &y]) };
        let (stage, [result]) = session.measure(stage, [&y], || plan.run(&x, &y))?;
        let Stage { iterations, kernel_ms, min_kernel_ms, wall_ms, .. } = stage;
        let count = format!("for {iterations} iterations.");
        session.say_wall_time(format_args!("Wall-clock Time Elapsed: {wall_ms:.6} ms, {count}"));
        session.say_time(format_args!("GPU Fused Kernel Min Time Elapsed: {min_kernel_ms:.6} ms"));
        session.say_time(format_args!("GPU Fused Kernel Avg Time Elapsed: {kernel_ms:.6} ms, {count}"));
        if !session.verifies {
            return Ok(());
        }
        let mut sums = convolution.map(|(layer, w)| layer.reference.forward(&x.host, &w.host));
        // A plan does not tell which algorithm it chose.
        if layer.as_ref().is_some_and(|layer| layer.tensors[1].lengths[2..] == [3, 3]) {
            sums.iter_mut().for_each(|sums| sums.allow_for_winograd());
        }
        let (channels, groups) = (Groups::new(lengths, true), Groups::new(lengths, spatial));
        let reference = |i| {
            let start = sums.as_ref().map_or_else(|| x.host.get(i).into(), |sums| sums.get(i));
            chain.chars().fold(start, |value, step| match step {
                'b' => value + bias.host.get(channels.of(i)),
                'n' => {
                    let [scale, shift, mean, variance] =
                        parameters.each_ref().map(|array| array.host.get(groups.of(i)));
                    Statistics::new(mean.into(), variance.into()).normalise(value) * scale + shift
                }
                'a' => activate(function, value),
                _ => value,
            })
        };
        session.verify("y", &result, NO_LIMIT, reference, activation_line(Pass::Forward));
        Ok(())
    });
    Ok(())
}
