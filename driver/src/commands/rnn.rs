use miopen_rs::dropout::{Dropout, Masks};
use miopen_rs::rnn::{Cell, Rnn, Shape, States};

use super::shared::{self, plain_line, DUMP, FLOATS, NO_EFFECT};
use super::Command;
use crate::device::Array;
use crate::failure::{require, Result};
use crate::flags::{flag, Flags};
use crate::host::{Format, Host, Layout, Type};
use crate::real::{Real, TF32};
use crate::reference::dropout::Mask;
use crate::reference::rnn::{gates, Network};
use crate::session::{Pass, Session, Stage, SIGNED};

/// Each step has a descriptor of its own.
const MOST_STEPS: usize = 1 << 20;

pub static COMMAND: Command = Command {
    name: "rnn",
    types: FLOATS,
    flags: &[
        &shared::runs("1"),
        &shared::seed('L', 'M'),
        &[
            flag("forw", 'F', "0", "bit mask: 1 forward, 2 data gradient, 4 weight gradient; 0 means all"),
            flag("num_layer", 'l', "1", "layers"),
            flag("seq_len", 'k', "1", "steps"),
            flag("bidirection", 'r', "0", "1: two directions"),
            flag("batchsize", 'n', "4", "batch of each step, with commas and never rising; the last value repeats"),
            flag("hid_h", 'H', "32", "hidden size"),
            flag("in_h", 'W', "32", "input size"),
            flag("bias", 'b', "0", "1: with biases"),
            flag("mode", 'm', "tanh", "relu, tanh, lstm or gru"),
            flag("inputmode", 'p', "0", "0: linear; 1: skip"),
            flag("rnnalgo", 'a', "0", "a value of miopenRNNAlgo_t"),
            flag("fwdtype", 'c', "0", "0: training; 1: inference, which has no backward passes"),
            flag("use_dropout", 'U', "0", "1: dropout between layers"),
            flag("dropout", 'P', "0", "its rate"),
            flag("in_data", 'd', "", "file holding x"),
            flag("weights", 'e', "", "file holding the weights"),
            flag("datatype", 'f', "1", NO_EFFECT),
            flag("verification_cache", 'C', "", NO_EFFECT),
            DUMP,
        ],
    ],
    run,
};

fn read_shape(flags: &Flags, data_type: Type) -> Result<Shape> {
    let cells = [Cell::Relu, Cell::Tanh, Cell::Lstm, Cell::Gru];
    let shape = Shape {
        data_type,
        cell: cells[flags.choice("mode", &["relu", "tanh", "lstm", "gru"], "Incorrect RNN Mode")?],
        layers: flags.positive("num_layer")?,
        directions: 1 + flags.within("bidirection", 0..=1)?,
        inputs: flags.positive("in_h")?,
        hidden: flags.positive("hid_h")?,
        batches: flags.list_of("batchsize", flags.within("seq_len", 1..=MOST_STEPS)?)?,
        has_bias: flags.switch("bias")?,
        skips_input: flags.within("inputmode", 0..=1)? == 1,
    };
    let never_rises = shape.batches[0] > 0 && shape.batches.is_sorted_by(|before, after| before >= after);
    require!(never_rises, "{}", flags.bad("batchsize", "positive at first, and never rising"));
    require!(!shape.skips_input || shape.inputs == shape.hidden, "--inputmode 1 needs --in_h equal to --hid_h");
    Ok(shape)
}

/// Not the library's size query, which `MIOPEN_COMPAT=2.1` doubles for 16-bit types.
fn weight_count(shape: &Shape) -> usize {
    let Shape { layers, directions, inputs, hidden, .. } = *shape;
    let columns = [usize::from(!shape.skips_input) * inputs, layers * hidden, 2 * layers * usize::from(shape.has_bias)];
    let columns = ((layers - 1) * directions).saturating_mul(hidden).saturating_add(columns.iter().sum());
    columns.saturating_mul(directions * gates(shape.cell) * hidden)
}

fn run(session: &mut Session) -> Result<()> {
    let (device, flags, data_type) = (session.device, session.flags, session.data_type);
    let (shape, [forward, data, weights]) = (read_shape(flags, data_type)?, shared::read_directions(flags)?);
    let (trains, rate) = (flags.within("fwdtype", 0..=1)? == 0, shared::read_rate(flags)?);
    require!(trains || forward, "--fwdtype 1 is inference, which --forw must then include");
    let seed = shared::read_seed(flags)?;
    let dropout =
        flags.switch("use_dropout")?.then(|| Dropout::new(&device.handle, rate, seed, Masks::Repeated)).transpose()?;
    flags.within("rnnalgo", 0..=1)?;
    let rnn = Rnn::new(&device.handle, &shape, dropout.as_ref())?;

    let (rows, width, count) =
        (shape.batches.iter().sum::<usize>(), shape.directions * shape.hidden, weight_count(&shape));
    let layout = |lengths: &[usize]| Layout::packed(data_type, lengths);
    let state = layout(&[shape.layers * shape.directions, shape.batches[0], shape.hidden]);
    let new_states = || -> Result<[Array; 2]> { Ok([device.output(state.clone())?, device.output(state.clone())?]) };
    let x = session.input("in_data", layout(&[rows, shape.inputs]), SIGNED)?;
    let w = session.input("weights", layout(&[count]), SIGNED.map(|end| end / (shape.hidden as f64).sqrt()))?;
    let first = [session.random(state.clone(), SIGNED)?, session.random(state.clone(), SIGNED)?];
    let (y, last) = (device.output(layout(&[rows, width]))?, new_states()?);
    session.dump("in", &x.host);
    session.dump("wei", &w.host);
    let states = dropout.as_ref().filter(|_| trains).map(shared::fetch_states).transpose()?;
    let mut network = session.verifies.then(|| {
        let mask = states.map(|states| Mask::drawn(&states, rate, rows * width));
        Network::new(&shape, &x.host, &w.host, first.each_ref().map(|array| &array.host), mask)
    });
    let stage = |name| Stage { flops: 2.0 * rows as f64 * count as f64, ..Stage::over(name, &[&x, &w, &y]) };
    let pass = if trains { Rnn::training } else { Rnn::inference };
    let run_forward = || pass(&rnn, &x, &w, both(&first), &y, both(&last));
    let is_lstm = shape.cell == Cell::Lstm;

    if forward {
        session.pass(Pass::Forward, |session| {
            let (stage, [y, hy, cy]) = session.measure(stage("forward"), [&y, &last[0], &last[1]], run_forward)?;
            say_times(session, "Forward", &stage);
            session.dump("fwd_out_gpu", &y);
            let Some(network) = &network else { return Ok(()) };
            session.dump_reference("fwd_out_cpu", &y, Type::Double, |i| network.y.values[i]);
            verify(session, ["y", "Forward RNN", "Forward RNN"], &y, |i| network.y.values[i]);
            verify(session, ["hy", "final hidden", "final hidden state"], &hy, |i| network.last_states[i][0]);
            if is_lstm {
                verify(session, ["cy", "final cell", "final cell state"], &cy, |i| network.last_states[i][1]);
            }
            Ok(())
        });
    }
    if !trains || !(data || weights) {
        return Ok(());
    }
    session.pass(Pass::Backward, |session| {
        let (dy, dx) = (session.random(y.layout().clone(), SIGNED)?, device.output(x.layout().clone())?);
        let d_last = [session.random(state.clone(), SIGNED)?, session.random(state.clone(), SIGNED)?];
        let d_first = new_states()?;
        // Backward data may change the reserve, so the runs that are checked follow a forward pass of their own.
        let backward_data = || rnn.backward_data(&w, &dy, both(&d_last), &dx, both(&d_first));
        let expected =
            network.as_mut().map(|it| it.backward_data(&dy.host, d_last.each_ref().map(|array| &array.host)));
        if data {
            run_forward()?;
            let (stage, [dx, dhx, dcx]) =
                session.measure(stage("backward data"), [&dx, &d_first[0], &d_first[1]], backward_data)?;
            say_times(session, "Backward Data", &stage);
            session.dump("bwd_din_gpu", &dx);
            if let Some(expected) = &expected {
                session.dump_reference("bwd_din_cpu", &dx, Type::Double, |i| expected.dx.values[i]);
                verify(session, ["dx", "Backward RNN Data", "Backward RNN Data"], &dx, |i| expected.dx.values[i]);
                let names = ["dhx", "initial hidden state", "difference at inital hidden state"];
                verify(session, names, &dhx, |i| expected.states[i][0]);
                if is_lstm {
                    let names = ["dcx", "inital cell state", "difference at inital cell state"];
                    verify(session, names, &dcx, |i| expected.states[i][1]);
                }
            }
        }
        if weights {
            run_forward().and_then(|()| backward_data())?;
            let dw = device.output(w.layout().clone())?;
            let call = || rnn.backward_weights(&x, &dw);
            let (stage, [dw]) = session.measure(stage("backward weights"), [&dw], call)?;
            say_times(session, "Backward Weights", &stage);
            session.dump("bwd_dwei_gpu", &dw);
            if let Some(expected) = network.as_ref().map(|network| network.backward_weights(count)) {
                session.dump_reference("bwd_dwei_cpu", &dw, Type::Double, |i| expected[i]);
                verify(session, ["dw", "Backward RNN Weights", "Backward RNN Weights"], &dw, |i| expected[i]);
            }
        }
        Ok(())
    });
    Ok(())
}

fn both([hidden, cell]: &[Array; 2]) -> States<'_> {
    States { hidden: Some(hidden), cell: Some(cell) }
}

fn say_times(session: &Session, direction: &str, stage: &Stage) {
    session.say_time(format_args!("GPU Kernel Time {direction} RNN Elapsed: {:.6} ms", stage.kernel_ms));
    session.say_wall_time(format_args!("Wall-clock Time {direction} RNN Elapsed: {:.6} ms", stage.wall_ms));
}

fn verify(
    session: &mut Session,
    [name, passed, failed]: [&str; 3],
    result: &Host,
    reference: impl Fn(usize) -> Real + Sync,
) {
    let limit = session.data_type.limit(if *TF32 { 5e-2 } else { 1e-6 }, 5e-2);
    session.verify(name, result, limit, reference, plain_line(passed, failed));
}
