use super::tabulate;
use miopen_rs::ctc::Ctc;

use crate::host::Host;
use crate::real::Real;

pub struct Sample {
    pub loss: Real,
    /// By step and class, for the sample's own steps; the rest are 0, as are all where the loss is infinite.
    pub gradients: Vec<Vec<Real>>,
}

pub fn log_softmax(scores: impl Iterator<Item = f64> + Clone) -> Vec<Real> {
    let largest = scores.clone().fold(f64::NEG_INFINITY, f64::max);
    let total: Real = scores.clone().map(|score| (Real::from(score) - largest).exp()).sum();
    scores.map(|score| score - (largest + total.ln())).collect()
}

pub fn samples(ctc: &Ctc, scores: &Host) -> Vec<Sample> {
    let [batch, classes] = [1, 2].map(|axis| scores.layout.lengths[axis]);
    tabulate(batch, |n| {
        let rows =
            (0..ctc.steps[n]).map(|step| (0..classes).map(move |c| scores.get((step * batch + n) * classes + c)));
        let logs = rows.map(|row| if ctc.applies_softmax { log_softmax(row) } else { row.map(Real::from).collect() });
        sample(ctc, &ctc.labels[n], &logs.collect::<Vec<_>>())
    })
}

/// For each step and state, the log probability of all the paths that arrive there, before that step's emission. One
/// more row follows the last step.
fn arrivals<'a>(states: &[usize], blank: usize, logs: impl Iterator<Item = &'a Vec<Real>>) -> Vec<Vec<Real>> {
    let start = (0..states.len()).map(|state| Real::from(if state < 2 { 0.0 } else { f64::NEG_INFINITY }));
    let mut rows: Vec<Vec<Real>> = vec![start.collect()];
    for logs in logs {
        let last = &rows[rows.len() - 1];
        let leaving =
            |state: usize| Some(last[state]).filter(|it| it.value.is_finite()).map(|it| it + logs[states[state]]);
        let arriving = (0..states.len()).map(|state| {
            let may_skip = state >= 2 && states[state] != blank && states[state] != states[state - 2];
            let sources = state.saturating_sub(1 + usize::from(may_skip))..=state;
            sources.filter_map(leaving).fold(f64::NEG_INFINITY.into(), Real::log_add)
        });
        rows.push(arriving.collect());
    }
    rows
}

fn sample(ctc: &Ctc, label: &[usize], logs: &[Vec<Real>]) -> Sample {
    let mut states: Vec<usize> = label.iter().flat_map(|&class| [ctc.blank, class]).chain([ctc.blank]).collect();
    let from_start = arrivals(&states, ctc.blank, logs.iter());
    states.reverse();
    let from_end = arrivals(&states, ctc.blank, logs.iter().rev());
    states.reverse();
    let (steps, last) = (logs.len(), states.len() - 1);
    let likelihood = from_start[steps][last];
    if likelihood.value == f64::NEG_INFINITY {
        return Sample { loss: f64::INFINITY.into(), gradients: Vec::new() };
    }
    let gradients = logs.iter().enumerate().map(|(step, logs)| {
        let mut paths = vec![Real::from(f64::NEG_INFINITY); logs.len()];
        for (state, &class) in states.iter().enumerate() {
            let (before, after) = (from_start[step][state], from_end[steps - 1 - step][last - state]);
            if before.value.is_finite() && after.value.is_finite() {
                paths[class] = paths[class].log_add(before + logs[class] + after);
            }
        }
        let gradient = |(&paths, &log): (&Real, &Real)| {
            let share = if paths.value.is_finite() { (paths - likelihood).exp() } else { Real::default() };
            if ctc.applies_softmax {
                log.exp() - share
            } else {
                -share / log.exp()
            }
        };
        paths.iter().zip(logs).map(gradient).collect()
    });
    Sample { loss: -likelihood, gradients: gradients.collect() }
}
