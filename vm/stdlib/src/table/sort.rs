//! `table.sort`.
//!
//! An array of only integers, floats or strings in their natural order is sorted as a Rust slice,
//! since no script can tell its equal elements apart. Anything else is sorted in place.

use std::cmp::Ordering;

use moontide_vm::{Call, Result, Return, Str, Table, Tag, Throw, Value, Vm};

use super::introsort::{self, Sequence};
use super::list::{Access, List};

/// Below this, copying the elements out costs more than it saves.
const MIN_SLICE: usize = 8;
/// The longest slice that is sorted without a look at the interrupt flag.
const MAX_UNINTERRUPTED: usize = 1 << 18;
/// Longer strings could make that many comparisons take seconds.
const MAX_SLICE_STRING: usize = 1 << 10;

pub(super) fn sort(call: &mut Call<'_>) -> Result<Return> {
    let list = List::argument(call, 1, Access::ALL)?;
    let length = list.len(call)?.max(0) as usize;
    if length >= i32::MAX as usize {
        return Err(call.bad_arg(1, "array too big"));
    }
    if length > 1 {
        let order = if call.arg(2).is_nil() { None } else { Some(call.function(2)?) };
        let sorted = match (list.value.as_table(), order) {
            (Some(table), None) if length >= MIN_SLICE => sort_uniform(call, table, length)?,
            _ => false,
        };
        if !sorted {
            introsort::sort(&mut InPlace { call, list, order }, length)?;
        }
    }
    call.ret_none()
}

struct InPlace<'a, 'b> {
    call: &'a mut Call<'b>,
    list: List<'b>,
    order: Option<Value<'b>>,
}

impl Sequence for InPlace<'_, '_> {
    type Error = Throw;

    #[inline(always)]
    fn less(&mut self, a: usize, b: usize) -> Result<bool> {
        self.call.check_interrupt()?;
        let (call, list) = (&mut *self.call, self.list);
        let slot = call.push(self.order);
        list.push(call, a as i64 + 1)?;
        list.push(call, b as i64 + 1)?;
        if self.order.is_some() {
            call.call(slot)?;
            return Ok(call.take_slot(slot).is_truthy());
        }
        let (b, a) = (call.slot(slot + 2), call.slot(slot + 1));
        call.truncate(slot);
        match a.raw_less(b) {
            Some(is_less) => Ok(is_less),
            None => Ok(call.less(a, b, false)?.value(call)?.is_truthy()),
        }
    }

    #[inline(always)]
    fn swap(&mut self, a: usize, b: usize) -> Result<()> {
        let (call, list, a, b) = (&mut *self.call, self.list, a as i64 + 1, b as i64 + 1);
        let (first, second) = (list.push(call, a)?, list.push(call, b)?);
        list.set(call, a, second)?;
        list.set(call, b, first).map(|()| call.truncate(first))
    }

    fn invalid_order(&mut self) -> Throw {
        self.call.error("invalid order function for sorting")
    }
}

/// Sorts the first `length` elements if they are all of one simple type and there is room for a
/// copy. Says whether it did.
fn sort_uniform<'a>(vm: &'a Vm, table: Table<'_>, length: usize) -> Result<bool> {
    // NaN has no order, and the two zeros are equal yet differ.
    let ordinary_float =
        |value: Value<'_>| value.as_float().filter(|x| !x.is_nan() && x.to_bits() != (-0f64).to_bits());
    // Most comparisons are settled by the first bytes, without a visit to either string.
    let keyed_string = |value: Value<'a>| {
        value
            .as_str()
            .filter(|string| string.len() <= MAX_SLICE_STRING)
            .map(|string| (prefix(string), string))
    };
    let by_text =
        |a: &(u64, Str), b: &(u64, Str)| a.0.cmp(&b.0).then_with(|| a.1.as_bytes().cmp(b.1.as_bytes()));
    match vm.get_int(table, 1).tag() {
        _ if length >= table.array_end() => Ok(false),
        Tag::Int => sort_as(vm, table, length, Value::as_int, i64::cmp, Value::from),
        Tag::Float => sort_as(vm, table, length, ordinary_float, f64::total_cmp, Value::from),
        Tag::Str => sort_as(vm, table, length, keyed_string, by_text, |(_, string)| string.into()),
        _ => Ok(false),
    }
}

fn prefix(string: Str<'_>) -> u64 {
    let mut bytes = [0; 8];
    bytes.iter_mut().zip(string.as_bytes()).for_each(|(slot, &byte)| *slot = byte);
    u64::from_be_bytes(bytes)
}

fn sort_as<'a, T>(
    vm: &'a Vm,
    table: Table<'_>,
    length: usize,
    unbox: impl Fn(Value<'a>) -> Option<T>,
    compare: impl Fn(&T, &T) -> Ordering + Copy,
    rebox: impl Fn(T) -> Value<'a>,
) -> Result<bool> {
    let mut items = Vec::new();
    if vm.check_room(length * size_of::<T>()).is_err() || items.try_reserve_exact(length).is_err() {
        return Ok(false);
    }
    items.extend((1..=length as i64).map_while(|key| unbox(vm.get_int(table, key))));
    if items.len() < length {
        return Ok(false);
    }
    sort_slice(vm, &mut items, compare)?;
    for (key, item) in (1..).zip(items) {
        vm.set_int(table, key, rebox(item))?;
    }
    Ok(true)
}

fn sort_slice<T>(vm: &Vm, items: &mut [T], compare: impl Fn(&T, &T) -> Ordering + Copy) -> Result<()> {
    vm.check_interrupt()?;
    if items.len() <= MAX_UNINTERRUPTED {
        items.sort_unstable_by(compare);
        return Ok(());
    }
    let (low, _, high) = items.select_nth_unstable_by(items.len() / 2, compare);
    sort_slice(vm, low, compare)?;
    sort_slice(vm, high, compare)
}
