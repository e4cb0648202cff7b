//! Conversions between Rust's collections and tables.
//!
//! Lists are sequences. A set is a table whose values are `true`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, Hash};

use super::{FromLua, IntoLua};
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
    [T: IntoLua] Vec<T> => |list, lua| lua.create_sequence_from(list);
    [T: IntoLua] VecDeque<T> => |list, lua| lua.create_sequence_from(list);
    [T: IntoLua] Box<[T]> => |list, lua| lua.create_sequence_from(list);
    [T: IntoLua, const N: usize] [T; N] => |list, lua| lua.create_sequence_from(list);
    [T: IntoLua + Clone] &[T] => |list, lua| lua.create_sequence_from(list.iter().cloned());
    [K: IntoLua, V: IntoLua, S] HashMap<K, V, S> => |map, lua| lua.create_table_from(map);
    [K: IntoLua, V: IntoLua] BTreeMap<K, V> => |map, lua| lua.create_table_from(map);
    [K: IntoLua, S] HashSet<K, S> => |set, lua| lua.create_table_from(set.into_iter().map(|key| (key, true)));
    [K: IntoLua] BTreeSet<K> => |set, lua| lua.create_table_from(set.into_iter().map(|key| (key, true)));
}

macro_rules! from_table {
    ($([$($generics:tt)*] $type:ty => $items:path;)*) => {$(
        impl<$($generics)*> FromLua for $type {
            fn from_lua(value: Value, lua: &Lua) -> Result<Self> {
                $items(&Table::from_lua(value, lua)?).collect()
            }
        }
    )*};
}

from_table! {
    [T: FromLua] Vec<T> => Table::sequence_values::<T>;
    [T: FromLua] VecDeque<T> => Table::sequence_values::<T>;
    [T: FromLua] Box<[T]> => Table::sequence_values::<T>;
    [K: FromLua + Eq + Hash, V: FromLua, S: BuildHasher + Default] HashMap<K, V, S> => Table::pairs::<K, V>;
    [K: FromLua + Ord, V: FromLua] BTreeMap<K, V> => Table::pairs::<K, V>;
    [K: FromLua + Eq + Hash, S: BuildHasher + Default] HashSet<K, S> => members::<K>;
    [K: FromLua + Ord] BTreeSet<K> => members::<K>;
}

fn members<K: FromLua>(set: &Table) -> impl Iterator<Item = Result<K>> {
    set.pairs::<K, bool>().filter_map(|entry| entry.map(|(key, is_in)| is_in.then_some(key)).transpose())
}

impl<T: FromLua, const N: usize> FromLua for [T; N] {
    fn from_lua(value: Value, lua: &Lua) -> Result<Self> {
        let list = Vec::from_lua(value, lua)?;
        list.try_into()
            .map_err(|list: Vec<T>| Error::conversion(&format!("{N} values"), &list.len().to_string()))
    }
}
