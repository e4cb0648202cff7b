//! The functions that compiled code calls. Each only adapts one that the interpreter uses too.
//!
//! Lua operands come through the VM's transfer buffer unless their type is known. A function that
//! takes a frame record may run Lua code, and returns [`Packed`] results. The others neither
//! collect garbage nor raise errors; where they cannot do their job they say so, and the code exits.
//!
//! Only generated code calls these, with the arguments that their signatures promise.

use moontide_bytecode::CompareOp;
use moontide_bytecode::number::{self, ArithOp};
use moontide_heap::profile::FieldSite;
use moontide_heap::{Event, Proto, Str, Table, Tag, Value};
use moontide_vm::Result;
use moontide_vm::tier::{Machine, Outcome, Packed, to_close};

use crate::backend::Pair;

/// The address of a function of this module.
macro_rules! helper {
    ($name:ident) => {
        $crate::runtime::$name as *const () as usize
    };
}
pub(crate) use helper;

#[inline(always)]
fn operands<const N: usize>(vm: &Machine) -> [Value; N] {
    let operands = operand_list(vm, N);
    std::array::from_fn(|index| operands[index])
}

#[inline(always)]
fn operand_list<'a>(vm: &Machine, count: usize) -> &'a [Value] {
    // SAFETY: the lifter stores as many operands as the helper that it calls reads, and each
    // helper reads them before it runs any other code.
    unsafe { vm.operands(count) }
}

#[inline(always)]
fn value(tag: u64, bits: u64) -> Value {
    // SAFETY: compiled code passes the two halves of a valid value.
    unsafe { Value::from_raw(Tag::from_bits(tag), bits) }
}

#[inline(always)]
fn pair(value: Value) -> Pair {
    Pair(value.tag() as u64, value.bits())
}

#[inline(always)]
fn operate(
    vm: &mut Machine,
    record: usize,
    operation: impl FnOnce(&mut Machine) -> Result<Outcome>,
) -> Packed {
    vm.enter_runtime(record);
    vm.finish_runtime(operation)
}

pub(crate) extern "C" fn get_field(vm: &mut Machine, record: usize, site: &FieldSite) -> Packed {
    let [object] = operands(vm);
    if let Some(value) = object.as_table().and_then(|table| vm.heap.load_known(table, site.key)) {
        return Packed::one(value);
    }
    operate(vm, record, |vm| {
        let known = vm.try_member(object, site.key.into());
        match known.or_else(|| vm.load_field(site, object).map(Outcome::Done)) {
            Some(outcome) => Ok(outcome),
            None => vm.try_index(object, site.key.into()),
        }
    })
}

pub(crate) extern "C" fn set_field(vm: &mut Machine, record: usize, site: &FieldSite) -> Packed {
    let [object, value] = operands(vm);
    operate(vm, record, |vm| match vm.try_set_member(object, site.key.into(), value) {
        Some(outcome) => Ok(outcome),
        None if vm.store_field(site, object, value) => Ok(Outcome::Done(Value::NIL)),
        None => vm.try_set_index(object, site.key.into(), value, true),
    })
}

pub(crate) extern "C" fn get_index(vm: &mut Machine, record: usize) -> Packed {
    let [object, key] = operands(vm);
    operate(vm, record, |vm| vm.try_index(object, key))
}

pub(crate) extern "C" fn set_index(vm: &mut Machine, record: usize) -> Packed {
    let [object, key, value] = operands(vm);
    operate(vm, record, |vm| match object.as_table().filter(|table| !table.has_metatable()) {
        Some(table) => vm.raw_set(table, key, value).map(|()| Outcome::Done(Value::NIL)),
        None => vm.try_set_index(object, key, value, false),
    })
}

pub(crate) extern "C" fn arith(vm: &mut Machine, record: usize, op: ArithOp) -> Packed {
    let [lhs, rhs] = operands(vm);
    operate(vm, record, |vm| vm.try_arith(op, lhs, rhs))
}

pub(crate) extern "C" fn compare(vm: &mut Machine, record: usize, op: usize) -> Packed {
    let [lhs, rhs] = operands(vm);
    operate(vm, record, |vm| match op {
        _ if op == CompareOp::Eq as usize => Ok(vm.try_equals(lhs, rhs)),
        _ => vm.try_less(lhs, rhs, op == CompareOp::Le as usize),
    })
}

pub(crate) extern "C" fn length(vm: &mut Machine, record: usize) -> Packed {
    let [value] = operands(vm);
    operate(vm, record, |vm| vm.try_length(value))
}

pub(crate) extern "C" fn concat(vm: &mut Machine, record: usize, count: usize) -> Packed {
    let operands = operand_list(vm, count);
    operate(vm, record, |vm| vm.try_concat(operands))
}

pub(crate) extern "C" fn set_cell(vm: &mut Machine, record: usize) -> Packed {
    let [cell, value] = operands(vm);
    operate(vm, record, |vm| {
        cell.as_cell().into_iter().for_each(|cell| vm.heap.set_cell(cell, value));
        Ok(Outcome::Done(value))
    })
}

pub(crate) extern "C" fn close(vm: &mut Machine, record: usize) -> Packed {
    let [register] = operands(vm);
    operate(vm, record, |vm| {
        Ok(to_close(register)
            .map_or(Outcome::Done(Value::NIL), |value| Outcome::Call(vm.push_close_call(value, Value::NIL))))
    })
}

/// Pushes the operands, and then the elements of `pack`. Returns the first one's slot.
#[inline(always)]
fn push_operands(vm: &mut Machine, count: usize, pack: Option<Table>) -> usize {
    let slot = vm.push_all(operand_list(vm, count));
    if let Some(pack) = pack {
        (1..).map_while(|index| pack.element(index)).for_each(|value| _ = vm.push(value));
    }
    slot
}

/// Calls the first operand with the others.
pub(crate) extern "C" fn call(vm: &mut Machine, record: usize, count: usize, pack: Option<Table>) -> Packed {
    let results = match (count, pack) {
        (2, None) => vm.try_call_host(record, operands::<2>(vm)),
        (3, None) => vm.try_call_host(record, operands::<3>(vm)),
        _ => None,
    };
    results.unwrap_or_else(|| call_any(vm, record, count, pack))
}

#[inline(never)]
fn call_any(vm: &mut Machine, record: usize, count: usize, pack: Option<Table>) -> Packed {
    vm.enter_runtime(record);
    let slot = push_operands(vm, count, pack);
    vm.call_from_compiled(slot, false)
}

/// The operands as results. No other frame is above the caller's.
pub(crate) extern "C" fn return_values(vm: &mut Machine, count: usize, pack: Option<Table>) -> Packed {
    vm.use_scratch_stack(|vm| {
        let slot = push_operands(vm, count, pack);
        vm.pop_results(slot)
    })
}

/// Stores the operands after the first in that table, from `first` on. Zero if memory ran out.
pub(crate) extern "C" fn set_list(vm: &mut Machine, count: usize, pack: Option<Table>, first: usize) -> u64 {
    vm.use_scratch_stack(|vm| {
        let slot = push_operands(vm, count, pack);
        vm.slot(slot)
            .as_table()
            .is_some_and(|table| vm.set_list(table, first, slot + 1..vm.top()).is_ok())
            .into()
    })
}

/// An array of the operands and the elements of `pack`.
pub(crate) extern "C" fn pack_operands(vm: &mut Machine, count: usize, pack: Option<Table>) -> Option<Table> {
    vm.use_scratch_stack(|vm| {
        let slot = push_operands(vm, count, pack);
        vm.pack_slots(slot..vm.top()).ok()
    })
}

/// An array of packed values but the first `skip`. So many of them came in `registers`, at most three.
/// A call has no more argument registers, so the last one holds `skip << 2 | registers`.
pub(crate) extern "C" fn pack_values(
    vm: &mut Machine,
    tags: u64,
    a: u64,
    b: u64,
    c: u64,
    skip_and_registers: usize,
) -> Option<Table> {
    vm.use_scratch_stack(|vm| {
        // SAFETY: the values have just been passed to, or returned to, the calling code.
        let slot = unsafe { vm.push_packed(tags, &[a, b, c][..skip_and_registers & 3]) };
        let slots = (slot + (skip_and_registers >> 2)).min(vm.top())..vm.top();
        vm.may_pack(slots.len()).then(|| vm.pack_slots(slots).ok())?
    })
}

pub(crate) extern "C" fn construct_table(vm: &mut Machine, proto: Proto, template: usize) -> Option<Table> {
    vm.heap.construct_table(proto, template).ok()
}

pub(crate) extern "C" fn raw_get(vm: &Machine, table: Table, tag: u64, bits: u64) -> Pair {
    pair(vm.heap.raw_get(table, value(tag, bits)))
}

/// `table[key]` through `__index` tables, or a cursor if it takes more than that.
pub(crate) extern "C" fn index_without_call(vm: &Machine, table: Table, tag: u64, bits: u64) -> Pair {
    vm.index_without_call(table, value(tag, bits)).map_or(Pair(Tag::Cursor as u64, 0), pair)
}

pub(crate) extern "C" fn raw_get_string(vm: &Machine, table: Table, key: Str) -> Pair {
    pair(vm.heap.raw_get_str(table, key))
}

pub(crate) extern "C" fn raw_get_int(table: Table, key: i64) -> Pair {
    pair(table.get_int(key))
}

pub(crate) extern "C" fn set_in_array(vm: &mut Machine, table: Table, key: i64, tag: u64, bits: u64) -> u64 {
    vm.heap.try_set_in_array(table, key, value(tag, bits)).into()
}

pub(crate) extern "C" fn grow_overflow(vm: &mut Machine, table: Table) {
    vm.heap.grow_overflow(table);
}

pub(crate) extern "C" fn raw_length(table: Table) -> i64 {
    table.raw_len()
}

pub(crate) extern "C" fn has_metamethod(vm: &Machine, tag: u64, bits: u64, event: usize) -> u64 {
    (!vm.heap.metamethod(value(tag, bits), Event::ALL[event]).is_nil()).into()
}

pub(crate) extern "C" fn raw_equals(lhs_tag: u64, lhs: u64, rhs_tag: u64, rhs: u64) -> u64 {
    value(lhs_tag, lhs).raw_equals(value(rhs_tag, rhs)).into()
}

pub(crate) extern "C" fn compare_strings(lhs: Str, rhs: Str) -> i64 {
    lhs.as_bytes().cmp(rhs.as_bytes()) as i64
}

/// The operands joined, if all are strings or numbers.
pub(crate) extern "C" fn concat_text(vm: &mut Machine, count: usize) -> Option<Str> {
    vm.concat_text(operand_list(vm, count))?.ok()
}

/// `length` bytes from the zero-based `start`, which are within the string.
pub(crate) extern "C" fn substring(
    vm: &mut Machine,
    string: Str,
    start: usize,
    length: usize,
) -> Option<Str> {
    vm.heap.new_string(&string.as_bytes()[start..start + length]).ok()
}

/// Leaves the key and value at or after `position` as operands. Returns the next position, or zero at the end.
pub(crate) extern "C" fn next_entry(vm: &mut Machine, table: Table, position: u64) -> u64 {
    vm.heap.entry_at(table, position).map_or(0, |(key, value, position)| {
        vm.set_operands(&[key, value]);
        position
    })
}

/// Where a traversal goes on after a key, or zero if the table never had it.
pub(crate) extern "C" fn position_after(vm: &Machine, table: Table, tag: u64, bits: u64) -> u64 {
    vm.heap.position_after(table, value(tag, bits)).unwrap_or(0)
}

/// Replaces a loop's three operands by prepared ones. Returns whether there is an iteration.
pub(crate) extern "C" fn prepare_loop(vm: &mut Machine, record: usize) -> Packed {
    let operands = operands(vm);
    operate(vm, record, |vm| {
        let prepared = vm.prepare_loop(operands)?;
        vm.set_operands(prepared.as_ref().map_or(&[], |prepared| prepared));
        Ok(Outcome::Done(prepared.is_some().into()))
    })
}

pub(crate) extern "C" fn advance_collector(vm: &mut Machine, bytes: usize) {
    vm.heap.advance_collector(bytes);
}

macro_rules! float_functions {
    ($($name:ident($($argument:ident),*) = $body:expr;)*) => {$(
        pub(crate) extern "C" fn $name($($argument: f64),*) -> f64 {
            $body
        }
    )*};
}

float_functions! {
    float_mod(a, b) = number::float_mod(a, b);
    float_pow(a, b) = number::float_pow(a, b);
    sin(x) = x.sin();
    cos(x) = x.cos();
    tan(x) = x.tan();
    exp(x) = x.exp();
    log(x) = x.ln();
}
