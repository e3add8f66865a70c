use miopen_rs::ctc::Ctc;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::shared::{self, plain_line, DUMP, FLOATS, NO_EFFECT};
use super::Command;
use crate::failure::Result;
use crate::flags::flag;
use crate::host::{Format, Host, Layout, Type};
use crate::reference::ctc::{log_softmax, samples};
use crate::session::{Pass, Session, Stage};

pub static COMMAND: Command = Command {
    name: "ctc",
    types: FLOATS,
    flags: &[
        &shared::runs("1"),
        &[
            flag("forw", 'F', "1", "0 or 1: compute the loss and its gradient"),
            flag("apply_softmax_layer", 'm', "1", "1: the inputs are raw scores; 0: log probabilities"),
            flag("blank_label_id", 'b', "0", "the blank's class"),
            flag("input_len", 'k', "20", "steps of each sample, with commas; the last value repeats"),
            flag("label_len", 'l', "5", "label length of each sample, likewise"),
            flag("num_class", 'c', "9", "classes, without the blank"),
            flag("batchsize", 'n', "4", "batch size"),
            flag("ctcalgo", 'a', "0", "a value of miopenCTCLossAlgo_t"),
            flag("verify_path", 'v', "1", NO_EFFECT),
            DUMP,
        ],
    ],
    run,
};

/// A label without blanks. A repeat costs a step, so there are repeats only while steps are to spare.
fn random_label(generator: &mut SmallRng, length: usize, mut spare: usize, classes: usize, blank: usize) -> Vec<usize> {
    let mut label: Vec<usize> = Vec::new();
    for _ in 0..length {
        let mut class = generator.random_range(0..classes);
        if label.last() == Some(&class) {
            class = if spare == 0 { (class + 1) % classes } else { class };
            spare = spare.saturating_sub(1);
        }
        label.push(class);
    }
    label.into_iter().map(|class| class + usize::from(class >= blank)).collect()
}

fn run(session: &mut Session) -> Result<()> {
    let (device, flags, data_type) = (session.device, session.flags, session.data_type);
    flags.within("forw", 0..=1)?;
    let (batch, classes) = (flags.positive("batchsize")?, flags.positive("num_class")? + 1);
    let longest = flags.list("input_len")?.into_iter().take(batch).max().unwrap_or(0);
    let layout = Layout::packed(data_type, &[longest, batch, classes]);
    let gradients = device.output(layout.clone())?;
    let (steps, lengths) = (flags.list_of("input_len", batch)?, flags.list_of("label_len", batch)?);
    let (blank, mut generator) = (flags.within("blank_label_id", 0..=classes - 1)?, SmallRng::seed_from_u64(0));
    let label = |(&length, &steps): (&usize, &usize)| {
        random_label(&mut generator, length, steps.saturating_sub(length), classes - 1, blank)
    };
    let labels = lengths.iter().zip(&steps).map(label).collect();
    let ctc = Ctc { blank, applies_softmax: flags.switch("apply_softmax_layer")?, labels, steps };

    let mut scores = session.random(layout.clone(), [-2.0, 2.0])?;
    if !ctc.applies_softmax {
        let logs: Vec<_> =
            scores.host.to_vec().chunks(classes).flat_map(|row| log_softmax(row.iter().copied())).collect();
        scores = device.array(layout, |layout| Host::from_fn(layout, |i| logs[i].value))?;
    }
    let losses = device.output(Layout::packed(data_type, &[batch]))?;
    flags.within("ctcalgo", 0..=0)?;
    let call = || ctc.loss(&scores, &losses, &gradients);
    session.dump("probs", &scores.host);
    for (name, list) in [("labels", &ctc.labels.concat()), ("labelLengths", &lengths), ("inputLengths", &ctc.steps)] {
        session.dump(name, &Host::from_fn(Layout::packed(Type::Int32, &[list.len()]), |i| list[i] as f64)?);
    }

    session.pass(Pass::Forward, |session| {
        let stage = Stage::over("loss", &[&scores, &gradients]);
        let (stage, [losses, gradients]) = session.measure(stage, [&losses, &gradients], call)?;
        session.say_wall_time(format_args!("Wall-clock Time CTC Loss Elapsed: {:.6} ms", stage.wall_ms));
        session.say_time(format_args!("GPU Kernel Time Forward Conv. Elapsed: {:.6} ms (average)", stage.kernel_ms));
        if !session.verifies {
            return Ok(());
        }
        let samples = samples(&ctc, &scores.host);
        let loss = |n: usize| samples[n].loss;
        let gradient = |i: usize| {
            let row = samples[i / classes % batch].gradients.get(i / classes / batch);
            row.map(|row| row[i % classes]).unwrap_or_default()
        };
        session.dump_reference("losses_cpu", &losses, Type::Float, loss);
        session.dump_reference("gradients_cpu", &gradients, Type::Float, gradient);
        session.verify("losses", &losses, data_type.limit(1e-5, 1e-3), loss, plain_line("CTC loss", "CTC loss"));
        let line = plain_line("CTC gradient", "CTC gradient");
        session.verify("gradients", &gradients, data_type.limit(1e-3, 1e-3), gradient, line);
        Ok(())
    });
    Ok(())
}
