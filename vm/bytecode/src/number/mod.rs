//! Lua's two kinds of number: their arithmetic, order and text forms.

#![forbid(unsafe_code)]

mod arith;
mod format;
mod parse;
mod random;

pub use arith::{ArithError, ArithOp, arith, float_mod, float_pow};
pub use format::{leading_digits, scaled, write_exponent, write_float, write_int, write_number};
pub use parse::parse;
pub use parse::{is_space, parse_in_base};
pub use random::Generator;

/// A Lua number. `==` compares representations, so `Int(1) != Float(1.0)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i64),
    Float(f64),
}

impl Number {
    /// The nearest float.
    #[inline(always)]
    pub fn to_float(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Float(float) => float,
        }
    }

    /// The integer with exactly this value, if there is one.
    #[inline(always)]
    pub fn to_int(self) -> Option<i64> {
        match self {
            Self::Int(int) => Some(int),
            Self::Float(float) => float_to_int(float),
        }
    }
}

/// The first float above every integer.
const TWO_POW_63: f64 = -(i64::MIN as f64);

/// The integer with exactly the value of `float`, if there is one.
#[inline]
pub fn float_to_int(float: f64) -> Option<i64> {
    // The cast saturates, and `i64::MAX` converts back to 2^63.
    let int = float as i64;
    (int as f64 == float && int != i64::MAX).then_some(int)
}

// Rounding to a float keeps order, so the comparisons below need the integers only to break a tie.

/// `int < float`, exactly.
#[inline]
pub fn int_lt_float(int: i64, float: f64) -> bool {
    let rounded = int as f64;
    if rounded == float { float == TWO_POW_63 || int < float as i64 } else { rounded < float }
}

/// `int <= float`, exactly.
#[inline]
pub fn int_le_float(int: i64, float: f64) -> bool {
    let rounded = int as f64;
    if rounded == float { int <= float as i64 } else { rounded < float }
}

/// `float < int`, exactly.
#[inline]
pub fn float_lt_int(float: f64, int: i64) -> bool {
    !float.is_nan() && !int_le_float(int, float)
}

/// `float <= int`, exactly.
#[inline]
pub fn float_le_int(float: f64, int: i64) -> bool {
    !float.is_nan() && !int_lt_float(int, float)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exact_floats_convert() {
        assert_eq!(float_to_int(-0.0), Some(0));
        assert_eq!(float_to_int(-TWO_POW_63), Some(i64::MIN));
        for float in [0.5, TWO_POW_63, -1e19, f64::NAN, f64::INFINITY] {
            assert_eq!(float_to_int(float), None);
        }
    }

    #[test]
    fn mixed_comparisons_agree_with_wide_integers() {
        let edges = [i64::MIN, -(1 << 53), 0, 1 << 53, i64::MAX];
        let ints = edges.map(|edge| [edge.saturating_sub(1), edge, edge.saturating_add(1)]);
        for int in ints.concat() {
            for float in edges.map(|edge| edge as f64).into_iter().chain([1e30, -1e30]) {
                let (a, b) = (i128::from(int), float as i128);
                assert_eq!(int_lt_float(int, float), a < b);
                assert_eq!(int_le_float(int, float), a <= b);
                assert_eq!(float_lt_int(float, int), b < a);
                assert_eq!(float_le_int(float, int), b <= a);
            }
            assert!(!int_lt_float(int, f64::NAN) && !int_le_float(int, f64::NAN));
            assert!(!float_lt_int(f64::NAN, int) && !float_le_int(f64::NAN, int));
        }
    }
}
