//! Jumps ahead in the XORWOW sequence. A draw is a linear map M on 160 bits, so n draws are M^n, which equals the
//! polynomial x^n, reduced by M's characteristic polynomial, evaluated at M. The kernel does the evaluating.

/// Coefficients over GF(2) of x^0 to x^159, the lowest first.
pub type Polynomial = [u32; WORDS];

const WORDS: usize = 5;

/// The characteristic polynomial without its leading term x^160.
const CHARACTERISTIC: Polynomial = [0x0006_0001, 0x0861_0030, 0x0006_2121, 0x0f3c_0035, 0x0000_0f0e];

/// Jumps by 2^first draws, 2^(first + 1) draws, and so on.
pub fn doublings(first: usize) -> impl Iterator<Item = Polynomial> {
    std::iter::successors(Some([2, 0, 0, 0, 0]), |jump| Some(square(jump))).skip(first)
}

fn square(p: &Polynomial) -> Polynomial {
    (0..32 * WORDS).rev().fold([0; WORDS], |sum, term| add_if(p[term / 32] >> (term % 32) & 1 == 1, times_x(sum), p))
}

fn times_x(p: Polynomial) -> Polynomial {
    let shifted = std::array::from_fn(|word| p[word] << 1 | if word > 0 { p[word - 1] >> 31 } else { 0 });
    add_if(p[WORDS - 1] >> 31 == 1, shifted, &CHARACTERISTIC)
}

fn add_if(condition: bool, p: Polynomial, q: &Polynomial) -> Polynomial {
    std::array::from_fn(|word| p[word] ^ if condition { q[word] } else { 0 })
}
