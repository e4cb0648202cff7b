//! The `math` library (manual §6.7), with the deprecated functions that stock builds of PUC Lua keep.

use std::cell::{RefCell, RefMut};
use std::f64::consts::PI;
use std::hash::{BuildHasher, RandomState};

use moontide_bytecode::number::{Generator, float_pow, float_to_int};
use moontide_vm::{Call, Intrinsic, Result, Return, Table, Tag, Value, Vm};

use super::{less_than, new_library};

pub(super) fn open(vm: &Vm) -> Result<Table<'_>> {
    *generator(vm) = Generator::new(vm.seed(), 0);
    let math = new_library(
        vm,
        &[
            ("abs", abs, Some(Intrinsic::Abs)),
            ("acos", |call| unary(call, f64::acos), None),
            ("asin", |call| unary(call, f64::asin), None),
            ("atan", atan, None),
            ("ceil", |call| round(call, UP), Some(Intrinsic::Ceil)),
            ("cos", |call| unary(call, f64::cos), Some(Intrinsic::Cos)),
            ("deg", |call| unary(call, |radians| radians * (180.0 / PI)), None),
            ("exp", |call| unary(call, f64::exp), Some(Intrinsic::Exp)),
            ("floor", |call| round(call, DOWN), Some(Intrinsic::Floor)),
            ("fmod", fmod, Some(Intrinsic::Fmod)),
            ("log", log, Some(Intrinsic::Log)),
            ("max", |call| extreme(call, |best, other| (best, other)), Some(Intrinsic::Max)),
            ("min", |call| extreme(call, |best, other| (other, best)), Some(Intrinsic::Min)),
            ("modf", modf, None),
            ("rad", |call| unary(call, |degrees| degrees * (PI / 180.0)), None),
            ("random", random, None),
            ("randomseed", randomseed, None),
            ("sin", |call| unary(call, f64::sin), Some(Intrinsic::Sin)),
            ("sqrt", |call| unary(call, f64::sqrt), Some(Intrinsic::Sqrt)),
            ("tan", |call| unary(call, f64::tan), Some(Intrinsic::Tan)),
            ("tointeger", tointeger, Some(Intrinsic::ToInteger)),
            ("type", number_type, Some(Intrinsic::MathType)),
            ("ult", ult, None),
            // Deprecated.
            ("atan2", atan, None),
            ("cosh", |call| unary(call, f64::cosh), None),
            ("frexp", frexp, None),
            ("ldexp", ldexp, None),
            ("log10", |call| unary(call, f64::log10), None),
            ("pow", pow, Some(Intrinsic::Pow)),
            ("sinh", |call| unary(call, f64::sinh), None),
            ("tanh", |call| unary(call, f64::tanh), None),
        ],
    )?;
    vm.set_named(math, "huge", f64::INFINITY)?;
    vm.set_named(math, "maxinteger", i64::MAX)?;
    vm.set_named(math, "mininteger", i64::MIN)?;
    vm.set_named(math, "pi", PI)?;
    Ok(math)
}

#[inline]
fn unary(call: &Call<'_>, function: impl Fn(f64) -> f64) -> Result<Return> {
    let x = call.float(1)?;
    call.ret(function(x))
}

fn abs(call: &mut Call<'_>) -> Result<Return> {
    match call.arg(1).as_int() {
        Some(int) => call.ret(int.wrapping_abs()),
        None => unary(call, f64::abs),
    }
}

/// An integer where one can hold the whole number `float`.
#[inline]
fn whole(float: f64) -> Value<'static> {
    float_to_int(float).map_or(float.into(), Value::from)
}

const UP: i64 = 1;
const DOWN: i64 = -1;

/// Rounds [`UP`] or [`DOWN`]. Baseline x86-64 has no instruction for that.
#[inline]
fn round(call: &Call<'_>, direction: i64) -> Result<Return> {
    /// Floats this big have no fraction.
    const WHOLE: f64 = (1u64 << 53) as f64;
    if call.arg(1).tag() == Tag::Int {
        return call.ret(call.arg(1));
    }
    let x = call.float(1)?;
    if x.abs() < WHOLE {
        let falls_short = (x - x as i64 as f64) * direction as f64 > 0.0;
        return call.ret(x as i64 + i64::from(falls_short) * direction);
    }
    call.ret(whole(x))
}

/// The result takes the sign of `x`, like Rust's `%` and unlike Lua's.
fn fmod(call: &mut Call<'_>) -> Result<Return> {
    let remainder: Value<'_> = match (call.arg(1).as_int(), call.arg(2).as_int()) {
        (Some(_), Some(0)) => return Err(call.bad_arg(2, "zero")),
        (Some(x), Some(y)) => x.wrapping_rem(y).into(),
        _ => (call.float(1)? % call.float(2)?).into(),
    };
    call.ret(remainder)
}

fn modf(call: &mut Call<'_>) -> Result<Return> {
    if call.arg(1).tag() == Tag::Int {
        return call.ret_all(&[call.arg(1), 0.0.into()]);
    }
    let x = call.float(1)?;
    let fraction = if x.is_infinite() { 0.0 } else { x - x.trunc() };
    call.ret_all(&[whole(x.trunc()), fraction.into()])
}

fn atan(call: &mut Call<'_>) -> Result<Return> {
    let y = call.float(1)?;
    let x = if call.arg(2).is_nil() { 1.0 } else { call.float(2)? };
    call.ret(y.atan2(x))
}

fn log(call: &mut Call<'_>) -> Result<Return> {
    let x = call.float(1)?;
    if call.arg(2).is_nil() {
        return call.ret(x.ln());
    }
    let logarithm = match call.float(2)? {
        2.0 => x.log2(),
        10.0 => x.log10(),
        base => x.ln() / base.ln(),
    };
    call.ret(logarithm)
}

/// `operands` orders the best so far and another, such that the other wins if the first is less.
#[inline]
fn extreme<'a>(
    call: &mut Call<'a>,
    operands: impl Fn(Value<'a>, Value<'a>) -> (Value<'a>, Value<'a>),
) -> Result<Return> {
    let mut best = call.any(1)?;
    for index in 2..=call.arg_count() {
        let other = call.arg(index);
        let (low, high) = operands(best, other);
        let is_less = if let (Some(low), Some(high)) = (low.as_int(), high.as_int()) {
            low < high
        } else if let (Some(low), Some(high)) = (low.as_float(), high.as_float()) {
            low < high
        } else {
            // Strings may take long to compare.
            call.check_interrupt()?;
            less_than(call, low, high)?
        };
        if is_less {
            best = other;
        }
    }
    call.ret(best)
}

fn tointeger(call: &mut Call<'_>) -> Result<Return> {
    let value = call.any(1)?;
    call.ret(value.to_int())
}

fn number_type(call: &mut Call<'_>) -> Result<Return> {
    let name = match call.any(1)?.tag() {
        Tag::Int => Some(call.intern("integer")),
        Tag::Float => Some(call.intern("float")),
        _ => None,
    };
    call.ret(name)
}

fn ult(call: &mut Call<'_>) -> Result<Return> {
    let (a, b) = (call.int(1)?, call.int(2)?);
    call.ret((a as u64) < b as u64)
}

#[inline(always)]
fn generator(vm: &Vm) -> RefMut<'_, Generator> {
    vm.state::<RefCell<Generator>>().borrow_mut()
}

/// PUC Lua draws before it looks at the arguments, so a call that fails moves the sequence on too.
fn random(call: &mut Call<'_>) -> Result<Return> {
    draw(call).inspect_err(|_| _ = generator(call).bits())
}

#[inline]
fn draw(call: &mut Call<'_>) -> Result<Return> {
    let (low, high) = match call.arg_count() {
        0 => {
            let float = generator(call).float();
            return call.ret(float);
        }
        1 => (1, call.int(1)?),
        2 => (call.int(1)?, call.int(2)?),
        _ => return Err(call.error("wrong number of arguments")),
    };
    let int = if low <= high {
        low.wrapping_add_unsigned(generator(call).up_to(high.abs_diff(low)))
    } else if (call.arg_count(), high) == (1, 0) {
        generator(call).bits() as i64
    } else {
        return Err(call.bad_arg(1, "interval is empty"));
    };
    call.ret(int)
}

fn randomseed(call: &mut Call<'_>) -> Result<Return> {
    let seed = match call.arg_count() {
        0 => [0, 1].map(|part| RandomState::new().hash_one(part) as i64),
        _ => [call.int(1)?, call.optional(2, 0, Call::int)?],
    };
    *generator(call) = Generator::new(seed[0] as u64, seed[1] as u64);
    call.ret_all(&seed.map(Value::from))
}

fn pow(call: &mut Call<'_>) -> Result<Return> {
    let (x, y) = (call.float(1)?, call.float(2)?);
    call.ret(float_pow(x, y))
}

fn frexp(call: &mut Call<'_>) -> Result<Return> {
    let mut exponent = 0;
    let fraction = moontide_platform::float::frexp(call.float(1)?, &mut exponent);
    call.ret_all(&[fraction.into(), i64::from(exponent).into()])
}

fn ldexp(call: &mut Call<'_>) -> Result<Return> {
    let (x, exponent) = (call.float(1)?, call.int(2)?);
    call.ret(moontide_platform::float::ldexp(x, exponent as i32))
}
