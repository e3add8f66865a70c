pub mod layer;
mod method;

use miopen_rs::conv::{self, Algorithm, Direction, Problem};

use super::shared::{self, DUMP, NO_EFFECT, PADDING, PRINT};
use super::Command;
use crate::device::Array;
use crate::failure::{require, Result};
use crate::flags::{flag, long_flag};
use crate::host::{Format, Host, Layout, Order, Type};
use crate::real::{Real, TF32};
use crate::reference::batch_norm::{parameter_layout, Groups};
use crate::reference::tabulate;
use crate::session::{general, giga_rate, Pass, Session, Stage, SIGNED};
use layer::{Kind, Layer, FILTER};
use method::{Method, Request};

pub static COMMAND: Command = Command {
    name: "conv",
    types: &[Type::Float, Type::Half, Type::Int8, Type::BFloat16],
    flags: &[
        &shared::image("100"),
        &shared::runs("10"),
        FILTER,
        PADDING,
        &[
            flag("spatial_dim", '_', "2", "2 or 3 spatial axes"),
            flag("forw", 'F', "0", "bit mask: 1 forward, 2 data gradient, 4 weight gradient; 0 means all"),
            flag("in_d", '!', "32", "input depth"),
            flag("fil_d", '@', "3", "filter depth"),
            flag("conv_stride_d", '#', "1", "stride along depth"),
            flag("pad_d", '$', "0", "padding on each side in depth"),
            flag("dilation_d", '^', "1", "spacing of the filter's taps in depth"),
            flag("trans_output_pad_d", '%', "0", "extra output depth (transposed mode)"),
            flag("trans_output_pad_h", 'Y', "0", "extra output height (transposed mode)"),
            flag("trans_output_pad_w", 'X', "0", "extra output width (transposed mode)"),
            flag("mode", 'm', "conv", "conv or trans"),
            flag("pad_mode", 'z', "default", "default, same or valid"),
            flag("bias", 'b', "0", "1: run the bias calls too"),
            flag("in_layout", 'I', "", "order of x in memory, such as NHWC; empty: NCHW or NCDHW"),
            flag("fil_layout", 'f', "", "order of w in memory"),
            flag("out_layout", 'O', "", "order of y in memory"),
            flag("tensor_vect", 'Z', "0", "1: int8x4 with convint8, and else vectors of -L channels"),
            flag("vector_length", 'L', "1", "channels in a vector: 1, 4 or 8"),
            flag("search", 's', "0", "1: exhaustive Find"),
            flag("solution", 'S', "-1", "negative: Find; 0: the best immediate solution; else a solution's id or name"),
            flag("in_data", 'd', "", "file holding x"),
            flag("weights", 'e', "", "file holding w"),
            flag("in_bias", 'a', "", "file holding the bias"),
            flag("dout_data", 'D', "", "file holding dy"),
            flag("verification_cache", 'C', "", NO_EFFECT),
            long_flag("float_gradient", "0", "1: the weight gradient is float, whatever the type"),
            DUMP,
            PRINT,
        ],
    ],
    run,
};

/// What a direction is called in the report, in timing lines, in stats rows, in verdicts and in dumps.
struct Names {
    stage: &'static str,
    timing: &'static str,
    stats: &'static str,
    verdict: &'static str,
    result: &'static str,
    dump: &'static str,
}

/// x, w and y have their forward roles.
#[derive(Clone, Copy)]
struct Call<'a> {
    direction: Direction,
    x: &'a Array,
    w: &'a Array,
    y: &'a Array,
}

impl Call<'_> {
    fn result(&self) -> &Array {
        [self.y, self.x, self.w][self.direction as usize]
    }
}

fn names(direction: Direction) -> Names {
    let [stage, timing, stats, verdict, result, dump] = match direction {
        Direction::Forward => ["forward", "Forward", "fwd", "Forward Convolution", "y", "fwd_out"],
        Direction::BackwardData => {
            ["backward data", "Backward Data", "bwdd", "Backward Convolution Data", "dx", "bwd_din"]
        }
        Direction::BackwardWeights => {
            ["backward weights", "Backward Weights", "bwdw", "Backward Convolution Weights", "dw", "bwd_dwei"]
        }
    };
    Names { stage, timing, stats, verdict, result, dump }
}

fn run(session: &mut Session) -> Result<()> {
    let (device, flags, is_int8) = (session.device, session.flags, session.data_type == Type::Int8);
    let kind = Kind {
        spatial: flags.within("spatial_dim", 2..=3)?,
        transposed: flags.choice("mode", &["conv", "trans"], "Incorrect Convolution Mode")? == 1,
    };
    flags.choice("pad_mode", &["default", "same", "valid"], "Incorrect Padding Mode")?;
    let [forward, data, weights] = shared::read_directions(flags)?;
    require!(forward || !is_int8, "{}", flags.bad("forw", "0 or 1, since int8 has no gradients"));
    let (has_bias, request) = (flags.switch("bias")?, Request::read(flags)?);
    let mut layer = Layer::read(flags, session.data_type, kind)?;
    layer.arrange(flags)?;

    let [x_layout, w_layout, mut y_layout] = layer.tensors.clone();
    if is_int8 {
        y_layout.data_type = if has_bias { Type::Float } else { Type::Int32 };
    }
    let range = if is_int8 { [-128.0, 127.0] } else { SIGNED };
    let (mut x, mut w) = (session.input("in_data", x_layout, range)?, session.input("weights", w_layout, range)?);
    session.dump("in", &x.host);
    session.dump("wei", &w.host);
    if is_int8 && flags.switch("tensor_vect")? {
        let whole = layer.reference.inputs.is_multiple_of(4) || (layer.reference.groups == 1 && !layer.transposed);
        require!(whole, "--tensor_vect needs a multiple of 4 input channels in each group");
        (x, w) = (in_fours(session, &x.host)?, in_fours(session, &w.host)?);
        layer.reference.inputs = layer.reference.inputs.next_multiple_of(4);
    }
    let bias_layout = Layout { data_type: y_layout.data_type, ..parameter_layout(&y_layout.lengths, true) };
    let bias = (has_bias && forward).then(|| session.input("in_bias", bias_layout.clone(), SIGNED)).transpose()?;
    let has_gradients = (data || weights) && !is_int8;
    let dy = has_gradients.then(|| session.input("dout_data", y_layout.clone(), SIGNED)).transpose()?;
    bias.iter().for_each(|bias| session.dump("bias", &bias.host));
    dy.iter().for_each(|dy| session.dump("dout", &dy.host));

    let call = |direction, x, w, y| Call { direction, x, w, y };
    let (y, dx, dw);
    if forward {
        y = device.output(y_layout)?;
        let call = call(Direction::Forward, &x, &w, &y);
        session.pass(Pass::Forward, |session| convolve(session, &layer, &request, &call, bias.as_ref()));
    }
    let Some(dy) = &dy else { return Ok(()) };
    if data {
        dx = device.output(x.layout().clone())?;
        let call = call(Direction::BackwardData, &dx, &w, dy);
        session.pass(Pass::Backward, |session| convolve(session, &layer, &request, &call, None));
    }
    if weights {
        let data_type = if flags.switch("float_gradient")? { Type::Float } else { session.data_type };
        dw = device.output(Layout { data_type, ..w.layout().clone() })?;
        let call = call(Direction::BackwardWeights, &x, &dw, dy);
        session.pass(Pass::Backward, |session| convolve(session, &layer, &request, &call, None));
    }
    if has_bias {
        session.pass(Pass::Backward, |session| bias_gradient(session, dy, bias_layout));
    }
    Ok(())
}

/// The same values as int8x4, with channels of zeros up to a multiple of four.
fn in_fours(session: &Session, plain: &Host) -> Result<Array> {
    let mut lengths = plain.layout.lengths.clone();
    let plane: usize = lengths[2..].iter().product();
    let (filled, padded) = (lengths[1] * plane, lengths[1].next_multiple_of(4) * plane);
    lengths[1] = lengths[1].next_multiple_of(4);
    let value = |i: usize| if i % padded < filled { plain.get(i / padded * filled + i % padded) } else { 0.0 };
    let layout = Layout::ordered(Type::Int8x4, &lengths, Order::Packed, 4);
    session.device.array(layout, |layout| Host::from_fn(layout, value))
}

fn convolve(session: &mut Session, layer: &Layer, request: &Request, call: &Call, bias: Option<&Array>) -> Result<()> {
    let Call { direction, x, w, y } = *call;
    let problem = Problem { convolution: &layer.descriptor, direction, x, w, y };
    let names = names(direction);
    let method = Method::choose(session, request, &problem, names.timing)?;
    call.result().poison()?;
    let stage =
        Stage { flops: layer.flops(), solver: Some(method.solver.clone()), ..Stage::over(names.stage, &[x, w, y]) };
    let (stage, [mut result]) = session.measure(stage, [call.result()], || method.run(&problem))?;
    say_times(session, layer, call, &method, &stage)?;
    if let Some(bias) = bias {
        let stage;
        (stage, [result]) = session.measure(Stage::over("bias", &[y, y]), [y], || conv::add_bias(bias, y))?;
        session.say_time(format_args!("GPU Kernel Time Forward Conv. Bias Elapsed: {:.6} ms", stage.kernel_ms));
    }
    session.dump(&format!("{}_gpu", names.dump), &result);
    if !session.verifies {
        return Ok(());
    }

    let (reference, [x, w, y]) = (&layer.reference, [&x.host, &w.host, &y.host]);
    let mut sums = match (direction, layer.transposed) {
        (Direction::Forward, false) => reference.forward(x, w),
        (Direction::Forward, true) => reference.backward_data(x, w),
        (Direction::BackwardData, false) => reference.backward_data(y, w),
        (Direction::BackwardData, true) => reference.forward(y, w),
        (Direction::BackwardWeights, false) => reference.backward_weights(x, y),
        (Direction::BackwardWeights, true) => reference.backward_weights(y, x),
    };
    if method.algorithm == Algorithm::Winograd {
        sums.allow_for_winograd();
    }
    let channels = Groups::new(&y.layout.lengths, true);
    let limit = limit(session.data_type, direction, method.algorithm);
    verify(session, &names, &result, limit, |i| match bias {
        Some(bias) => sums.get(i).stored(y.layout.data_type) + bias.host.get(channels.of(i)),
        None => sums.get(i),
    });
    Ok(())
}

fn bias_gradient(session: &mut Session, dy: &Array, layout: Layout) -> Result<()> {
    let db = session.device.output(layout)?;
    let (stage, [result]) =
        session.measure(Stage::over("backward bias", &[dy]), [&db], || conv::backward_bias(dy, &db))?;
    session.say_time(format_args!("GPU Kernel Time Backward Bias Conv. Elapsed: {:.6} ms", stage.kernel_ms));
    session.dump("bwd_db_gpu", &result);
    if session.verifies {
        let channels = Groups::new(&dy.layout().lengths, true);
        let sums = tabulate(channels.count, |k| channels.sum(k, |i| dy.host.get(i).into()));
        let names =
            Names { verdict: "Backward Convolution Bias", result: "db", dump: "bwd_db", ..names(Direction::Forward) };
        verify(session, &names, &result, session.data_type.limit(1.5e-6, 8.2e-3), |k| sums[k]);
    }
    Ok(())
}

/// MIOpen's limit on the mean error.
fn limit(data_type: Type, direction: Direction, algorithm: Algorithm) -> f64 {
    let plain = data_type.limit(if *TF32 { 8.2e-3 } else { 1.5e-6 }, 8.2e-3);
    match (direction, algorithm) {
        (Direction::BackwardWeights, Algorithm::ImplicitGemm) if data_type == Type::Float => 0.01,
        (_, Algorithm::ImplicitGemm) | (Direction::BackwardWeights, Algorithm::Winograd) => 10.0 * plain,
        (Direction::BackwardWeights, _) => 2.0 * plain,
        _ => plain,
    }
}

fn verify(session: &mut Session, names: &Names, result: &Host, limit: f64, reference: impl Fn(usize) -> Real + Sync) {
    let dump_type = if result.layout.data_type == Type::Int32 { Type::Int32 } else { Type::Float };
    session.dump_reference(&format!("{}_cpu", names.dump), result, dump_type, &reference);
    session.verify(names.result, result, limit, reference, |verdict| match (verdict.passed, verdict.excess()) {
        (true, _) => format!("{} Verifies OK on CPU reference ({})", names.verdict, general(verdict.error)),
        (false, (error, limit)) => format!("{} FAILED: {} > {}", names.verdict, general(error), general(limit)),
    });
}

fn say_times(session: &Session, layer: &Layer, call: &Call, method: &Method, stage: &Stage) -> Result<()> {
    let Names { timing, stats, .. } = names(call.direction);
    let Stage { kernel_ms, flops, bytes, .. } = *stage;
    let [wall, auxiliary, query] = [stage.wall_ms, method.choice_ms, method.workspace_query_ms].map(general);
    session.say_wall_time(format_args!(
        "Wall-clock Time {timing} Conv. Elapsed: {wall} ms, Auxiliary API calls: {auxiliary} ms (GWSS: {query})"
    ));
    let (algorithm, id, solver) = (method.algorithm as usize, method.id.0, &method.solver);
    session.say_time(format_args!("MIOpen {timing} Conv. Algorithm: {algorithm}, Solution: {id}/{solver}"));
    session.say_time(format_args!("GPU Kernel Time {timing} Conv. Elapsed: {kernel_ms:.6} ms (average)"));

    let [x, w, y] = layer.tensors.each_ref().map(|layout| &layout.lengths[..]);
    let join = |sizes: &[usize], separator| sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(separator);
    let axes = if x.len() == 5 { "do, ho, wo, z, y, x" } else { "ho, wo, x, y" };
    let name = format!("{stats}-conv{}u{}", join(&w[2..], "x"), layer.reference.window.0[0].stride);
    let sizes = join(&[&x[..2], &y[2..], &w[2..], &y[1..2]].concat(), ", ");
    let written = call.result().layout().bytes()?;
    let [read, gflops, rate] =
        [(bytes - written) as f64, giga_rate(flops, kernel_ms), giga_rate(bytes as f64, kernel_ms)];
    session
        .say_time(format_args!("stats: name, n, c, {axes}, k, flopCnt, bytesRead, bytesWritten, GFLOPs, GB/s, timeMs"));
    session.say_time(format_args!(
        "stats: {name}, {sizes},  {flops:.0}, {read:.0}, {written}, {gflops:.0}, {rate:.0}, {kernel_ms:.6}"
    ));
    Ok(())
}
