//! Lua values to Rust values.

use std::cell::RefCell;
use std::cmp::Ordering;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, DeserializeSeed, IntoDeserializer, Unexpected, Visitor};

use super::markers::is_list;
use super::{DeserializeOptions, deeper};
use crate::convert::{FromLua, Reading, Survey, describe_key, map_bytes, narrow_float, on_own_stack};
use crate::error::{Error, ErrorKind, Result};
use crate::handles::{Pairs, Table};
use crate::lua::Lua;
use crate::value::Value;

/// Gives `consume` a deserializer for `value`.
pub(super) fn read<T>(
    lua: &Lua,
    value: Value,
    options: DeserializeOptions,
    consume: impl FnOnce(Deserializer<'_>) -> Result<T>,
) -> Result<T> {
    // This refuses a value of another VM, whose markers and limits are not this one's.
    let (_lease, value) = (lua.lease()?, Value::from_lua(value, lua)?);
    Reading::run(lua, |reading| {
        let walk = Walk { lua, reading, options, failed_at: RefCell::default() };
        let value = if walk.skips(&value, None) { Value::Nil } else { value };
        let root = Deserializer { value, parent: None, place: None, depth: 0, walk: &walk };
        // From the start, because serde may recurse through a buffer of its own at any level.
        on_own_stack(lua, || consume(root)).map_err(|error| match walk.failed_at.take() {
            Some(path) if error.kind() == ErrorKind::Conversion => {
                Error::misfit(format_args!("{path}: {error}"))
            }
            _ => error,
        })
    })
}

struct Walk<'a> {
    lua: &'a Lua,
    reading: Reading<'a>,
    options: DeserializeOptions,
    /// The path to the innermost value that has failed, if the failure is still being passed on.
    failed_at: RefCell<Option<String>>,
}

impl Walk<'_> {
    /// Whether the options make nil of `value`, which is in the table of `parent`.
    fn skips(&self, value: &Value, parent: Option<&Deserializer<'_>>) -> bool {
        let mut ancestors = std::iter::successors(parent, |table| table.parent);
        (!self.options.denies_unsupported_types && is_unsupported(value))
            || (!self.options.denies_recursive_tables && ancestors.any(|table| table.value == *value))
    }
}

/// Whether serde has nothing like it.
pub(super) fn is_unsupported(value: &Value) -> bool {
    matches!(value, Value::Function(_) | Value::Thread(_) | Value::UserData(_) | Value::LightUserData(_))
        && !value.is_null()
}

/// Booleans, then numbers, then strings. Other keys come last, and count as equal.
fn compare_keys(a: &Value, b: &Value) -> Ordering {
    // An integer's own value decides only among those that round to the same float.
    let rank = |key: &Value| match *key {
        Value::Boolean(value) => (0, 0.0, i128::from(value)),
        Value::Integer(value) => (1, value as f64, value.into()),
        Value::Number(value) => (1, value, value as i128),
        Value::String(_) => (2, 0.0, 0),
        _ => (3, 0.0, 0),
    };
    match (a, b) {
        (Value::String(a), Value::String(b)) => a.as_bytes().cmp(&b.as_bytes()),
        _ => rank(a).partial_cmp(&rank(b)).expect("no key is NaN"),
    }
}

/// Where a value is: its key, and the place of the table that has that key.
struct Place<'a>(Value, Option<&'a Place<'a>>);

impl Place<'_> {
    fn path(&self) -> String {
        let steps = std::iter::successors(Some(self), |place| place.1).map(|Place(key, outer)| {
            let dot = if outer.is_some() && key.as_string().is_some() { "." } else { "" };
            format!("{dot}{}", describe_key(key))
        });
        steps.collect::<Vec<_>>().into_iter().rev().collect()
    }
}

pub(super) struct Deserializer<'a> {
    value: Value,
    parent: Option<&'a Deserializer<'a>>,
    place: Option<Place<'a>>,
    /// How many tables are around the value.
    depth: u32,
    walk: &'a Walk<'a>,
}

impl Deserializer<'_> {
    /// Notes this as the place of a failure, unless a place inside it already is.
    fn located<T>(&self, outcome: Result<T>) -> Result<T> {
        let mut failed_at = self.walk.failed_at.borrow_mut();
        match (&outcome, &self.place) {
            (Ok(_), _) => *failed_at = None,
            (Err(_), Some(place)) if failed_at.is_none() => *failed_at = Some(place.path()),
            (Err(_), _) => {}
        }
        outcome
    }

    fn child(&self, key: Value, value: Value) -> Deserializer<'_> {
        let place = Some(Place(key, self.place.as_ref()));
        let value = if self.walk.skips(&value, Some(self)) { Value::Nil } else { value };
        Deserializer { value, parent: Some(self), place, depth: self.depth + 1, walk: self.walk }
    }

    /// Has `read` go through the value if that is a table, and else lets `visitor` take or refuse it.
    fn table<V: Visitor<'static>>(
        &self,
        visitor: V,
        read: impl FnOnce(&Table, &Survey, V) -> Result<V::Value>,
    ) -> Result<V::Value> {
        self.located(match &self.value {
            Value::Table(table) => Reading::table(self.walk.lua, |_| {
                deeper(self.depth)?;
                read(table, &Survey::of(table)?, visitor)
            }),
            _ => self.scalar(visitor),
        })
    }

    fn scalar<V: Visitor<'static>>(&self, visitor: V) -> Result<V::Value> {
        match &self.value {
            absent if absent.is_nil() || absent.is_null() => visitor.visit_unit(),
            Value::Boolean(value) => visitor.visit_bool(*value),
            Value::Integer(value) => visitor.visit_i64(*value),
            Value::Number(value) => visitor.visit_f64(*value),
            Value::String(string) => {
                let bytes = string.try_bytes()?;
                self.walk.reading.count(bytes.len())?;
                match str::from_utf8(&bytes) {
                    Ok(text) => visitor.visit_str(text),
                    Err(_) => visitor.visit_bytes(&bytes),
                }
            }
            other => Err(de::Error::invalid_type(Unexpected::Other(other.type_name()), &visitor)),
        }
    }

    /// Reads the keys from 1 to the greatest, but at least `shortest` of them. A hole is nil.
    fn list<V: Visitor<'static>>(
        &self,
        table: &Table,
        survey: &Survey,
        shortest: usize,
        visitor: V,
    ) -> Result<V::Value> {
        if survey.last_index == 0 && survey.entries > 0 {
            return Err(de::Error::invalid_type(Unexpected::Map, &visitor));
        }
        let length = survey.list_length()?.max(shortest);
        let mut elements = Elements { owner: self, table, length, taken: 0 };
        let list = visitor.visit_seq(&mut elements)?;
        if elements.taken < length {
            return Err(Error::conversion(&format!("{} values", elements.taken), &length.to_string()));
        }
        Ok(list)
    }

    fn entries<'a>(&'a self, table: &'a Table, survey: &Survey, layout: Layout) -> Result<Entries<'a>> {
        let (walk, options) = (self.walk, self.walk.options);
        let (mut pairs, mut count) = (Source::Table(table.pairs()), survey.entries);
        // A serializer may rely on the count, so entries are left out before it is given.
        if options.sorts_keys || !options.denies_unsupported_types || !options.denies_recursive_tables {
            let mut chosen = Vec::new();
            for entry in table.pairs() {
                let (key, value) = entry?;
                walk.reading.count(size_of::<(Value, Value)>())?;
                if !walk.skips(&key, Some(self)) && !walk.skips(&value, Some(self)) {
                    chosen.push((key, value));
                }
            }
            if options.sorts_keys {
                chosen.sort_by(|(a, _), (b, _)| compare_keys(a, b));
            }
            (count, pairs) = (chosen.len(), Source::Chosen(chosen.into_iter()));
        }
        Ok(Entries { owner: self, pairs, entry: None, count, taken: 0, layout })
    }

    fn list_or_map<V: Visitor<'static>>(&self, layout: Layout, visitor: V) -> Result<V::Value> {
        self.table(visitor, |table, survey, visitor| {
            let is_empty_list = survey.entries == 0 && self.walk.options.empty_table_is_list;
            if is_list(table, survey)? || (is_empty_list && matches!(layout, Layout::Map)) {
                self.list(table, survey, 0, visitor)
            } else {
                visitor.visit_map(self.entries(table, survey, layout)?)
            }
        })
    }
}

struct Elements<'a> {
    owner: &'a Deserializer<'a>,
    table: &'a Table,
    length: usize,
    taken: usize,
}

impl de::SeqAccess<'static> for Elements<'_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'static>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        if self.taken == self.length {
            return Ok(None);
        }
        // The visitor may have made room for all of them already.
        let slots = if self.taken == 0 { self.length } else { 0 };
        self.owner.walk.reading.count(slots.saturating_mul(size_of::<T::Value>()))?;
        self.taken += 1;
        let (key, value) = (Value::Integer(self.taken as i64), self.table.element(self.taken)?);
        seed.deserialize(self.owner.child(key, value)).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.length - self.taken)
    }
}

/// How a table's entries are stored in Rust, which decides how much memory they are taken to need.
#[derive(Clone, Copy)]
enum Layout {
    Struct,
    Map,
}

/// Where a map's entries come from.
enum Source<'a> {
    Table(Pairs<'a, Value, Value>),
    Chosen(std::vec::IntoIter<(Value, Value)>),
}

struct Entries<'a> {
    owner: &'a Deserializer<'a>,
    pairs: Source<'a>,
    /// The entry whose key has been read, and whose value comes next.
    entry: Option<(Value, Value)>,
    count: usize,
    taken: usize,
    layout: Layout,
}

impl Entries<'_> {
    /// Reads a key or a value.
    fn read<T: DeserializeSeed<'static>>(&self, seed: T, key: Value, value: Value) -> Result<T::Value> {
        self.owner.walk.reading.count(match self.layout {
            Layout::Struct => size_of::<T::Value>(),
            Layout::Map if self.taken == 0 => map_bytes(self.count, size_of::<T::Value>()),
            Layout::Map => 0,
        })?;
        seed.deserialize(self.owner.child(key, value))
    }
}

impl de::MapAccess<'static> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<T: DeserializeSeed<'static>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        self.entry = match &mut self.pairs {
            Source::Table(pairs) => pairs.next().transpose()?,
            Source::Chosen(entries) => entries.next(),
        };
        self.entry.as_ref().map(|(key, _)| self.read(seed, key.clone(), key.clone())).transpose()
    }

    fn next_value_seed<T: DeserializeSeed<'static>>(&mut self, seed: T) -> Result<T::Value> {
        let (key, value) = self.entry.take().expect("a visitor asks for a key before its value");
        let outcome = self.read(seed, key, value);
        self.taken += 1;
        outcome
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.count.saturating_sub(self.taken))
    }
}

/// In Lua `1e3` is a float, and serves as an integer all the same.
macro_rules! integers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
            match self.value.as_number().and_then(moontide_bytecode::number::float_to_int) {
                Some(int) => self.located(visitor.visit_i64(int)),
                None => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl de::Deserializer<'static> for Deserializer<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
        self.list_or_map(Layout::Map, visitor)
    }

    fn deserialize_f32<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
        match self.value.as_number() {
            Some(float) => self.located(narrow_float(float).and_then(|float| visitor.visit_f32(float))),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_bytes<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
        let Value::String(string) = &self.value else { return self.deserialize_any(visitor) };
        let bytes = string.try_bytes()?;
        self.walk.reading.count(bytes.len())?;
        self.located(visitor.visit_bytes(&bytes))
    }

    fn deserialize_byte_buf<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_option<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
        if self.value.is_nil() || self.value.is_null() {
            return visitor.visit_none();
        }
        // A type can recurse through options and newtypes alone, without ever entering a table.
        Reading::run(self.walk.lua, |_| visitor.visit_some(self))
    }

    fn deserialize_newtype_struct<V: Visitor<'static>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        Reading::run(self.walk.lua, |_| visitor.visit_newtype_struct(self))
    }

    fn deserialize_seq<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_tuple(0, visitor)
    }

    fn deserialize_tuple<V: Visitor<'static>>(self, length: usize, visitor: V) -> Result<V::Value> {
        self.table(visitor, |table, survey, visitor| self.list(table, survey, length, visitor))
    }

    fn deserialize_tuple_struct<V: Visitor<'static>>(
        self,
        _: &'static str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_map<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
        self.table(visitor, |table, survey, visitor| {
            visitor.visit_map(self.entries(table, survey, Layout::Map)?)
        })
    }

    fn deserialize_struct<V: Visitor<'static>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.list_or_map(Layout::Struct, visitor)
    }

    fn deserialize_enum<V: Visitor<'static>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        if let Value::String(name) = &self.value {
            return self.located(name.to_str().and_then(|name| {
                self.walk.reading.count(name.len())?;
                visitor.visit_enum((*name).into_deserializer())
            }));
        }
        self.table(visitor, |table, survey, visitor| match survey.entries {
            1 => {
                visitor.visit_enum(MapAccessDeserializer::new(self.entries(table, survey, Layout::Struct)?))
            }
            _ => Err(Error::misfit("a variant with contents is a table of exactly one key")),
        })
    }

    fn deserialize_ignored_any<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    integers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'static>>
        bool f64 char str string unit unit_struct identifier
    }
}
