use miopen_rs::attention::Mask;

use super::tabulate;
use crate::host::{Host, Type};
use crate::real::Real;

/// A tensor of batch x heads x length x size, as its rows.
pub struct Rows {
    values: Vec<Real>,
    length: usize,
    size: usize,
}

impl Rows {
    pub fn of(host: &Host) -> Self {
        let lengths = &host.layout.lengths;
        Self { values: tabulate(host.layout.count(), |i| host.get(i).into()), length: lengths[2], size: lengths[3] }
    }

    fn row(&self, head: usize, row: usize) -> &[Real] {
        &self.values[(head * self.length + row) * self.size..][..self.size]
    }

    /// The sums of the rows of these heads, by their weights.
    fn weighed(&self, first_head: usize, weights: &[Real], data_type: Type) -> Vec<Real> {
        let column = |at| Vec::from_iter((0..weights.len()).map(|row| self.row(first_head, row)[at]));
        (0..self.size).map(|at| Real::dot(weights, &column(at), data_type)).collect()
    }
}

/// Heads count on through the batch.
pub struct Attention<'a> {
    pub q: Rows,
    pub k: Rows,
    pub v: Rows,
    /// Queries x keys.
    pub bias: Option<&'a Host>,
    pub heads: usize,
    pub group: usize,
    pub mask: Mask,
    pub scale: f64,
    /// Matrix units round each weight, and each dS, to it.
    pub data_type: Type,
}

impl Attention<'_> {
    /// Of each key.
    fn weights(&self, head: usize, query: usize) -> Vec<Real> {
        let (queries, keys) = (self.q.length, self.k.length);
        let seen = match self.mask {
            Mask::Full => keys,
            Mask::Causal => keys.min(query + 1),
            Mask::CausalFromEnd => (keys + query + 1).saturating_sub(queries),
        };
        let scores = Vec::from_iter((0..seen).map(|key| {
            let product = Real::dot(self.q.row(head, query), self.k.row(head / self.group, key), self.data_type);
            product * self.scale + self.bias.map_or(0.0, |bias| bias.get(query * keys + key))
        }));
        let greatest = scores.iter().map(|score| score.value).fold(f64::NEG_INFINITY, f64::max);
        let sum: Real = scores.iter().map(|&score| (score - greatest).exp()).sum();
        (0..keys).map(|key| scores.get(key).map_or(0.0.into(), |&score| (score - greatest).exp() / sum)).collect()
    }

    fn stored(&self, weights: impl Iterator<Item = Real>) -> Vec<Real> {
        weights.map(|weight| weight.stored(self.data_type)).collect()
    }

    pub fn forward(&self) -> Vec<Real> {
        let queries = self.q.length;
        let row = |row| {
            self.v.weighed(
                row / queries / self.group,
                &self.stored(self.weights(row / queries, row % queries).into_iter()),
                self.data_type,
            )
        };
        tabulate(self.heads * queries, row).concat()
    }

    /// dq, dk and dv, from the o that the forward call stored.
    pub fn backward(&self, o: &Rows, d_o: &Rows) -> [Vec<Real>; 3] {
        let (queries, data_type, mut gradients) = (self.q.length, self.data_type, [const { Vec::new() }; 3]);
        for key_head in 0..self.heads / self.group {
            let first = key_head * self.group;
            let rows = tabulate(self.group * queries, |row| {
                let (weights, gradient) = (self.weights(first + row / queries, row % queries), d_o.row(first, row));
                let delta = Real::dot(gradient, o.row(first, row), data_type);
                let difference = |key| Real::dot(gradient, self.v.row(key_head, key), data_type) - delta;
                [
                    self.stored(weights.iter().enumerate().map(|(key, &weight)| weight * difference(key))),
                    self.stored(weights.into_iter()),
                ]
            });
            let column = |which: usize, key: usize| Vec::from_iter(rows.iter().map(|row| row[which][key]));
            let dq = tabulate(rows.len(), |row| self.k.weighed(key_head, &rows[row][0], data_type));
            let dk = tabulate(self.k.length, |key| self.q.weighed(first, &column(0, key), data_type));
            gradients[0].extend(dq.into_iter().flatten().map(|sum| sum * self.scale));
            gradients[1].extend(dk.into_iter().flatten().map(|sum| sum * self.scale));
            gradients[2].extend(tabulate(self.k.length, |key| d_o.weighed(first, &column(1, key), data_type)).concat());
        }
        gradients
    }
}
