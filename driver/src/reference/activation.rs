use std::f64::consts::TAU;

use miopen_rs::activation::Activation;
use miopen_rs::activation::Mode::{self, *};

use crate::host::{Format, Type};
use crate::real::Real;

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
        PassThrough => x,
        Logistic => x.logistic(),
        Tanh => b * (a * x).tanh(),
        Relu => x.max(0.0),
        SoftRelu => x.max(0.0) + (1.0 + (-x.abs()).exp()).ln(),
        Abs => x.abs(),
        Power => where_positive(a + b * x, |base| base.pow(g)),
        ClippedRelu => x.max(0.0).min(a),
        LeakyRelu => x.max(0.0) + a * x.min(0.0),
        Elu => x.max(0.0) + a * (x.min(0.0).exp() - 1.0),
        Clamp => x.min(b).max(a),
        Gelu | GeluTanh | Silu | HardSwish => x * gate(mode, x)[0],
    }
}

/// The factor of x in a gated function, and that factor's slope.
fn gate(mode: Mode, x: Real) -> [Real; 2] {
    let (linear, cubic) = match mode {
        Gelu => return [x.normal_cdf(), (-0.5 * x * x).exp() / TAU.sqrt()],
        HardSwish => return [(x + 3.0).max(0.0).min(6.0) / 6.0, (x.above(-3.0) - 1.0 + (-x).above(-3.0)) / 6.0],
        Silu => (1.0, 0.0),
        _ => (4.0 / TAU.sqrt(), 0.044715 * 4.0 / TAU.sqrt()),
    };
    let value = (x * (linear + cubic * x * x)).logistic();
    [value, value * (1.0 - value) * (linear + 3.0 * cubic * x * x)]
}

/// The slope at an x that is itself computed.
pub fn slope(function: Activation, x: Real) -> Real {
    let at = |x: f64| gradient(function, Type::Float, [x, activate(function, x.into()).value, 1.0]);
    at(x.value).disturbed(at(x.value + x.bound()).value - at(x.value - x.bound()).value)
}

/// dx, from the stored x and y. A NaN x takes the branch that it takes in PyTorch.
pub fn gradient(Activation { mode, a, b, g }: Activation, data_type: Type, [x, y, dy]: [f64; 3]) -> Real {
    let is_y_normal = !(y < data_type.least_normal() || y == f64::INFINITY);
    let (y, dy) = (Real::from(y), Real::from(dy));
    match mode {
        Logistic => y * (1.0 - y) * dy,
        Tanh if b == 0.0 => y * dy,
        Tanh => a * (b - y * y / b) * dy,
        Relu if x <= 0.0 => 0.0.into(),
        SoftRelu => Real::from(x).logistic() * dy,
        Abs if x.is_nan() => 0.0 * dy,
        Abs if x <= 0.0 => -dy,
        Power => where_positive(a + b * Real::from(x), |base| {
            g * (b * if is_y_normal { y / base } else { base.pow(g - 1.0) }) * dy
        }),
        ClippedRelu if x <= 0.0 || x > a => 0.0.into(),
        LeakyRelu if x <= 0.0 || x.is_nan() => a * dy,
        Elu if x <= 0.0 => (y + a) * dy,
        Clamp if x <= a || x > b => 0.0.into(),
        Gelu | GeluTanh | Silu | HardSwish => {
            let [value, slope] = gate(mode, x.into());
            (value + x * slope) * dy
        }
        _ => dy,
    }
}
