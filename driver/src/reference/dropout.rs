use super::tabulate;
use crate::host::Host;
use crate::real::Real;

/// Which elements are kept, and the factor on them.
pub struct Mask {
    pub kept: Vec<bool>,
    pub rate: f32,
}

/// XORWOW.
fn draw(state: &mut [u32; 6]) -> u32 {
    let [x, y, z, w, v, d] = *state;
    let t = x ^ (x >> 2);
    *state = [y, z, w, v, v ^ (v << 4) ^ t ^ (t << 1), d.wrapping_add(362_437)];
    state[4].wrapping_add(state[5])
}

impl Mask {
    /// The mask that these generator states give for `count` elements.
    pub fn drawn(states: &Host, rate: f32, count: usize) -> Self {
        let generators = states.layout.count() / 6 / 256 * 256;
        let streams = tabulate(generators.min(count), |generator| {
            let mut state = std::array::from_fn(|word| states.get(generator * 6 + word) as i32 as u32);
            let unit = 2f32.powi(-32);
            (0..count.div_ceil(generators)).map(|_| unit + draw(&mut state) as f32 * unit > rate).collect::<Vec<_>>()
        });
        Self { kept: tabulate(count, |index| streams[index % generators][index / generators]), rate }
    }

    pub fn apply(&self, index: usize, value: Real) -> Real {
        if self.kept[index] && self.rate < 1.0 {
            value / (1.0 - Real::from(f64::from(self.rate)))
        } else {
            Real::default()
        }
    }
}
