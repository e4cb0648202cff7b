//! The table of the helpers that lifted code calls, each with its signature and its effects.
//!
//! To add one, write the function in [`runtime`] and give it a row here. A row whose signature is not
//! the function's does not compile. Nothing checks the effects: the optimizer believes them.

use moontide_bytecode::CompareOp;
use moontide_bytecode::number::ArithOp;
use moontide_heap::profile::FieldSite;
use moontide_heap::{Event, Proto, Str, Table, Thread};
use moontide_vm::tier::{Machine, Packed, Suspension};

use super::layout::{ARRAYS, COROUTINES, FIELDS, MACHINE, TABLES, TRANSFER};
use super::signature::{Helper, Leaf, Pure, RunsLua};
use crate::runtime::{self, Caller, Flag, MaybeValue, Operands, RawValue, Suspensions, ValueList};

// The rows are statics, so that a helper has one address by which to recognize its calls. With a constant,
// each module that mentions it could get its own copy of the function.
macro_rules! helpers {
    ($(
        $name:ident = $function:ident($($parameter:ty),*) $(-> $result:ty)?,
        $class:ident $(.$effect:ident($($groups:expr)?))*;
    )*) => {$(
        #[allow(unused_parens)]
        pub(crate) static $name: Helper<($($parameter,)*), ($($result)?), $class> = {
            const FUNCTION: extern "C" fn($($parameter),*) $(-> $result)? = runtime::$function;
            Helper::new(|| FUNCTION as usize)$(.$effect($($groups)?))*
        };
    )*};
}

helpers! {
    // The general forms of instructions.
    GET_FIELD = get_field(&mut Machine, Caller<1>, &FieldSite) -> Packed, RunsLua;
    SET_FIELD = set_field(&mut Machine, Caller<2>, &FieldSite) -> Packed, RunsLua;
    GET_INDEX = get_index(&mut Machine, Caller<2>) -> Packed, RunsLua;
    SET_INDEX = set_index(&mut Machine, Caller<3>) -> Packed, RunsLua;
    ARITH = arith(&mut Machine, Caller<2>, ArithOp) -> Packed, RunsLua;
    COMPARE = compare(&mut Machine, Caller<2>, CompareOp) -> Packed, RunsLua;
    LENGTH = length(&mut Machine, Caller<1>) -> Packed, RunsLua;
    CONCAT = concat(&mut Machine, Caller<0>, Operands) -> Packed, RunsLua;
    SET_CELL = set_cell(&mut Machine, Caller<2>) -> Packed, RunsLua;
    CLOSE = close(&mut Machine, Caller<1>) -> Packed, RunsLua;
    CALL = call(&mut Machine, Caller<0>, ValueList) -> Packed, RunsLua;
    PREPARE_LOOP = prepare_loop(&mut Machine, Caller<3>) -> Packed, RunsLua;

    // Lists of values. These use the VM's stack, which has the registers of a frame that is being taken over.
    RETURN_VALUES = return_values(&mut Machine, ValueList) -> Packed,
        Leaf.reads(ARRAYS.union(TRANSFER)).writes(TRANSFER.union(MACHINE));
    SET_LIST = set_list(&mut Machine, ValueList, usize) -> Flag,
        Leaf.reads(TABLES.union(TRANSFER)).writes(ARRAYS.union(MACHINE));
    PACK_LIST = pack_list(&mut Machine, ValueList) -> Option<Table>,
        Leaf.reads(ARRAYS.union(TRANSFER)).writes(MACHINE);
    PACK_ARGUMENTS = pack_arguments(&mut Machine, u64, u64, u64, u64, usize) -> Option<Table>,
        Leaf.reads(TRANSFER);
    PACK_RESULTS = pack_results(&mut Machine, u64, u64) -> Option<Table>, Leaf.reads(TRANSFER);

    // Tables.
    CONSTRUCT_TABLE = construct_table(&mut Machine, Proto, usize) -> Option<Table>, Leaf;
    RAW_GET = raw_get(&Machine, Table, RawValue) -> RawValue, Leaf.reads(TABLES);
    RAW_GET_STRING = raw_get_string(&Machine, Table, Str) -> RawValue, Leaf.reads(TABLES);
    RAW_GET_INT = raw_get_int(Table, i64) -> RawValue, Leaf.reads(TABLES);
    INDEX_WITHOUT_CALL = index_without_call(&Machine, Table, RawValue) -> MaybeValue, Leaf.reads(TABLES);
    LOAD_FIELD = load_field(&mut Machine, Table, Str) -> MaybeValue, Leaf.reads(TABLES);
    RAW_LENGTH = raw_length(Table) -> i64, Leaf.reads(TABLES);
    HAS_METAMETHOD = has_metamethod(&Machine, RawValue, Event) -> Flag, Leaf.reads(TABLES);
    DISPLAY = display(&mut Machine, RawValue) -> Option<Str>, Leaf.reads(TABLES);
    NEXT_ENTRY = next_entry(&mut Machine, Table, u64) -> u64, Leaf.reads(TABLES).writes(TRANSFER);
    POSITION_AFTER = position_after(&Machine, Table, RawValue) -> u64, Leaf.reads(TABLES);
    SET_IN_ARRAY = set_in_array(&mut Machine, Table, i64, RawValue) -> Flag,
        Leaf.reads(TABLES).writes(ARRAYS);
    SET_METATABLE = set_metatable(&mut Machine, Table, Table) -> Flag, Leaf.reads(FIELDS).writes(FIELDS);
    GROW_OVERFLOW = grow_overflow(&mut Machine, Table), Leaf.reads(FIELDS).writes(FIELDS).cold();

    // Strings, which are immutable, so that reading them is no effect.
    RAW_EQUALS = raw_equals(RawValue, RawValue) -> Flag, Leaf;
    COMPARE_STRINGS = compare_strings(Str, Str) -> i64, Leaf;
    CONCAT_TEXT = concat_text(&mut Machine, Operands) -> Option<Str>, Leaf.reads(TRANSFER);
    SUBSTRING = substring(&mut Machine, Str, usize, usize) -> Option<Str>, Leaf;
    LOCATE_MESSAGE = locate_message(&mut Machine, Proto, usize, Str) -> Option<Str>, Leaf;

    // Coroutines.
    PARK = park(&mut Machine, &Suspension, usize, usize) -> u64, Leaf.writes(COROUTINES.union(MACHINE));
    RECOGNIZE = recognize(&mut Machine, Thread, Suspensions) -> u64, Leaf.writes(COROUTINES).cold();
    SUSPEND_ELSEWHERE = suspend_elsewhere(&mut Machine, Thread, &Suspension) -> u64,
        Leaf.reads(COROUTINES).writes(COROUTINES);
    FINISH_IN_PLACE = finish_in_place(&mut Machine, Thread), Leaf.writes(COROUTINES);

    ADVANCE_COLLECTOR = advance_collector(&mut Machine, usize), Leaf.cold();

    FLOAT_MOD = float_mod(f64, f64) -> f64, Pure;
    FLOAT_POW = float_pow(f64, f64) -> f64, Pure;
    SIN = sin(f64) -> f64, Pure;
    COS = cos(f64) -> f64, Pure;
    TAN = tan(f64) -> f64, Pure;
    EXP = exp(f64) -> f64, Pure;
    LOG = log(f64) -> f64, Pure;
}
