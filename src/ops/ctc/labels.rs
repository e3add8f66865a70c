//! A batch's labels: checked, and laid out for the kernels.

use crate::error::{require, Error, Result};

/// Words before a record's arrays: its numbers of steps, states and distinct classes.
const HEADER_WORDS: usize = 3;

/// The longest label for which a record's length fits an int.
const LONGEST_LABEL: i32 = 1 << 28;

pub struct Labels<'a> {
    /// Each sequence's label and its number of time steps.
    pub sequences: Vec<(&'a [i32], i32)>,
    pub blank: i32,
}

impl<'a> Labels<'a> {
    /// Checks the lengths, so that the labels themselves can be read.
    pub fn total_length(label_lengths: &[i32], input_lengths: &[i32], steps: usize) -> Result<usize> {
        for (n, (&label, &input)) in label_lengths.iter().zip(input_lengths).enumerate() {
            let fits = usize::try_from(input).is_ok_and(|input| input <= steps);
            require!(fits, "inputLengths", "entry {n} is {input}, but must be from 0 to {steps}, the length of time");
            let fits = (0..=LONGEST_LABEL).contains(&label);
            require!(fits, "labelLengths", "entry {n} is {label}, but must be from 0 to {LONGEST_LABEL}");
        }
        Ok(label_lengths.iter().map(|&length| length as usize).sum())
    }

    /// The lengths have passed `total_length`.
    pub fn new(
        joined: &'a [i32],
        label_lengths: &[i32],
        input_lengths: &[i32],
        classes: usize,
        blank: i32,
    ) -> Result<Self> {
        let last = i32::try_from(classes - 1).unwrap_or(i32::MAX);
        if let Some(index) = joined.iter().position(|class| !(0..=last).contains(class)) {
            let problem = format!("entry {index} is {}, but must be a class from 0 to {last}", joined[index]);
            return Err(Error::bad_parm("labels", problem));
        }
        require!(
            (0..=last).contains(&blank),
            "ctcLossDesc",
            "blank_label_id is {blank}, but must be a class from 0 to {last}"
        );
        let (mut sequences, mut rest) = (Vec::new(), joined);
        for (&length, &steps) in label_lengths.iter().zip(input_lengths) {
            let label;
            (label, rest) = rest.split_at(length as usize);
            sequences.push((label, steps));
        }
        Ok(Self { sequences, blank })
    }

    /// The sequences that the kernels get. A label that its steps cannot hold, with a blank between equal neighbours,
    /// has probability 0 whatever the scores are. So has one class in no steps, which takes its place.
    fn runnable(&self) -> impl Iterator<Item = (&'a [i32], i32)> + '_ {
        self.sequences.iter().map(|&(label, steps)| {
            let needed = label.len() + label.windows(2).filter(|pair| pair[0] == pair[1]).count();
            match needed <= steps as usize {
                true => (label, steps),
                false => (&label[..1], 0),
            }
        })
    }

    /// A label's states are its classes with a blank before, between and after them.
    pub fn most_states(&self) -> usize {
        2 * self.runnable().map(|(label, _)| label.len()).max().unwrap_or(0) + 1
    }

    pub fn record_words(most_states: usize) -> usize {
        HEADER_WORDS + 5 * most_states + 1
    }

    /// One record for each sequence; `Sequence` in `ctc.cl` describes it.
    pub fn table(&self) -> Vec<i32> {
        let words = Self::record_words(self.most_states());
        let mut table = Vec::with_capacity(words * self.sequences.len());
        for (label, steps) in self.runnable() {
            let end = table.len() + words;
            let classes: Vec<i32> = label.iter().flat_map(|&class| [self.blank, class]).chain([self.blank]).collect();
            let class_of = |state: &i32| classes[*state as usize];
            let mut sorted: Vec<i32> = (0..classes.len() as i32).collect();
            sorted.sort_by_key(class_of);
            let mut starts = vec![0];
            for run in sorted.chunk_by(|a, b| class_of(a) == class_of(b)) {
                starts.push(starts[starts.len() - 1] + run.len() as i32);
            }
            table.extend([steps, classes.len() as i32, starts.len() as i32 - 1]);
            table.extend(&classes);
            table.extend(first_steps(classes.len(), |state| classes[state]));
            let from_end = first_steps(classes.len(), |state| classes[classes.len() - 1 - state]);
            table.extend(from_end.iter().rev().map(|later| steps - 1 - later));
            table.extend(sorted.iter().chain(&starts));
            table.resize(end, 0);
        }
        table
    }
}

/// The first step at which a path can be in each state.
fn first_steps(states: usize, class_of: impl Fn(usize) -> i32) -> Vec<i32> {
    let mut steps = vec![0; states];
    for state in 2..states {
        let may_skip = class_of(state) != class_of(state - 2);
        steps[state] = 1 + steps[state - 1 - usize::from(may_skip)];
    }
    steps
}
