//! Handles to tables, and iterators over them.

use std::marker::PhantomData;

use moontide_vm::{self as vm, Vm};

use super::Root;
use crate::convert::{FromLua, FromLuaMulti, IfAny, IntoLua, IntoLuaMulti};
use crate::error::Result;
use crate::value::Value;

/// Where the VM's traversals start.
pub(crate) const FIRST_POSITION: u64 = 1;

/// A table. Methods use metamethods as Lua code does, unless their names start with `raw_`.
///
/// ```
/// # let lua = moontide::Lua::new();
/// let table = lua.create_table()?;
/// table.set("size", 3)?;
/// assert_eq!(lua.load("return (...).size").call::<i64>(table)?, 3);
/// # Ok::<(), moontide::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Table(pub(crate) Root);

impl Table {
    #[inline(always)]
    pub(crate) fn raw<'a>(&self, vm: &'a Vm) -> vm::Table<'a> {
        self.0.raw(vm).as_table().expect("a table's handle")
    }

    /// `table[key]`.
    #[inline]
    pub fn get<V: FromLua>(&self, key: impl IntoLua) -> Result<V> {
        self.0.get(key)
    }

    /// `table[key] = value`.
    #[inline]
    pub fn set(&self, key: impl IntoLua, value: impl IntoLua) -> Result<()> {
        self.0.lua.operate((key, value), |vm, slot| {
            let (table, key, value) = (self.raw(vm), vm.slot(slot), vm.slot(slot + 1));
            // As a field, so that records built by the host share shapes like those of scripts.
            match key.as_str().filter(|name| name.is_short() && !table.has_metatable()) {
                Some(name) => vm.set_field(table, name, value)?,
                None => vm.set_index(table, key, value)?.run(vm)?,
            }
            Ok(slot)
        })
    }

    /// `table[key] ~= nil`.
    pub fn contains_key(&self, key: impl IntoLua) -> Result<bool> {
        self.get::<Value>(key).map(|value| !value.is_nil())
    }

    /// `#table`.
    pub fn len(&self) -> Result<i64> {
        self.0.lua.operate((), |vm, _| vm.length(self.raw(vm))?.push(vm))
    }

    /// Whether the table has no entry under any key, whatever its metatable says.
    pub fn is_empty(&self) -> Result<bool> {
        self.0.lua.with_vm(|vm| vm.entry_at(self.raw(vm), FIRST_POSITION).is_none())
    }

    /// `table[#table + 1] = value`.
    pub fn push(&self, value: impl IntoLua) -> Result<()> {
        self.set(self.len()?.wrapping_add(1), value)
    }

    /// Removes and returns `table[#table]`, or nil if the length is zero.
    pub fn pop<V: FromLua>(&self) -> Result<V> {
        match self.len()? {
            0 => V::from_lua(Value::Nil, &self.0.lua),
            last => self.get(last).and_then(|value| self.set(last, Value::Nil).map(|()| value)),
        }
    }

    /// `table == other`.
    pub fn equals(&self, other: &Table) -> Result<bool> {
        Value::Table(self.clone()).equals(&Value::Table(other.clone()))
    }

    /// `table:name(args)`.
    pub fn call_method<R: FromLuaMulti>(&self, name: &str, args: impl IntoLuaMulti) -> Result<R> {
        self.0.call_method(name, args)
    }

    /// `rawget(table, key)`.
    #[inline]
    pub fn raw_get<V: FromLua>(&self, key: impl IntoLua) -> Result<V> {
        self.0.lua.operate(key, |vm, slot| Ok(vm.push(vm.raw_get(self.raw(vm), vm.slot(slot)))))
    }

    /// [`Table::raw_get`] for a place in a list.
    #[inline]
    pub(crate) fn element<V: FromLua>(&self, index: usize) -> Result<V> {
        self.0.lua.read(|vm| vm.get_int(self.raw(vm), index as i64))
    }

    /// `rawset(table, key, value)`.
    #[inline]
    pub fn raw_set(&self, key: impl IntoLua, value: impl IntoLua) -> Result<()> {
        self.0.lua.operate((key, value), |vm, slot| {
            vm.raw_set(self.raw(vm), vm.slot(slot), vm.slot(slot + 1)).map(|()| slot)
        })
    }

    /// [`Table::push`] without metamethods.
    #[inline]
    pub fn raw_push(&self, value: impl IntoLua) -> Result<()> {
        self.0.lua.operate(value, |vm, slot| {
            let table = self.raw(vm);
            vm.set_int(table, table.raw_len().wrapping_add(1), vm.slot(slot)).map(|()| slot)
        })
    }

    /// [`Table::pop`] without metamethods.
    pub fn raw_pop<V: FromLua>(&self) -> Result<V> {
        self.0.lua.operate((), |vm, slot| {
            let table = self.raw(vm);
            if let last @ 1.. = table.raw_len() {
                vm.push(vm.get_int(table, last));
                vm.set_int(table, last, vm::Value::NIL)?;
            }
            Ok(slot)
        })
    }

    /// `table.insert(table, index, value)` without metamethods.
    pub fn raw_insert(&self, index: i64, value: impl IntoLua) -> Result<()> {
        self.0.lua.operate(value, |vm, slot| {
            let table = self.raw(vm);
            let last = table.raw_len();
            check_position(vm, index, last.wrapping_add(1))?;
            move_items(vm, table, (index..=last).rev(), 1)?;
            vm.set_int(table, index, vm.slot(slot)).map(|()| slot)
        })
    }

    /// Removes the entry under `key`, without metamethods. The items after an integer key move down, as
    /// with `table.remove`.
    pub fn raw_remove(&self, key: impl IntoLua) -> Result<()> {
        self.0.lua.operate(key, |vm, slot| {
            let (table, mut key) = (self.raw(vm), vm.slot(slot));
            if let Some(index) = key.as_int() {
                let last = table.raw_len();
                check_position(vm, index, last)?;
                move_items(vm, table, (index..=last).skip(1), -1)?;
                key = last.into();
            }
            vm.raw_set(table, key, vm::Value::NIL).map(|()| slot)
        })
    }

    /// Removes all entries, without metamethods.
    pub fn clear(&self) -> Result<()> {
        self.0.lua.operate((), |vm, slot| {
            let (table, mut position) = (self.raw(vm), FIRST_POSITION);
            while let Some((key, _, next)) = vm.entry_at(table, position) {
                vm.raw_set(table, key, vm::Value::NIL)?;
                position = next;
            }
            Ok(slot)
        })
    }

    /// `rawlen(table)`, or zero if the VM has been dropped.
    pub fn raw_len(&self) -> usize {
        self.0.peek(|table| table.as_table().map_or(0, vm::Table::raw_len) as usize).unwrap_or(0)
    }

    /// The metatable, whatever its `__metatable` field says.
    pub fn metatable(&self) -> Result<Option<Table>> {
        self.0.lua.make(|vm| Ok(vm.metatable(self.raw(vm)).into()))
    }

    /// Whether it has a metatable, which it has not if the VM has been dropped.
    pub fn has_metatable(&self) -> bool {
        self.0.peek(|table| table.as_table().is_some_and(vm::Table::has_metatable)).unwrap_or(false)
    }

    /// Replaces the metatable, whatever its `__metatable` field says.
    pub fn set_metatable(&self, metatable: Option<Table>) -> Result<()> {
        self.0.lua.operate(metatable, |vm, slot| {
            vm.set_metatable(self.raw(vm), vm.slot(slot).as_table());
            Ok(slot)
        })
    }

    /// All entries, in the order of `next`. If keys are added meanwhile, some entries may be
    /// missed or repeated.
    pub fn pairs<K: FromLua, V: FromLua>(&self) -> Pairs<'_, K, V> {
        Pairs { table: self, position: Some(FIRST_POSITION), types: PhantomData }
    }

    /// Shows `visit` each of the [`Table::pairs`], up to the first error.
    pub fn for_each<K: FromLua, V: FromLua>(&self, mut visit: impl FnMut(K, V) -> Result<()>) -> Result<()> {
        self.pairs().try_for_each(|entry| entry.and_then(|(key, value)| visit(key, value)))
    }

    /// The values at 1, 2 and so on up to the first nil, without metamethods.
    pub fn sequence_values<V: FromLua>(&self) -> Sequence<'_, V> {
        Sequence { table: self, key: Some(1), types: PhantomData }
    }
}

fn check_position(vm: &Vm, index: i64, last: i64) -> vm::Result<()> {
    if (1..=last).contains(&index) { Ok(()) } else { Err(vm.runtime_error("position out of bounds")) }
}

/// Copies the item at each of `indices` to `step` further on.
fn move_items(
    vm: &Vm,
    table: vm::Table<'_>,
    mut indices: impl Iterator<Item = i64>,
    step: i64,
) -> vm::Result<()> {
    // A script can give a table with a few entries an enormous length.
    indices.try_for_each(|index| {
        vm.check_interrupt().and_then(|()| vm.set_int(table, index + step, vm.get_int(table, index)))
    })
}

/// The iterator of [`Table::pairs`].
///
/// ```
/// # let lua = moontide::Lua::new();
/// let prices: moontide::Table = lua.load("{tea = 2, cake = 3}").eval()?;
/// let entries = prices.pairs::<String, i64>().collect::<Result<Vec<_>, _>>()?;
/// assert!(entries.contains(&("tea".into(), 2)));
/// # Ok::<(), moontide::Error>(())
/// ```
pub struct Pairs<'a, K, V> {
    table: &'a Table,
    position: Option<u64>,
    types: PhantomData<fn() -> (K, V)>,
}

impl<K: FromLua, V: FromLua> Iterator for Pairs<'_, K, V> {
    type Item = Result<(K, V)>;

    fn next(&mut self) -> Option<Self::Item> {
        let position = self.position.take()?;
        let entry = self.table.0.lua.operate((), |vm: &mut Vm, slot| {
            if let Some((key, value, next)) = vm.entry_at(self.table.raw(vm), position) {
                vm.push_all(&[key, value]);
                self.position = Some(next);
            }
            Ok(slot)
        });
        entry.map(|IfAny(entry)| entry).transpose()
    }
}

/// The iterator of [`Table::sequence_values`].
///
/// ```
/// # let lua = moontide::Lua::new();
/// let list: moontide::Table = lua.load("{1, 2, nil, 4}").eval()?;
/// assert_eq!(list.sequence_values::<i64>().sum::<moontide::Result<i64>>()?, 3);
/// # Ok::<(), moontide::Error>(())
/// ```
pub struct Sequence<'a, V> {
    table: &'a Table,
    key: Option<i64>,
    types: PhantomData<fn() -> V>,
}

impl<V: FromLua> Iterator for Sequence<'_, V> {
    type Item = Result<V>;

    #[inline]
    fn next(&mut self) -> Option<Result<V>> {
        let (key, table) = (self.key.take()?, self.table);
        match table.0.lua.with_vm(|vm| vm.get_int(table.raw(vm), key).is_nil()) {
            Ok(true) => None,
            Ok(false) => {
                self.key = Some(key + 1);
                Some(table.element(key as usize))
            }
            Err(error) => Some(Err(error)),
        }
    }
}
