//! The functions that compiled code calls. Each only adapts one that the interpreter uses too.
//!
//! Lua operands come through the VM's transfer buffer unless their type is known. A function that
//! takes a [`Caller`] may run Lua code, and returns [`Packed`] results. The others neither
//! collect garbage nor raise errors; where they cannot do their job they say so, and the code exits.
//!
//! Only generated code calls these. Their effects are declared in the table in `lift::emit::helpers`.

mod abi;

use moontide_bytecode::CompareOp;
use moontide_bytecode::number::{self, ArithOp};
use moontide_heap::profile::FieldSite;
use moontide_heap::{Event, Proto, Str, Table, Thread, Value};
use moontide_vm::tier::{Machine, Outcome, Packed, Suspension, TAIL_CALLED, to_close};

pub(crate) use self::abi::{Caller, Flag, MaybeValue, Operands, RawValue, Suspensions, ValueList};

pub(crate) extern "C" fn get_field(vm: &mut Machine, caller: Caller<1>, site: &FieldSite) -> Packed {
    let [object] = caller.operands(vm);
    if let Some(value) = object.as_table().and_then(|table| vm.heap.load_known(table, site.key)) {
        return Packed::one(value);
    }
    get_unknown_field(vm, caller, site, object)
}

#[inline(never)]
fn get_unknown_field(vm: &mut Machine, caller: Caller<1>, site: &FieldSite, object: Value) -> Packed {
    caller.operate(vm, |vm| {
        let known = vm.try_member(object, site.key.into());
        match known.or_else(|| vm.load_field(site, object).map(Outcome::Done)) {
            Some(outcome) => Ok(outcome),
            None => vm.try_index(object, site.key.into()),
        }
    })
}

pub(crate) extern "C" fn set_field(vm: &mut Machine, caller: Caller<2>, site: &FieldSite) -> Packed {
    let [object, value] = caller.operands(vm);
    if object.as_table().is_some_and(|table| vm.heap.store_known(table, site.key, value)) {
        return Packed::one(Value::NIL);
    }
    set_unknown_field(vm, caller, site)
}

#[inline(never)]
fn set_unknown_field(vm: &mut Machine, caller: Caller<2>, site: &FieldSite) -> Packed {
    let [object, value] = caller.operands(vm);
    caller.operate(vm, |vm| match vm.try_set_member(object, site.key.into(), value) {
        Some(outcome) => Ok(outcome),
        None if vm.store_field(site, object, value) => Ok(Outcome::Done(Value::NIL)),
        None => vm.try_set_index(object, site.key.into(), value, true),
    })
}

pub(crate) extern "C" fn get_index(vm: &mut Machine, caller: Caller<2>) -> Packed {
    let [object, key] = caller.operands(vm);
    caller.operate(vm, |vm| vm.try_index(object, key))
}

pub(crate) extern "C" fn set_index(vm: &mut Machine, caller: Caller<3>) -> Packed {
    let [object, key, value] = caller.operands(vm);
    caller.operate(vm, |vm| match object.as_table().filter(|table| !table.has_metatable()) {
        Some(table) => vm.raw_set(table, key, value).map(|()| Outcome::Done(Value::NIL)),
        None => vm.try_set_index(object, key, value, false),
    })
}

pub(crate) extern "C" fn arith(vm: &mut Machine, caller: Caller<2>, op: ArithOp) -> Packed {
    let [lhs, rhs] = caller.operands(vm);
    caller.operate(vm, |vm| vm.try_arith(op, lhs, rhs))
}

pub(crate) extern "C" fn compare(vm: &mut Machine, caller: Caller<2>, op: CompareOp) -> Packed {
    let [lhs, rhs] = caller.operands(vm);
    caller.operate(vm, |vm| match op {
        CompareOp::Eq => Ok(vm.try_equals(lhs, rhs)),
        _ => vm.try_less(lhs, rhs, op == CompareOp::Le),
    })
}

pub(crate) extern "C" fn length(vm: &mut Machine, caller: Caller<1>) -> Packed {
    let [value] = caller.operands(vm);
    caller.operate(vm, |vm| vm.try_length(value))
}

pub(crate) extern "C" fn concat(vm: &mut Machine, caller: Caller<0>, operands: Operands) -> Packed {
    let operands = operands.get(vm);
    caller.operate(vm, |vm| vm.try_concat(operands))
}

pub(crate) extern "C" fn set_cell(vm: &mut Machine, caller: Caller<2>) -> Packed {
    let [cell, value] = caller.operands(vm);
    caller.operate(vm, |vm| {
        cell.as_cell().into_iter().for_each(|cell| vm.heap.set_cell(cell, value));
        Ok(Outcome::Done(value))
    })
}

pub(crate) extern "C" fn close(vm: &mut Machine, caller: Caller<1>) -> Packed {
    let [register] = caller.operands(vm);
    caller.operate(vm, |vm| {
        Ok(to_close(register)
            .map_or(Outcome::Done(Value::NIL), |value| Outcome::Call(vm.push_close_call(value, Value::NIL))))
    })
}

/// Calls the first value with the others.
pub(crate) extern "C" fn call(vm: &mut Machine, caller: Caller<0>, values: ValueList) -> Packed {
    let results = match (values.operands.len(), values.pack) {
        (2, None) => vm.try_call_host(caller.record, values.operands.first::<2>(vm)),
        (3, None) => vm.try_call_host(caller.record, values.operands.first::<3>(vm)),
        _ => None,
    };
    results.unwrap_or_else(|| call_any(vm, caller, values))
}

#[inline(never)]
fn call_any(vm: &mut Machine, caller: Caller<0>, values: ValueList) -> Packed {
    vm.enter_runtime(caller.record);
    let slot = values.push(vm);
    vm.call_from_compiled(slot, false)
}

/// The values as results. No other frame is above the caller's.
pub(crate) extern "C" fn return_values(vm: &mut Machine, values: ValueList) -> Packed {
    vm.use_scratch_stack(|vm| {
        let slot = values.push(vm);
        vm.pop_results(slot)
    })
}

/// Stores the values after the first in that table, from `first` on. False if memory ran out.
pub(crate) extern "C" fn set_list(vm: &mut Machine, values: ValueList, first: usize) -> Flag {
    vm.use_scratch_stack(|vm| {
        let slot = values.push(vm);
        vm.slot(slot)
            .as_table()
            .is_some_and(|table| vm.set_list(table, first, slot + 1..vm.top()).is_ok())
            .into()
    })
}

/// An array of the values.
pub(crate) extern "C" fn pack_list(vm: &mut Machine, values: ValueList) -> Option<Table> {
    vm.use_scratch_stack(|vm| {
        let slot = values.push(vm);
        vm.pack_slots(slot..vm.top()).ok()
    })
}

/// An array of the calling function's own arguments, but for the first `skip`.
pub(crate) extern "C" fn pack_arguments(
    vm: &mut Machine,
    tags: u64,
    a: u64,
    b: u64,
    c: u64,
    skip: usize,
) -> Option<Table> {
    pack_received(vm, tags, &[a, b, c], skip)
}

/// An array of the results that a call has just returned.
pub(crate) extern "C" fn pack_results(vm: &mut Machine, tags: u64, first: u64) -> Option<Table> {
    pack_received(vm, tags, &[first], 0)
}

#[inline(always)]
fn pack_received(vm: &mut Machine, tags: u64, payloads: &[u64], skip: usize) -> Option<Table> {
    vm.use_scratch_stack(|vm| {
        // SAFETY: the values have just been passed to, or returned to, the calling code.
        let slot = unsafe { vm.push_packed(tags, payloads) };
        let slots = (slot + skip).min(vm.top())..vm.top();
        vm.may_pack(slots.len()).then(|| vm.pack_slots(slots).ok())?
    })
}

pub(crate) extern "C" fn construct_table(vm: &mut Machine, proto: Proto, template: usize) -> Option<Table> {
    vm.heap.construct_table(proto, template).ok()
}

pub(crate) extern "C" fn raw_get(vm: &Machine, table: Table, key: RawValue) -> RawValue {
    vm.heap.raw_get(table, key.get()).into()
}

/// `table[key]` through `__index` tables, unless it takes more than that.
pub(crate) extern "C" fn index_without_call(vm: &Machine, table: Table, key: RawValue) -> MaybeValue {
    vm.index_without_call(table, key.get()).into()
}

/// [`index_without_call`] for a key that the program spells out.
pub(crate) extern "C" fn load_field(vm: &mut Machine, table: Table, key: Str) -> MaybeValue {
    #[cold]
    #[inline(never)]
    fn look_up(vm: &mut Machine, table: Table, key: Str) -> MaybeValue {
        vm.heap.cache_own_field(table, key);
        vm.index_without_call(table, key.into()).into()
    }
    match vm.heap.load_known(table, key) {
        Some(value) => Some(value).into(),
        None => look_up(vm, table, key),
    }
}

pub(crate) extern "C" fn raw_get_string(vm: &Machine, table: Table, key: Str) -> RawValue {
    vm.heap.raw_get_str(table, key).into()
}

pub(crate) extern "C" fn raw_get_int(table: Table, key: i64) -> RawValue {
    table.get_int(key).into()
}

pub(crate) extern "C" fn set_in_array(vm: &mut Machine, table: Table, key: i64, value: RawValue) -> Flag {
    vm.heap.try_set_in_array(table, key, value.get()).into()
}

pub(crate) extern "C" fn grow_overflow(vm: &mut Machine, table: Table) {
    vm.heap.grow_overflow(table);
}

pub(crate) extern "C" fn set_metatable(vm: &mut Machine, table: Table, metatable: Table) -> Flag {
    vm.heap.try_set_metatable(table, metatable).into()
}

pub(crate) extern "C" fn raw_length(table: Table) -> i64 {
    table.raw_len()
}

pub(crate) extern "C" fn has_metamethod(vm: &Machine, value: RawValue, event: Event) -> Flag {
    (!vm.heap.metamethod(value.get(), event).is_nil()).into()
}

pub(crate) extern "C" fn raw_equals(lhs: RawValue, rhs: RawValue) -> Flag {
    lhs.get().raw_equals(rhs.get()).into()
}

pub(crate) extern "C" fn compare_strings(lhs: Str, rhs: Str) -> i64 {
    lhs.as_bytes().cmp(rhs.as_bytes()) as i64
}

/// The operands joined, if all are strings or numbers.
pub(crate) extern "C" fn concat_text(vm: &mut Machine, operands: Operands) -> Option<Str> {
    vm.concat_text(operands.get(vm))?.ok()
}

/// What `tostring` gives, unless that takes a call.
pub(crate) extern "C" fn display(vm: &mut Machine, value: RawValue) -> Option<Str> {
    let value = value.get();
    vm.heap.metamethod(value, Event::ToString).is_nil().then(|| vm.display_plainly(value).ok())?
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
pub(crate) extern "C" fn position_after(vm: &Machine, table: Table, key: RawValue) -> u64 {
    vm.heap.position_after(table, key.get()).unwrap_or(0)
}

/// Replaces a loop's three operands by prepared ones. Returns whether there is an iteration.
pub(crate) extern "C" fn prepare_loop(vm: &mut Machine, caller: Caller<3>) -> Packed {
    let operands = caller.operands(vm);
    caller.operate(vm, |vm| {
        let prepared = vm.prepare_loop(operands)?;
        vm.set_operands(prepared.as_ref().map_or(&[], |prepared| prepared));
        Ok(Outcome::Done(prepared.is_some().into()))
    })
}

/// The message that `error` throws from the instruction at `pc`, unless it is a long one.
pub(crate) extern "C" fn locate_message(
    vm: &mut Machine,
    proto: Proto,
    pc: usize,
    message: Str,
) -> Option<Str> {
    /// `error` has a rule of its own for messages that are far longer.
    const LONG: usize = 1 << 10;
    (message.len() < LONG).then(|| vm.message_at(proto, pc, message.as_bytes()))?
}

/// Returns the address of the first slot to fill in. `caller` is the calling code's first parameter.
pub(crate) extern "C" fn park(
    vm: &mut Machine,
    suspension: &Suspension,
    arguments: usize,
    caller: usize,
) -> u64 {
    vm.park(suspension, arguments, caller == TAIL_CALLED).expose_provenance() as u64
}

pub(crate) extern "C" fn recognize(vm: &mut Machine, thread: Thread, known: Suspensions) -> u64 {
    vm.recognize(thread, known.get())
}

pub(crate) extern "C" fn suspend_elsewhere(vm: &mut Machine, thread: Thread, suspension: &Suspension) -> u64 {
    vm.suspend_elsewhere(thread, suspension).expose_provenance() as u64
}

pub(crate) extern "C" fn finish_in_place(vm: &mut Machine, thread: Thread) {
    vm.finish_in_place(thread);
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
