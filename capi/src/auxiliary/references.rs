//! References: integer keys that stand for values in a table. The free ones form a list.

use std::ffi::c_int;

use crate::indices::{Index, pop};
use crate::state::State;

/// The key of the first free reference, after the registry's two fixed entries. Zero ends the list.
const FREE_LIST: i64 = 3;
const NIL_REFERENCE: c_int = -1;

#[unsafe(no_mangle)]
extern "C" fn luaL_ref(state: &State, index: Index) -> c_int {
    state.with(move |vm| {
        let (table, value) = (index.table(vm)?, pop(vm));
        if value.is_nil() {
            return Ok(NIL_REFERENCE);
        }
        let free = vm.get_int(table, FREE_LIST).as_int().filter(|&free| free != 0);
        vm.set_int(table, FREE_LIST, free.map_or(0.into(), |free| vm.get_int(table, free)))?;
        let reference = free.unwrap_or_else(|| table.raw_len() + 1);
        vm.set_int(table, reference, value).map(|()| reference as c_int)
    })
}

#[unsafe(no_mangle)]
extern "C" fn luaL_unref(state: &State, index: Index, reference: c_int) {
    if reference >= 0 {
        state.with(move |vm| {
            let table = index.table(vm)?;
            vm.set_int(table, reference.into(), vm.get_int(table, FREE_LIST))?;
            vm.set_int(table, FREE_LIST, i64::from(reference))
        });
    }
}
