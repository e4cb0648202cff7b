//! The text form: a graph in scheduled order, which parses back. `docs/ir.md` describes it.

mod operation;
mod parse;
mod print;

pub use parse::{ParseError, parse};
pub use print::{Line, Naming, listing};

use crate::{CallKind, LoopPolicy, Type, Width};

const PLAIN_HEADER: &str = "graph";
const MARKED_HEADER: &str = "graph with exit markers";

const TYPES: &[(Type, &str)] = &[
    (Type::I64, "i64"),
    (Type::F64, "f64"),
    (Type::Bool, "bool"),
    (Type::V128, "v128"),
    (Type::Memory, "mem"),
];
const WIDTHS: &[(Width, &str)] =
    &[(Width::U8, "u8"), (Width::U16, "u16"), (Width::U32, "u32"), (Width::I64, "i64"), (Width::F64, "f64")];
const CALL_KINDS: &[(CallKind, &str)] =
    &[(CallKind::Native, "native"), (CallKind::Runtime, "runtime"), (CallKind::Cold, "cold")];
const POLICIES: &[(LoopPolicy, &str)] =
    &[(LoopPolicy::Predicate, "predicate"), (LoopPolicy::Version, "version"), (LoopPolicy::Plain, "plain")];

fn name_in<T: PartialEq>(table: &[(T, &'static str)], value: T) -> &'static str {
    table.iter().find(|row| row.0 == value).map_or("?", |row| row.1)
}

fn value_in<T: Copy>(table: &[(T, &str)], name: &str) -> Result<T, String> {
    table.iter().find(|row| row.1 == name).map(|row| row.0).ok_or_else(|| {
        let known: Vec<&str> = table.iter().map(|row| row.1).collect();
        format!("expected one of {}, found `{name}`", known.join(", "))
    })
}
