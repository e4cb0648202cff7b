//! Number to text, as `tostring` writes it.

/// The significant digits of `%.14g`.
const PRECISION: i32 = 14;
const DIGITS_END: u64 = 10u64.pow(PRECISION as u32);

/// Appends `int` in decimal.
#[inline]
pub fn write_int(int: i64, out: &mut Vec<u8>) {
    crate::bytes::append(out, itoa::Buffer::new().format(int).as_bytes());
}

/// Appends `float` as `%.14g`, with `.0` added to what would look like an integer.
pub fn write_float(float: f64, out: &mut Vec<u8>) {
    if float.is_sign_negative() {
        out.push(b'-');
    }
    let float = float.abs();
    if !float.is_finite() {
        return out.extend_from_slice(if float.is_nan() { b"nan" } else { b"inf" });
    }
    if float < DIGITS_END as f64 && float as i64 as f64 == float {
        write_int(float as i64, out);
        return out.extend_from_slice(b".0");
    }
    let (digits, exponent) = leading_digits(float, PRECISION as u32).unwrap_or_else(|| slow_digits(float));
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(digits);
    let significant = digits.trim_end_matches('0').as_bytes();
    match exponent {
        0..PRECISION => {
            let point = exponent as usize + 1;
            out.extend_from_slice(&digits.as_bytes()[..point]);
            out.push(b'.');
            out.extend_from_slice(if significant.len() > point { &significant[point..] } else { b"0" });
        }
        -4..0 => {
            out.extend_from_slice(&b"0.000"[..(1 - exponent) as usize]);
            out.extend_from_slice(significant);
        }
        _ => {
            out.push(significant[0]);
            if significant.len() > 1 {
                out.push(b'.');
                out.extend_from_slice(&significant[1..]);
            }
            write_exponent(exponent, out);
        }
    }
}

/// Appends a power of ten as C does: with a sign, and at least two digits.
pub fn write_exponent(exponent: i32, out: &mut Vec<u8>) {
    out.extend_from_slice(if exponent < 0 { b"e-" } else { b"e+" });
    if exponent.abs() < 10 {
        out.push(b'0');
    }
    write_int(exponent.abs().into(), out);
}

/// The `count` leading digits of a positive float, rounded, and the power of ten of the first.
/// Gives up where [`scaled`] does.
#[inline]
pub fn leading_digits(float: f64, count: u32) -> Option<(u64, i32)> {
    let end = 10u64.checked_pow(count)?;
    let binary_exponent = (float.to_bits() >> 52) as i32 - 1023;
    // The factor, 78913 / 2^18, is log10(2), which makes this the decimal exponent or one less.
    let estimate = (binary_exponent * 78913) >> 18;
    (estimate..)
        .map_while(|exponent| Some((scaled(float, count as i32 - 1 - exponent)?, exponent)))
        .find(|&(digits, _)| digits < end)
}

/// `float * 10^scale` rounded to nearest even, where 128-bit integers give it exactly.
/// The float is finite and not negative.
#[inline]
pub fn scaled(float: f64, scale: i32) -> Option<u64> {
    let bits = float.to_bits();
    let mantissa = u128::from(bits & ((1 << 52) - 1) | 1 << 52);
    let product = mantissa * u128::from(5u64.checked_pow(scale.try_into().ok()?)?);
    match 1075 - (bits >> 52) as i32 - scale {
        // This takes in zero and the subnormals, whose mantissa is wrong above.
        128.. => Some(0),
        shift @ 1.. => (product >> shift < u64::MAX.into()).then(|| shift_to_nearest(product, shift as u32)),
        shift => u64::try_from(product).ok()?.checked_mul(1u64.checked_shl(-shift as u32)?),
    }
}

/// As [`leading_digits`] of 14, for any positive float.
#[cold]
fn slow_digits(float: f64) -> (u64, i32) {
    let text = format!("{float:.13e}");
    let (digits, exponent) = text.split_once('e').expect("the format has an exponent");
    let digits = digits.bytes().filter(u8::is_ascii_digit);
    let digits = digits.fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0'));
    (digits, exponent.parse().expect("the exponent is an integer"))
}

/// `value / 2^shift` rounded to nearest even, for a `shift` in `1..128`.
pub(super) fn shift_to_nearest(value: u128, shift: u32) -> u64 {
    let odd = value >> shift & 1;
    ((value + (1 << (shift - 1)) - 1 + odd) >> shift) as u64
}

/// Appends a number as `tostring` writes it.
#[inline]
pub fn write_number(number: super::Number, text: &mut Vec<u8>) {
    match number {
        super::Number::Int(int) => write_int(int, text),
        super::Number::Float(float) => write_float(float, text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(float: f64) -> String {
        let mut out = Vec::new();
        write_float(float, &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn floats_print_as_in_c() {
        for (float, expected) in [
            (-0.0, "-0.0"),
            (0.1, "0.1"),
            (100.0, "100.0"),
            (1.0 / 3.0, "0.33333333333333"),
            (0.9999999999999999, "1.0"),
            (0.0001, "0.0001"),
            (0.000015, "1.5e-05"),
            (1234567890123.25, "1234567890123.2"),
            (99999999999999.5, "1e+14"),
            (100000000000005.0, "1e+14"),
            (100000000000015.0, "1.0000000000002e+14"),
            (5e-324, "4.9406564584125e-324"),
            (f64::NEG_INFINITY, "-inf"),
            (-f64::NAN.abs(), "-nan"),
        ] {
            assert_eq!(text(float), expected);
        }
    }

    #[test]
    fn leading_digits_agree_with_the_standard_library() {
        let mut state = 1u64;
        for _ in 0..20_000 {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let exponent = 1023 - 40 + (state >> 32) % 85;
            let float = f64::from_bits(exponent << 52 | state >> 12 << (state % 52) & ((1 << 52) - 1));
            assert_eq!(leading_digits(float, PRECISION as u32), Some(slow_digits(float)), "{float:e}");
        }
    }
}
