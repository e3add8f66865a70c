//! Arithmetic in float64 that also tracks how far the same arithmetic in float32 may stray.
//!
//! Each rounding counts as an independent error whose deviation is half its largest size. The textbook bound, which
//! adds the largest sizes, would accept a weight gradient of all zeros at the sizes of real networks.

use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::host::{Format, Type};

/// Float's unit roundoff.
pub const UNIT: f64 = f32::EPSILON as f64 / 2.0;

/// This many deviations cover the worst case of 16 roundings, and any run of luck in a longer chain.
const DEVIATIONS: f64 = 8.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Real {
    pub value: f64,
    /// Of the error of a right result.
    pub variance: f64,
}

impl From<f64> for Real {
    fn from(value: f64) -> Self {
        Self { value, variance: 0.0 }
    }
}

impl Real {
    /// How far a right result may be from the value, before it is stored.
    pub fn bound(self) -> f64 {
        DEVIATIONS * self.variance.sqrt()
    }

    /// After one more rounding, of at most this size.
    pub fn disturbed(self, error: f64) -> Self {
        Self { variance: self.variance + error * error / 4.0, ..self }
    }

    /// For arithmetic whose errors are `factor` times float's.
    pub fn with_errors_scaled(self, factor: f64) -> Self {
        Self { variance: self.variance * factor * factor, ..self }
    }

    pub fn stored(self, data_type: Type) -> Self {
        self.disturbed(data_type.rounding(self.value))
    }

    /// The result of a function with this slope, which OpenCL C computes to `ulps`.
    fn through(self, value: f64, slope: f64, ulps: f64) -> Self {
        let variance = if self.variance == 0.0 { 0.0 } else { self.variance * slope * slope };
        Self { value, variance }.disturbed(ulps * UNIT * value)
    }

    pub fn exp(self) -> Self {
        let value = self.value.exp();
        self.through(value, value, 3.0)
    }

    pub fn ln(self) -> Self {
        self.through(self.value.ln(), self.value.recip(), 3.0)
    }

    pub fn tanh(self) -> Self {
        let value = self.value.tanh();
        self.through(value, 1.0 - value * value, 5.0)
    }

    /// The chance that a normal variable lies below, by way of erf.
    pub fn normal_cdf(self) -> Self {
        let x = self.value / std::f64::consts::SQRT_2;
        0.5 + 0.5 * self.through(libm::erf(x), (-x * x).exp() * std::f64::consts::FRAC_2_PI.sqrt(), 16.0)
    }

    pub fn sqrt(self) -> Self {
        let value = self.value.sqrt();
        self.through(value, 0.5 / value, 3.0)
    }

    pub fn pow(self, exponent: f64) -> Self {
        let value = self.value.powf(exponent);
        self.through(value, exponent * value / self.value, 16.0)
    }

    pub fn logistic(self) -> Self {
        let value = 1.0 / (1.0 + (-self.value).exp());
        self.through(value, value * (1.0 - value), 6.0)
    }

    pub fn abs(self) -> Self {
        Self { value: self.value.abs(), ..self }
    }

    /// NaN stays NaN, here and in `min`.
    pub fn max(self, least: f64) -> Self {
        Self { value: if self.value < least { least } else { self.value }, ..self }
    }

    pub fn min(self, most: f64) -> Self {
        Self { value: if self.value > most { most } else { self.value }, ..self }
    }

    /// ln(exp(self) + exp(other)). The two may share their errors, so their deviations add.
    pub fn log_add(self, other: Self) -> Self {
        let (high, low) = if self.value >= other.value { (self, other) } else { (other, self) };
        if low.value == f64::NEG_INFINITY {
            return high;
        }
        let ratio = (low.value - high.value).exp();
        let deviation = (high.variance.sqrt() + ratio * low.variance.sqrt()) / (1.0 + ratio);
        let value = high.value + ratio.ln_1p();
        Self { value, variance: deviation * deviation }.disturbed(UNIT * (value.abs() + 4.0))
    }

    /// The inner product of two vectors that are stored in this type.
    pub fn dot(a: &[Self], b: &[Self], factors: Type) -> Self {
        let (mut sum, mut inherited) = (Sum::default(), 0.0);
        for (a, b) in a.iter().zip(b) {
            sum.add(a.value * b.value);
            inherited += a.variance * b.value * b.value + b.variance * a.value * a.value;
        }
        let rounded = sum.of_products(a.len(), factors);
        Self { variance: rounded.variance + inherited, ..rounded }
    }

    /// 1 above the threshold and at NaN, and 0 elsewhere; either, if rounding could put the value on both sides.
    pub fn above(self, threshold: f64) -> Self {
        let doubtful = (self.value - threshold).abs() < self.bound();
        let value = if self.value <= threshold { 0.0 } else { 1.0 };
        Self { value, variance: if doubtful { 1.0 / 16.0 } else { 0.0 } }
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident, $ulps:expr, |$a:ident, $b:ident| $value:expr, $slope_a:expr, $slope_b:expr) => {
        impl<T: Into<Real>> $trait<T> for Real {
            type Output = Real;
            fn $method(self, other: T) -> Real {
                let other: Real = other.into();
                let ($a, $b) = (self.value, other.value);
                let (value, slopes): (f64, [f64; 2]) = ($value, [$slope_a, $slope_b]);
                let variance = self.variance * slopes[0] * slopes[0] + other.variance * slopes[1] * slopes[1];
                Real { value, variance }.disturbed($ulps * UNIT * value)
            }
        }
        impl $trait<Real> for f64 {
            type Output = Real;
            fn $method(self, other: Real) -> Real {
                Real::from(self).$method(other)
            }
        }
    };
}
operator!(Add, add, 1.0, |a, b| a + b, 1.0, 1.0);
operator!(Sub, sub, 1.0, |a, b| a - b, 1.0, 1.0);
operator!(Mul, mul, 1.0, |a, b| a * b, b, a);
operator!(Div, div, 2.5, |a, b| a / b, 1.0 / b, a / (b * b));

impl Neg for Real {
    type Output = Self;
    fn neg(self) -> Self {
        Self { value: -self.value, ..self }
    }
}

/// A sum of exact terms, in whatever order.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub total: f64,
    pub squares: f64,
}

impl Sum {
    pub fn add(&mut self, term: f64) {
        self.total += term;
        self.squares += term * term;
    }

    /// The size of a typical partial sum.
    pub fn scale(self) -> f64 {
        (self.squares + self.total * self.total).sqrt()
    }

    pub fn of(self, terms: usize) -> Real {
        Real::from(self.total).disturbed(UNIT * (terms as f64).sqrt() * self.scale())
    }

    /// A sum of products of two values of this type. Tensor cores truncate where float addition rounds, so their error
    /// grows in step with the terms; it is allowed up to one rounding of a typical result.
    pub fn of_products(self, terms: usize, factors: Type) -> Real {
        let error = match factors {
            Type::Int8 | Type::Int8x4 => return self.total.into(),
            Type::Half | Type::BFloat16 => f64::min(terms as f64 / 4.0 * UNIT, Type::Half.rounding(1.0)) / 4.0,
            _ if *TF32 => Type::Half.rounding(2.0),
            _ => 0.0,
        };
        self.of(terms).disturbed(error * self.scale())
    }
}

/// `MIOPEN_ALLOW_TF32` lets the library cut float factors to half's precision.
pub static TF32: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
    let setting = std::env::var("MIOPEN_ALLOW_TF32").unwrap_or_default().trim().to_lowercase();
    ["1", "on", "yes", "true", "enable", "enabled"].contains(&setting.as_str())
});

impl std::iter::Sum for Real {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        let (mut sum, mut count, mut inherited) = (Sum::default(), 0, 0.0);
        for term in terms {
            sum.add(term.value);
            count += 1;
            inherited += term.variance;
        }
        let rounded = sum.of(count);
        Self { variance: rounded.variance + inherited, ..rounded }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::{Host, Layout};

    /// Whether the bound takes a float sum of random products whose factors keep only these bits, less `dropped`.
    fn holds(depth: usize, seed: u64, bits: u32, dropped: f32) -> bool {
        let factors = |seed| Host::random(Layout::packed(Type::Float, &[depth]), [-1.0, 1.0], seed).unwrap().to_vec();
        let cut = |value: f64| f32::from_bits((value as f32).to_bits() & bits);
        let (mut sum, mut got) = (Sum::default(), -dropped);
        for (a, b) in factors(2 * seed).into_iter().zip(factors(2 * seed + 1)) {
            sum.add(a * b);
            got += cut(a) * cut(b);
        }
        (f64::from(got) - sum.total).abs() <= sum.of(depth).bound()
    }

    #[test]
    fn a_result_passes_in_float_but_not_with_a_dropped_term_or_in_tf32() {
        for depth in [9, 576, 4608, 100_352] {
            let passes = |bits, dropped| (0..4).all(|element| holds(depth, element, bits, dropped));
            assert!(passes(!0, 0.0), "{depth}");
            assert!(!passes(!0, 0.25), "{depth}: a typical term");
            assert!(!passes(!0x1fff, 0.0), "{depth}: TF32");
        }
    }
}
