use crate::api::Activation;
use crate::host::Type;
use crate::real::Real;

const PASS_THROUGH: usize = 0;
const LOGISTIC: usize = 1;
const TANH: usize = 2;
const RELU: usize = 3;
const SOFT_RELU: usize = 4;
const ABS: usize = 5;
const POWER: usize = 6;
const CLIPPED_RELU: usize = 7;
const LEAKY_RELU: usize = 8;
const ELU: usize = 9;

/// `function` of a positive base, and else 0; either, if rounding could make the base positive.
fn where_positive(base: Real, function: impl Fn(Real) -> Real) -> Real {
    match base.value {
        value if value <= 0.0 && -value < base.bound() => {
            Real::from(0.0).disturbed(function(base.bound().into()).value)
        }
        value if value <= 0.0 => 0.0.into(),
        _ => function(base),
    }
}

pub fn activate(Activation { mode, a, b, g }: Activation, x: Real) -> Real {
    match mode {
        PASS_THROUGH => x,
        LOGISTIC => x.logistic(),
        TANH => b * (a * x).tanh(),
        RELU => x.max(0.0),
        SOFT_RELU => x.max(0.0) + (1.0 + (-x.abs()).exp()).ln(),
        ABS => x.abs(),
        POWER => where_positive(a + b * x, |base| base.pow(g)),
        CLIPPED_RELU => x.max(0.0).min(a),
        LEAKY_RELU => x.max(0.0) + a * x.min(0.0),
        _ => x.max(0.0) + a * (x.min(0.0).exp() - 1.0),
    }
}

/// dx, from the stored x and y. A NaN x takes the branch that it takes in PyTorch.
pub fn gradient(Activation { mode, a, b, g }: Activation, data_type: Type, [x, y, dy]: [f64; 3]) -> Real {
    let is_y_normal = !(y < data_type.least_normal() || y == f64::INFINITY);
    let (y, dy) = (Real::from(y), Real::from(dy));
    match mode {
        LOGISTIC => y * (1.0 - y) * dy,
        TANH if b == 0.0 => y * dy,
        TANH => a * (b - y * y / b) * dy,
        RELU if x <= 0.0 => 0.0.into(),
        SOFT_RELU => Real::from(x).logistic() * dy,
        ABS if x.is_nan() => 0.0 * dy,
        ABS if x <= 0.0 => -dy,
        POWER => where_positive(a + b * Real::from(x), |base| {
            g * (b * if is_y_normal { y / base } else { base.pow(g - 1.0) }) * dy
        }),
        CLIPPED_RELU if x <= 0.0 || x > a => 0.0.into(),
        LEAKY_RELU if x <= 0.0 || x.is_nan() => a * dy,
        ELU if x <= 0.0 => (y + a) * dy,
        _ => dy,
    }
}
