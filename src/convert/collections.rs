//! Conversions between Rust's collections and tables. One that would lose an entry is an error.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, Hash};

use super::{FromLua, IntoLua, Reading, Survey, map_bytes};
use crate::error::{Error, Result};
use crate::handles::Table;
use crate::lua::Lua;
use crate::value::Value;

macro_rules! into_table {
    ($([$($generics:tt)*] $type:ty => |$value:ident, $lua:ident| $table:expr;)*) => {$(
        impl<$($generics)*> IntoLua for $type {
            fn into_lua(self, $lua: &Lua) -> Result<Value> {
                let $value = self;
                $table.map(Value::Table)
            }
        }
    )*};
}

into_table! {
    [T: IntoLua] Vec<T> => |list, lua| write_list(lua, list.into_iter());
    [T: IntoLua] VecDeque<T> => |list, lua| write_list(lua, list.into_iter());
    [T: IntoLua] Box<[T]> => |list, lua| write_list(lua, list.into_iter());
    [T: IntoLua, const N: usize] [T; N] => |list, lua| write_list(lua, list.into_iter());
    [T: IntoLua + Clone] &[T] => |list, lua| write_list(lua, list.iter().cloned());
    [K: IntoLua, V: IntoLua, S] HashMap<K, V, S> => |map, lua| write_map(lua, map.into_iter());
    [K: IntoLua, V: IntoLua] BTreeMap<K, V> => |map, lua| write_map(lua, map.into_iter());
    [K: IntoLua, S] HashSet<K, S> => |set, lua| write_map(lua, set.into_iter().map(|key| (key, true)));
    [K: IntoLua] BTreeSet<K> => |set, lua| write_map(lua, set.into_iter().map(|key| (key, true)));
}

fn write_list(lua: &Lua, values: impl ExactSizeIterator<Item: IntoLua>) -> Result<Table> {
    let length = values.len();
    let table = lua.create_sequence_from(values)?;
    if length > 0 && table.element::<Value>(length)?.is_nil() {
        return Err(Error::misfit("a table cannot hold the nil at the end of this list"));
    }
    Ok(table)
}

fn write_map(
    lua: &Lua,
    entries: impl ExactSizeIterator<Item = (impl IntoLua, impl IntoLua)>,
) -> Result<Table> {
    let count = entries.len();
    let table = lua.create_table_from(entries)?;
    if Survey::of(&table)?.entries < count {
        return Err(Error::misfit("a table cannot hold a nil value, or two keys that are equal in Lua"));
    }
    Ok(table)
}

macro_rules! from_table {
    ($([$($generics:tt)*] $type:ty => |$source:ident| $read:expr;)*) => {$(
        impl<$($generics)*> FromLua for $type {
            fn from_lua(value: Value, lua: &Lua) -> Result<Self> {
                let table = Table::from_lua(value, lua)?;
                Reading::table(lua, |reading| {
                    let $source = Source { survey: Survey::of(&table)?, table, reading };
                    $read
                })
            }
        }
    )*};
}

from_table! {
    [T: FromLua] Vec<T> => |source| source.list();
    [T: FromLua] VecDeque<T> => |source| source.list().map(VecDeque::from);
    [T: FromLua] Box<[T]> => |source| source.list().map(Vec::into_boxed_slice);
    [T: FromLua, const N: usize] [T; N] => |source| source.array();
    [K: FromLua + Eq + Hash, V: FromLua, S: BuildHasher + Default] HashMap<K, V, S> => |source| {
        source.map(|map: &mut Self, key, value| map.insert(key, value).is_none())
    };
    [K: FromLua + Ord, V: FromLua] BTreeMap<K, V> => |source| {
        source.map(|map: &mut Self, key, value| map.insert(key, value).is_none())
    };
    [K: FromLua + Eq + Hash, S: BuildHasher + Default] HashSet<K, S> => |source| source.set(Self::insert);
    [K: FromLua + Ord] BTreeSet<K> => |source| source.set(Self::insert);
}

/// A table that is being read as a collection.
struct Source<'a> {
    table: Table,
    survey: Survey,
    reading: Reading<'a>,
}

impl Source<'_> {
    /// The values from 1 to the greatest key. A hole is nil, which most types refuse.
    fn list<T: FromLua>(&self) -> Result<Vec<T>> {
        let length = self.survey.list_length()?;
        self.reading.count(length.saturating_mul(size_of::<T>()))?;
        let mut list = Vec::new();
        list.try_reserve_exact(length).map_err(|_| Error::out_of_memory())?;
        for index in 1..=length {
            self.reading.count(0)?;
            list.push(self.table.element(index)?);
        }
        Ok(list)
    }

    fn array<T: FromLua, const N: usize>(&self) -> Result<[T; N]> {
        let mismatch = |list: Vec<T>| Error::conversion(&format!("{N} values"), &list.len().to_string());
        self.list()?.try_into().map_err(mismatch)
    }

    /// `insert` says whether it has lost nothing, which it would if the key was there already.
    fn map<C: Default, K: FromLua, V: FromLua>(
        &self,
        mut insert: impl FnMut(&mut C, K, V) -> bool,
    ) -> Result<C> {
        self.reading.count(map_bytes(self.survey.entries, size_of::<(K, V)>()))?;
        let mut map = C::default();
        for entry in self.table.pairs() {
            let (key, value) = entry?;
            self.reading.count(0)?;
            if !insert(&mut map, key, value) {
                return Err(Error::misfit("two keys of the table are equal in Rust"));
            }
        }
        Ok(map)
    }

    /// Lua writes a set in two ways: as `{root = true}`, or as the list `{'root'}`.
    fn set<C: Default + FromIterator<K>, K: FromLua>(&self, insert: impl Fn(&mut C, K) -> bool) -> Result<C> {
        if self.survey.has_only_booleans {
            self.map(|set, key, is_member: bool| !is_member || insert(set, key))
        } else if self.survey.other_key.is_none() {
            self.reading.count(map_bytes(self.survey.entries, size_of::<K>()))?;
            self.list().map(C::from_iter)
        } else {
            Err(Error::conversion("list or table of booleans", "another table"))
        }
    }
}
