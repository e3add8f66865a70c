use super::{joined, log, pass, Line};
use crate::ops::ctc::Labels;
use crate::ops::dropout::Dropout;
use crate::ops::rnn::{Bias, Direction, Input, Rnn, Steps};
use crate::tensor::Tensor;

#[derive(Clone, Copy)]
pub enum RnnPass {
    Training,
    Inference,
    BackwardData,
    BackwardWeights,
}

fn seed_halves(dropout: &Dropout) -> [u64; 2] {
    [dropout.seed & 0xffff_ffff, dropout.seed >> 32]
}

pub fn rnn(rnn: &Rnn, dropout: &Dropout, input: &Steps, pass: RnnPass) {
    log(|| {
        let batches = input.batches();
        let listed = if batches.first() == batches.last() { batches.len().min(1) } else { batches.len() };
        let (kind, mask) = match pass {
            RnnPass::Training => (Some(0), 1),
            RnnPass::Inference => (Some(1), 1),
            RnnPass::BackwardData => (None, 2),
            RnnPass::BackwardWeights => (None, 4),
        };
        let line = Line::new("rnn", rnn.data_type)
            .flag("-n", joined(&batches[..listed], ","))
            .flags(&["-W", "-H", "-l"], [input.width(), rnn.hidden, rnn.layers])
            .flag("-b", u8::from(rnn.bias == Bias::With))
            .flag("-m", ["relu", "tanh", "lstm", "gru"][rnn.cell as usize])
            .flags(&["-p", "-r"], [rnn.input == Input::Skip, rnn.direction == Direction::Both].map(u8::from))
            .flag("-k", batches.len())
            .optional("-c", kind)
            .flags(&["-F", "-t", "-w"], [mask, 1, 1]);
        match dropout.rate > 0.0 {
            true => line.flag("-U", 1).flag("-P", dropout.rate).flags(&["-L", "-M"], seed_halves(dropout)),
            false => line,
        }
    });
}

/// `probs` has passed the problem's checks.
pub fn ctc(probs: &Tensor, labels: &Labels, applies_softmax: bool) {
    log(|| {
        Line::new("ctc", probs.data_type())
            .flags(&["-a", "-b"], [0, labels.blank])
            .flags(&["-c", "-m", "-n"], [probs.lengths()[2] - 1, applies_softmax.into(), probs.lengths()[1]])
            .flag("-l", joined(labels.sequences.iter().map(|(label, _)| label.len()), ","))
            .flag("-k", joined(labels.sequences.iter().map(|(_, steps)| steps), ","))
    });
}

pub fn dropout(dropout: &Dropout, x: &Tensor, is_backward: bool) {
    log(|| {
        Line::new("dropout", x.data_type())
            .flag("-F", pass(is_backward))
            .flag("-d", joined(x.lengths(), ","))
            .flag("-e", u8::from(dropout.uses_given_mask))
            .flags(&["-l", "-m"], seed_halves(dropout))
            .flag("-p", dropout.rate)
    });
}
