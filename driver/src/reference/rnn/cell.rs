//! One hidden unit at one step. The library may keep any of these values in the tensors' type.

use miopen_rs::rnn::Cell;

use crate::host::Type;
use crate::real::Real;

/// One value for each gate: i, f, o and the candidate in an LSTM; z, r and n in a GRU.
pub type Gates = [Real; 4];

/// h and c, or their gradients.
pub type State = [Real; 2];

pub fn gates(cell: Cell) -> usize {
    match cell {
        Cell::Relu | Cell::Tanh => 1,
        Cell::Lstm => 4,
        Cell::Gru => 3,
    }
}

#[derive(Clone, Copy)]
pub struct Unit {
    pub before: State,
    pub after: State,
    /// After their activations. Where a cell has room, the last is the sum that its gradient needs.
    gates: Gates,
}

impl Unit {
    /// `a` comes from the input and `u` from the previous state.
    pub fn forward(cell: Cell, data_type: Type, a: Gates, u: Gates, before: State) -> Self {
        let keep = |value: Real| value.stored(data_type);
        let (sum, none) = (|gate: usize| keep(a[gate] + u[gate]), Real::default());
        let logistic = |gate| keep(sum(gate).logistic());
        let (gates, after) = match cell {
            Cell::Relu => ([none, none, none, sum(0)], [sum(0).max(0.0), none]),
            Cell::Tanh => ([none; 4], [sum(0).tanh(), none]),
            Cell::Lstm => {
                let gates @ [i, f, o, candidate] = [logistic(0), logistic(1), logistic(2), keep(sum(3).tanh())];
                let c = keep(f * before[1] + i * candidate);
                (gates, [o * c.tanh(), c])
            }
            Cell::Gru => {
                let (z, r) = (logistic(0), logistic(1));
                let n = keep((a[2] + r * u[2]).tanh());
                ([z, r, n, u[2]], [(1.0 - z) * n + z * before[0], none])
            }
        };
        Self { before, after: [keep(after[0]), after[1]], gates }
    }

    /// The gradients of a, of u, and of the previous state apart from its way through u.
    pub fn backward(&self, cell: Cell, data_type: Type, [dh, dc]: State) -> (Gates, Gates, State) {
        let none = Real::default();
        let logistic_slope = |y: Real| y * (1.0 - y);
        // Doubling one factor's error stands for the same error in both.
        let tanh_slope = |y: Real| 1.0 - y.with_errors_scaled(2.0) * y.value;
        let (da, before) = match (cell, self.gates) {
            (Cell::Relu, [.., sum]) => ([dh * sum.above(0.0), none, none, none], [none; 2]),
            (Cell::Tanh, _) => ([dh * tanh_slope(self.after[0]), none, none, none], [none; 2]),
            (Cell::Lstm, [i, f, o, candidate]) => {
                let squashed = self.after[1].tanh().stored(data_type);
                let dc = dc + dh * o * tanh_slope(squashed);
                let [di, df] = [dc * candidate * logistic_slope(i), dc * self.before[1] * logistic_slope(f)];
                ([di, df, dh * squashed * logistic_slope(o), dc * i * tanh_slope(candidate)], [none, dc * f])
            }
            (Cell::Gru, [z, r, n, u]) => {
                let dn = dh * (1.0 - z) * tanh_slope(n);
                ([dh * (self.before[0] - n) * logistic_slope(z), dn * u * logistic_slope(r), dn, none], [dh * z, none])
            }
        };
        let mut du = da;
        if cell == Cell::Gru {
            du[2] = du[2] * self.gates[1];
        }
        let keep = |value: Real| value.stored(data_type);
        (da.map(keep), du.map(keep), before.map(keep))
    }
}
