//! The arithmetic and bitwise operators (manual §3.4.1 and §3.4.2).

use super::Number::{self, Float, Int};

/// An operator on numbers, in the order of the `LUA_OP*` constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum ArithOp {
    Add,
    Sub,
    Mul,
    Mod,
    Pow,
    Div,
    IDiv,
    BAnd,
    BOr,
    BXor,
    Shl,
    Shr,
    Neg,
    BNot,
}

impl ArithOp {
    /// Whether the operator converts its operands to integers.
    #[inline]
    pub fn is_bitwise(self) -> bool {
        matches!(self, Self::BAnd | Self::BOr | Self::BXor | Self::Shl | Self::Shr | Self::BNot)
    }

    /// The name of its metamethod, without the underscores.
    pub fn name(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Sub => "sub",
            Self::Mul => "mul",
            Self::Mod => "mod",
            Self::Pow => "pow",
            Self::Div => "div",
            Self::IDiv => "idiv",
            Self::BAnd => "band",
            Self::BOr => "bor",
            Self::BXor => "bxor",
            Self::Shl => "shl",
            Self::Shr => "shr",
            Self::Neg => "unm",
            Self::BNot => "bnot",
        }
    }
}

/// Why an operation on two numbers has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArithError {
    DivideByZero,
    ModuloByZero,
    NoIntegerRepresentation,
}

/// Applies `op`; a unary one ignores `rhs`. With a constant `op`, only its own case is compiled.
#[inline(always)]
pub fn arith(op: ArithOp, lhs: Number, rhs: Number) -> Result<Number, ArithError> {
    let int = |number: Number| number.to_int().ok_or(ArithError::NoIntegerRepresentation);
    Ok(match (op, lhs, rhs) {
        (ArithOp::Add, Int(a), Int(b)) => Int(a.wrapping_add(b)),
        (ArithOp::Add, a, b) => Float(a.to_float() + b.to_float()),
        (ArithOp::Sub, Int(a), Int(b)) => Int(a.wrapping_sub(b)),
        (ArithOp::Sub, a, b) => Float(a.to_float() - b.to_float()),
        (ArithOp::Mul, Int(a), Int(b)) => Int(a.wrapping_mul(b)),
        (ArithOp::Mul, a, b) => Float(a.to_float() * b.to_float()),
        (ArithOp::Mod, Int(_), Int(0)) => return Err(ArithError::ModuloByZero),
        (ArithOp::Mod, Int(a), Int(b)) => Int(floor_mod(a, b)),
        (ArithOp::Mod, a, b) => Float(float_mod(a.to_float(), b.to_float())),
        (ArithOp::Pow, a, b) => Float(float_pow(a.to_float(), b.to_float())),
        (ArithOp::Div, a, b) => Float(a.to_float() / b.to_float()),
        (ArithOp::IDiv, Int(_), Int(0)) => return Err(ArithError::DivideByZero),
        (ArithOp::IDiv, Int(a), Int(b)) => Int(floor_div(a, b)),
        (ArithOp::IDiv, a, b) => Float((a.to_float() / b.to_float()).floor()),
        (ArithOp::BAnd, a, b) => Int(int(a)? & int(b)?),
        (ArithOp::BOr, a, b) => Int(int(a)? | int(b)?),
        (ArithOp::BXor, a, b) => Int(int(a)? ^ int(b)?),
        (ArithOp::Shl, a, b) => Int(shift_left(int(a)?, int(b)?)),
        (ArithOp::Shr, a, b) => Int(shift_right(int(a)?, int(b)?)),
        (ArithOp::Neg, Int(a), _) => Int(a.wrapping_neg()),
        (ArithOp::Neg, Float(a), _) => Float(-a),
        (ArithOp::BNot, a, _) => Int(!int(a)?),
    })
}

/// `a // b`, for a non-zero `b`.
#[inline]
pub(crate) fn floor_div(a: i64, b: i64) -> i64 {
    let rounded_up = a.wrapping_rem(b) != 0 && (a ^ b) < 0;
    a.wrapping_div(b) - i64::from(rounded_up)
}

/// `a % b` with the sign of `b`, which is not zero.
#[inline]
pub(crate) fn floor_mod(a: i64, b: i64) -> i64 {
    let remainder = a.wrapping_rem(b);
    if remainder != 0 && (remainder ^ b) < 0 { remainder + b } else { remainder }
}

/// `a % b` with the sign of `b`, except that a zero keeps the sign of `a`.
#[inline]
pub fn float_mod(a: f64, b: f64) -> f64 {
    // One integer division is several times faster than `fmod`, which works bit by bit.
    let remainder = match (super::float_to_int(a), super::float_to_int(b)) {
        (Some(x), Some(y)) if y > 0 => ((x % y) as f64).copysign(a),
        _ => a % b,
    };
    let signs_differ = if remainder > 0.0 { b < 0.0 } else { remainder < 0.0 && b > 0.0 };
    if signs_differ { remainder + b } else { remainder }
}

/// `a ^ b`.
#[inline]
pub fn float_pow(a: f64, b: f64) -> f64 {
    /// Beyond this, `e^-x` rounds to zero.
    const UNDERFLOW: f64 = 750.0;
    // The C library is slow to report an underflow, which every decaying series comes to. For such
    // a base, `a^b <= e^(-b * (1 - a))`.
    let underflows = a > 0.0 && a < 1.0 && b * (1.0 - a) > UNDERFLOW;
    if b == 2.0 {
        a * a
    } else if underflows {
        0.0
    } else {
        a.powf(b)
    }
}

/// `value << count`: logical, and to the right for a negative count.
#[inline]
fn shift_left(value: i64, count: i64) -> i64 {
    match count {
        0..64 => value << count,
        -63..0 => (value as u64 >> -count) as i64,
        _ => 0,
    }
}

/// `value >> count`: logical, and to the left for a negative count.
#[inline]
fn shift_right(value: i64, count: i64) -> i64 {
    shift_left(value, count.wrapping_neg())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integer_division_rounds_down() {
        for (a, b, quotient, remainder) in
            [(7, 2, 3, 1), (-7, 2, -4, 1), (7, -2, -4, -1), (-6, 2, -3, 0), (i64::MIN, -1, i64::MIN, 0)]
        {
            assert_eq!((floor_div(a, b), floor_mod(a, b)), (quotient, remainder));
        }
    }

    #[test]
    fn float_modulo_follows_the_divisor() {
        const INF: f64 = f64::INFINITY;
        for (a, b, expected) in
            [(-7.0, 2.0, 1.0), (5.5, -2.0, -0.5), (-4.0, 2.0, -0.0), (-1.0, INF, INF), (-1.0, -3.0, -1.0)]
        {
            assert_eq!(float_mod(a, b).to_bits(), f64::to_bits(expected));
        }
        assert!(float_mod(1.0, 0.0).is_nan());
    }

    #[test]
    fn shifts_are_logical_and_reversible() {
        assert_eq!(shift_right(-1, 63), 1);
        assert_eq!(shift_right(1, -63), i64::MIN);
        assert_eq!([shift_left(-1, 64), shift_left(-1, -64), shift_right(-1, i64::MIN)], [0; 3]);
    }

    #[test]
    fn errors_arise_only_on_integers() {
        assert_eq!(arith(ArithOp::IDiv, Int(1), Int(0)), Err(ArithError::DivideByZero));
        assert_eq!(arith(ArithOp::Mod, Int(1), Int(0)), Err(ArithError::ModuloByZero));
        assert_eq!(arith(ArithOp::IDiv, Float(1.0), Int(0)), Ok(Float(f64::INFINITY)));
        assert_eq!(arith(ArithOp::BOr, Float(2.0), Int(1)), Ok(Int(3)));
        assert_eq!(arith(ArithOp::BOr, Float(2.5), Int(1)), Err(ArithError::NoIntegerRepresentation));
    }
}
