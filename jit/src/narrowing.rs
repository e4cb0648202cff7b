//! Narrowing the kinds of arrays again, after a phase in which they were mixed.
//!
//! Stores only ever add to an array's kinds. So one that is filled with `0` or `false`, and later
//! with floats, would never get the code for arrays of one type. While a function warms up, the arrays
//! that it has at hand are therefore looked through, and its profile forgets the kinds that are gone.

use moontide_bytecode::Instr;
use moontide_heap::object::SharedCell;
use moontide_heap::{Proto, TagSet, Value};

use crate::history::History;

/// How many elements may be looked through for each iteration or call that has been interpreted.
const ELEMENTS_PER_RUN: usize = 16;
/// An array that goes back and forth must not keep the profile empty for ever.
const MAX_NARROWINGS: u8 = 4;

/// Narrows the arrays among `values` and the upvalues of `proto`, which has run so many more times. Returns
/// whether its profile has forgotten anything, and so needs some time before it can be compiled from.
pub(crate) fn narrow_arrays(proto: Proto, values: impl Iterator<Item = Value>, runs: u32) -> bool {
    let history = History::of(proto);
    if history.narrowings.get() == MAX_NARROWINGS {
        return false;
    }
    let upvalues = proto.shared_cells.iter().filter_map(|shared| match shared.get() {
        SharedCell::Same(cell) => Some(cell.get()),
        SharedCell::NoClosures | SharedCell::Varies => None,
    });
    let contents = values.map(|value| value.as_cell().map_or(value, |cell| cell.get()));
    let is_mixed = |kinds: TagSet| kinds.iter().count() > 1 && kinds != TagSet::BOOLEAN;
    let (mut credit, mut has_narrowed) =
        (history.scan_credit.get() + ELEMENTS_PER_RUN * runs as usize, false);
    for table in contents.chain(upvalues).filter_map(Value::as_table).filter(|table| is_mixed(table.kinds()))
    {
        // The credit is saved up for a long array, or else short ones would always come first.
        let Some(left) = credit.checked_sub(table.array_end()) else { break };
        credit = left;
        has_narrowed |= table.narrow_kinds() && !is_mixed(table.kinds());
    }
    history.scan_credit.set(credit);
    if has_narrowed {
        history.narrowings.set(history.narrowings.get() + 1);
        let is_indexing = |instr| {
            matches!(
                instr,
                Instr::GetIndex { .. }
                    | Instr::SetIndex { .. }
                    | Instr::GetItem { .. }
                    | Instr::SetItem { .. }
            )
        };
        proto
            .code
            .iter()
            .filter(|op| is_indexing(op.instr))
            .for_each(|op| op.feedback.indexing().forget_arrays());
    }
    has_narrowed
}
