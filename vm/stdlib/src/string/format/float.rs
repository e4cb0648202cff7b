//! The float conversions of `string.format`, exact to the last digit.
//!
//! Everyday magnitudes and precisions take integer arithmetic; the rest go through `core::fmt`.

use std::io::Write;

use moontide_bytecode::number::{leading_digits, scaled, write_exponent, write_int};
use smallvec::SmallVec;

use super::spec::Spec;

impl Spec {
    /// Writes one of `a A e E f g G`.
    pub(super) fn write_float(&self, float: f64, conversion: u8, out: &mut Vec<u8>) {
        let start = out.len();
        self.write_sign(float.is_sign_negative(), out);
        let float = float.abs();
        let precision = self.precision.unwrap_or(6);
        let mut digits = Some(out.len());
        match conversion.to_ascii_lowercase() {
            _ if !float.is_finite() => {
                out.extend_from_slice(if float.is_nan() { b"nan" } else { b"inf" });
                digits = None;
            }
            b'f' => self.fixed(float, precision, out),
            b'e' => {
                let first = out.len();
                let exponent = write_digits(float, precision + 1, out);
                self.place_point(first + 1, out);
                write_exponent(exponent, out);
            }
            b'g' => self.general(float, precision.max(1), out),
            _ => {
                out.extend_from_slice(b"0x");
                digits = Some(out.len());
                self.hexadecimal(float, out);
            }
        }
        if conversion.is_ascii_uppercase() {
            out[start..].make_ascii_uppercase();
        }
        self.pad(start, digits, out);
    }

    fn fixed(&self, float: f64, precision: usize, out: &mut Vec<u8>) {
        if let Some(scaled) = scaled(float, precision as i32) {
            let mut buffer = itoa::Buffer::new();
            let digits = buffer.format(scaled).as_bytes();
            out.resize(out.len() + (precision + 1).saturating_sub(digits.len()), b'0');
            out.extend_from_slice(digits);
            self.place_point(out.len() - precision, out);
        } else if float >= (1u64 << f64::MANTISSA_DIGITS) as f64 {
            write_whole(float, out);
            out.resize(out.len() + precision, b'0');
            self.place_point(out.len() - precision, out);
        } else {
            let point = if self.alternate && precision == 0 { "." } else { "" };
            write!(out, "{float:.precision$}{point}").expect("a vector takes any write");
        }
    }

    fn general(&self, float: f64, count: usize, out: &mut Vec<u8>) {
        let first = out.len();
        let exponent = write_digits(float, count, out);
        let scientific = !(-4..count as i32).contains(&exponent);
        let point = first + 1 + if scientific { 0 } else { exponent.max(0) as usize };
        if !scientific && exponent < 0 {
            let zeros = -exponent as usize;
            out.resize(out.len() + zeros, b'0');
            out[first..].rotate_right(zeros);
        }
        while !self.alternate && out.len() > point && out.last() == Some(&b'0') {
            out.pop();
        }
        self.place_point(point, out);
        if scientific {
            write_exponent(exponent, out);
        }
    }

    fn hexadecimal(&self, float: f64, out: &mut Vec<u8>) {
        const FRACTION_DIGITS: usize = 13;
        let (field, fraction) = ((float.to_bits() >> 52) as i64, float.to_bits() & ((1 << 52) - 1));
        let (mantissa, exponent) = match field {
            0 => (fraction, if fraction == 0 { 0 } else { -1022 }),
            _ => (fraction | 1 << 52, field - 1023),
        };
        let needed = FRACTION_DIGITS.saturating_sub(fraction.trailing_zeros() as usize / 4);
        let precision = self.precision.unwrap_or(needed);
        let kept = precision.min(FRACTION_DIGITS);
        let rounded = (mantissa as f64 / (1u64 << (4 * (FRACTION_DIGITS - kept))) as f64).round_ties_even();
        let first = out.len();
        Self { precision: Some(kept + 1), ..Self::default() }.write_int(rounded as i64, b'x', out);
        out.resize(first + 1 + precision, b'0');
        self.place_point(first + 1, out);
        out.extend_from_slice(if exponent < 0 { b"p-" } else { b"p+" });
        write_int(exponent.abs(), out);
    }

    /// Inserts the point, unless it would come last.
    fn place_point(&self, at: usize, out: &mut Vec<u8>) {
        if at < out.len() || self.alternate {
            out.insert(at, b'.');
        }
    }
}

/// Appends all digits of a float of at least 2^53, which is its mantissa doubled so many times.
fn write_whole(float: f64, out: &mut Vec<u8>) {
    const LIMB_DIGITS: usize = 9;
    const BASE: u64 = 10u64.pow(LIMB_DIGITS as u32);
    let mut doublings = (float.to_bits() >> 52) - 1075;
    let mantissa = float.to_bits() & ((1 << 52) - 1) | 1 << 52;
    // Digits in `BASE`, the least significant first.
    let mut limbs = SmallVec::<[u64; 36]>::from_slice(&[mantissa % BASE, mantissa / BASE]);
    while doublings != 0 {
        // The carry out of a limb then fits in one.
        let (shift, mut carry) = (doublings.min(BASE.ilog2().into()), 0);
        for limb in &mut limbs {
            let sum = (*limb << shift) + carry;
            (*limb, carry) = (sum % BASE, sum / BASE);
        }
        if carry != 0 {
            limbs.push(carry);
        }
        doublings -= shift;
    }
    let mut buffer = itoa::Buffer::new();
    for (index, &limb) in limbs.iter().rev().enumerate() {
        let digits = buffer.format(limb).as_bytes();
        if index != 0 {
            out.resize(out.len() + LIMB_DIGITS - digits.len(), b'0');
        }
        out.extend_from_slice(digits);
    }
}

/// Appends `count` significant digits, and returns the power of ten of the first.
fn write_digits(float: f64, count: usize, out: &mut Vec<u8>) -> i32 {
    if let Some((digits, exponent)) = leading_digits(float, count as u32) {
        out.extend_from_slice(itoa::Buffer::new().format(digits).as_bytes());
        return exponent;
    }
    let first = out.len();
    write!(out, "{float:.*e}", count - 1).expect("a vector takes any write");
    if count > 1 {
        out.remove(first + 1);
    }
    let exponent = str::from_utf8(&out[first + count + 1..]).ok().and_then(|text| text.parse().ok());
    out.truncate(first + count);
    exponent.expect("an exponent follows the digits")
}

#[cfg(test)]
mod tests {
    use super::*;
    use moontide_bytecode::number::Generator;

    fn text(modifiers: &str, conversion: u8, float: f64) -> String {
        let mut out = Vec::new();
        Spec::parse(modifiers.as_bytes(), b".-0+ #").unwrap().write_float(float, conversion, &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn huge_floats_have_all_their_digits() {
        let mut generator = Generator::new(6, 0);
        let random = (1076..2047).map(|exponent| f64::from_bits(exponent << 52 | generator.bits() >> 12));
        for float in random.chain([2f64.powi(53), 1e18, 1e22, 2f64.powi(1023), f64::MAX]) {
            assert_eq!(text(".0", b'f', float), format!("{float:.0}"));
            assert_eq!(text("#.0", b'f', -float), format!("-{float:.0}."));
            assert_eq!(text("", b'f', float), format!("{float:.6}"));
        }
    }

    #[test]
    fn integer_arithmetic_agrees_with_core_fmt() {
        let mut generator = Generator::new(5, 0);
        for _ in 0..20_000 {
            let mantissa = generator.bits() >> generator.up_to(63);
            let float = mantissa as f64 * 2f64.powi(generator.up_to(130) as i32 - 110);
            let precision = generator.up_to(22) as usize;
            let modifiers = format!(".{precision}");
            assert_eq!(text(&modifiers, b'f', float), format!("{float:.precision$}"));
            let scientific = format!("{float:.precision$e}");
            let (digits, exponent) = scientific.split_once('e').unwrap();
            let exponent: i32 = exponent.parse().unwrap();
            assert_eq!(text(&modifiers, b'e', float), format!("{digits}e{exponent:+03}"));
        }
    }
}
