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

/// A divisor no larger than this counts as 0.
fn tiny(data_type: Type) -> f64 {
    if data_type == Type::Half {
        1e-4
    } else {
        1e-6
    }
}

pub fn activate(Activation { mode, a, b, g }: Activation, data_type: Type, x: Real) -> Real {
    match mode {
        PASS_THROUGH => x,
        LOGISTIC => x.logistic(),
        TANH => b * (a * x).tanh(),
        RELU => x.max(0.0),
        SOFT_RELU => x.max(0.0) + (1.0 + (-x.abs()).exp()).ln(),
        ABS => x.abs(),
        POWER => {
            let base = a + b * x;
            base.above(tiny(data_type)) * base.max(tiny(data_type)).pow(g)
        }
        CLIPPED_RELU => x.max(0.0).min(a),
        LEAKY_RELU => x.max(0.0) + a * x.min(0.0),
        _ => x.max(0.0) + a * (x.min(0.0).exp() - 1.0),
    }
}

/// dx / dy, from the stored x and y.
pub fn gradient(Activation { mode, a, b, g }: Activation, data_type: Type, x: f64, y: f64) -> Real {
    let y = Real::from(y);
    let unless_positive = |slope: Real| if x > 0.0 { 1.0.into() } else { slope };
    match mode {
        PASS_THROUGH => 1.0.into(),
        LOGISTIC => y * (1.0 - y),
        TANH if b.abs() <= tiny(data_type) => 0.0.into(),
        TANH => a * (b - y * y / b),
        RELU => unless_positive(0.0.into()),
        SOFT_RELU => Real::from(x).logistic(),
        ABS => unless_positive((-1.0).into()),
        POWER => {
            let base = a + b * Real::from(x);
            base.above(tiny(data_type)) * g * b * y / base.max(tiny(data_type))
        }
        CLIPPED_RELU => f64::from(x > 0.0 && x <= a).into(),
        LEAKY_RELU => unless_positive(a.into()),
        _ => unless_positive(y + a),
    }
}
