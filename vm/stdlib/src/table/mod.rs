//! The `table` library (manual §6.6).

mod introsort;
mod list;
mod sort;

use moontide_vm::{Buffer, Call, Intrinsic, Result, Return, Table, Value, Vm};

use list::{Access, List};

use super::new_library;

pub(super) fn open(vm: &Vm) -> Result<Table<'_>> {
    new_library(
        vm,
        &[
            ("concat", concat, None),
            ("insert", insert, Some(Intrinsic::Insert)),
            ("move", move_elements, None),
            ("pack", pack, Some(Intrinsic::Pack)),
            ("remove", remove, Some(Intrinsic::Remove)),
            ("sort", sort::sort, None),
            ("unpack", unpack, Some(Intrinsic::Unpack)),
        ],
    )
}

fn insert(call: &mut Call<'_>) -> Result<Return> {
    let list = List::argument(call, 1, Access::ALL)?;
    let end = list.len(call)?.wrapping_add(1);
    let position = match call.arg_count() {
        2 => end,
        3 => call.int(2)?,
        _ => return Err(call.error("wrong number of arguments to 'insert'")),
    };
    if call.arg_count() == 3 && (position as u64).wrapping_sub(1) >= end as u64 {
        return Err(call.bad_arg(2, "position out of bounds"));
    }
    if position < end {
        // The last element goes first, which extends the array so that the rest can move as a block.
        list.copy_one(call, end - 1, list, end)?;
        list.copy(call, position, list, position + 1, (end - 1).abs_diff(position), true)?;
    }
    let value = call.arg_slot(call.arg_count());
    list.set(call, position, value)?;
    call.ret_none()
}

fn remove(call: &mut Call<'_>) -> Result<Return> {
    let list = List::argument(call, 1, Access::ALL)?;
    let length = list.len(call)?;
    let position = call.optional(2, length, Call::int)?;
    if position != length && (position as u64).wrapping_sub(1) > length as u64 {
        return Err(call.bad_arg(2, "position out of bounds"));
    }
    let removed = list.push(call, position)?;
    if position < length {
        list.copy(call, position + 1, list, position, length.abs_diff(position), false)?;
    }
    let nil = call.push(Value::NIL);
    list.set(call, position.max(length), nil)?;
    call.truncate(nil);
    call.ret_from(removed)
}

fn move_elements(call: &mut Call<'_>) -> Result<Return> {
    let (first, last, to) = (call.int(2)?, call.int(3)?, call.int(4)?);
    let target_index = if call.arg(5).is_nil() { 1 } else { 5 };
    let source = List::argument(call, 1, Access::READ)?;
    let target = List::argument(call, target_index, Access::WRITE)?;
    if first <= last {
        let Some(count) = last.checked_sub(first).and_then(|span| span.checked_add(1)) else {
            return Err(call.bad_arg(3, "too many elements to move"));
        };
        if to.checked_add(count - 1).is_none() {
            return Err(call.bad_arg(4, "destination wrap around"));
        }
        let backwards =
            first < to && to <= last && call.equals(source.value, target.value).value(call)?.is_truthy();
        source.copy(call, first, target, to, count as u64, backwards)?;
    }
    call.ret(target.value)
}

fn concat(call: &mut Call<'_>) -> Result<Return> {
    let list = List::argument(call, 1, Access::MEASURE)?;
    let length = list.len(call)?;
    let (separator, first, last) = (
        call.optional(2, &[][..], Call::bytes)?,
        call.optional(3, 1, Call::int)?,
        call.optional(4, length, Call::int)?,
    );
    let mut buffer = Buffer::take(call);
    for index in first..=last {
        call.check_interrupt()?;
        let value = match list.own(call, index) {
            Some(value) => value,
            None => {
                let slot = list.push(call, index)?;
                call.take_slot(slot)
            }
        };
        if !buffer.add_value(call, value)? {
            let found = value.type_name();
            return Err(call.error(format!("invalid value ({found}) at index {index} in table for 'concat'")));
        }
        if !separator.is_empty() && index != last {
            buffer.add(call, separator)?;
        }
    }
    let string = buffer.finish(call)?;
    call.ret(string)
}

fn pack(call: &mut Call<'_>) -> Result<Return> {
    let (first, count) = (call.arg_slot(1), call.arg_count());
    let table = call.new_counted_array_of(first..first + count)?;
    call.ret(table)
}

fn unpack(call: &mut Call<'_>) -> Result<Return> {
    let (list, first) = (List::new(call.arg(1)), call.optional(2, 1, Call::int)?);
    let last = if call.arg(3).is_nil() { list.len(call)? } else { call.int(3)? };
    let count = if first > last { 0 } else { (last.abs_diff(first) as usize).saturating_add(1) };
    if count > i32::MAX as usize || !call.has_stack_room(count) {
        return Err(call.error("too many results to unpack"));
    }
    let results = call.top();
    for offset in 0..count {
        list.push(call, first + offset as i64)?;
    }
    call.ret_from(results)
}
