//! Text to number, for numerals in source and for string coercions (manual §3.1 and §3.4.3).

use super::Number;

/// C's `isspace`, which unlike Rust's ASCII whitespace includes the vertical tab.
#[inline]
pub fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// Converts a whole string, which may have a sign and surrounding spaces.
pub fn parse(text: &[u8]) -> Option<Number> {
    let (negative, numeral) = split_sign(trim(text)?);
    let magnitude = match numeral {
        [b'0', b'x' | b'X', digits @ ..] => {
            wrapping_int(digits, 16).map(Number::Int).or_else(|| hex_float(digits).map(Number::Float))?
        }
        // The first byte rules out what only Rust accepts: `inf`, `nan` and a second sign.
        [b'0'..=b'9' | b'.', ..] => match decimal_int(numeral) {
            Some(int) if int <= i64::MAX as u64 + u64::from(negative) => Number::Int(int as i64),
            _ => Number::Float(str::from_utf8(numeral).ok()?.parse().ok()?),
        },
        _ => return None,
    };
    Some(match magnitude {
        Number::Int(int) if negative => Number::Int(int.wrapping_neg()),
        Number::Float(float) if negative => Number::Float(-float),
        positive => positive,
    })
}

/// Converts an integer in a base from 2 to 36, as `tonumber` does.
pub fn parse_in_base(text: &[u8], base: u32) -> Option<i64> {
    let (negative, digits) = split_sign(trim(text)?);
    wrapping_int(digits, base).map(|int| if negative { int.wrapping_neg() } else { int })
}

/// `text` without the spaces around it, unless nothing is left.
#[inline]
fn trim(text: &[u8]) -> Option<&[u8]> {
    let start = text.iter().position(|&byte| !is_space(byte))?;
    let end = text.iter().rposition(|&byte| !is_space(byte))?;
    Some(&text[start..=end])
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

fn digit(byte: u8, radix: u32) -> Option<u64> {
    char::from(byte).to_digit(radix).map(u64::from)
}

/// Saturates on overflow.
fn decimal_int(digits: &[u8]) -> Option<u64> {
    let step = |sum: u64, &byte| Some(sum.saturating_mul(10).saturating_add(digit(byte, 10)?));
    digits.iter().try_fold(0, step).filter(|_| !digits.is_empty())
}

/// Wraps around on overflow.
#[inline]
fn wrapping_int(digits: &[u8], radix: u32) -> Option<i64> {
    let step =
        |sum: i64, &byte| Some(sum.wrapping_mul(radix.into()).wrapping_add_unsigned(digit(byte, radix)?));
    digits.iter().try_fold(0, step).filter(|_| !digits.is_empty())
}

fn hex_float(text: &[u8]) -> Option<f64> {
    let mut parts = text.splitn(2, |byte| matches!(byte, b'p' | b'P'));
    let digits = parts.next()?;
    let mut exponent = match parts.next().map(split_sign) {
        Some((negative, digits)) => {
            let magnitude = decimal_int(digits)?.min(1 << 60) as i64;
            if negative { -magnitude } else { magnitude }
        }
        None => 0,
    };
    let (mut mantissa, mut seen_point) = (0u64, false);
    for &byte in digits {
        if byte == b'.' && !seen_point {
            seen_point = true;
            continue;
        }
        let digit = digit(byte, 16)?;
        if mantissa >> 60 == 0 {
            mantissa = mantissa << 4 | digit;
        } else {
            // Far below the rounding position, it matters only whether anything is set.
            mantissa |= u64::from(digit != 0);
            exponent += 4;
        }
        exponent -= 4 * i64::from(seen_point);
    }
    (digits.len() > usize::from(seen_point)).then(|| round_to_float(mantissa, exponent))
}

/// `mantissa * 2^exponent`, rounded once, to nearest even.
fn round_to_float(mantissa: u64, exponent: i64) -> f64 {
    const SMALLEST_UNIT: i64 = -1074;
    let Some(top_bit) = mantissa.checked_ilog2() else { return 0.0 };
    let magnitude = exponent + i64::from(top_bit);
    if magnitude > 1023 {
        return f64::INFINITY;
    }
    let unit = (magnitude - 52).max(SMALLEST_UNIT);
    let units = match unit - exponent {
        excess @ ..=0 => mantissa << -excess,
        excess => super::format::shift_to_nearest(mantissa.into(), excess.min(127) as u32),
    };
    // The leading bit of `units`, and any carry out of it, add to the exponent field.
    f64::from_bits((((unit - SMALLEST_UNIT) as u64) << 52) + units)
}

#[cfg(test)]
mod tests {
    use super::Number::{Float, Int};
    use super::parse;

    #[test]
    fn accepts_lua_numerals() {
        for (text, expected) in [
            (" \x0b+12\n", Int(12)),
            ("-9223372036854775808", Int(i64::MIN)),
            ("9223372036854775808", Float(9223372036854775808.0)),
            ("-0x1ffffffffffffffff", Int(1)),
            ("5.", Float(5.0)),
            ("-.5E1", Float(-5.0)),
            ("0x.8", Float(0.5)),
            ("0xA.8p+1", Float(21.0)),
            ("0x1.00000000000008", Float(1.0)),
            ("0x1.000000000000080000001", Float(1.0 + f64::EPSILON)),
            ("0x1.8p-1074", Float(f64::from_bits(2))),
            ("0x1p-1075", Float(0.0)),
            ("0x1.fffffffffffff8p1023", Float(f64::INFINITY)),
        ] {
            assert_eq!(parse(text.as_bytes()), Some(expected), "{text}");
        }
    }

    #[test]
    fn rejects_everything_else() {
        for text in
            ["", " ", ".", "-", "- 1", "--1", "1e", "1 2", "1\0", "inf", "nan", "0x", "0x.", "0x1p", "0x1..2"]
        {
            assert_eq!(parse(text.as_bytes()), None, "{text}");
        }
    }
}
