//! Lua values to Rust values.

use std::cell::{Cell, RefCell};

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, IntoDeserializer, Unexpected, Visitor};

use super::{deeper, refusal};
use crate::error::{Error, Result};
use crate::handles::Table;
use crate::value::Value;

/// A table that several others share is read once for each, so a few dozen can stand for more
/// values than any memory holds. One conversion reads a value per byte of the VM, and this many more.
const SPARE_VALUES: usize = 1 << 20;

pub(super) fn from_value<T: DeserializeOwned>(value: Value) -> Result<T> {
    let size = value.as_table().map_or(Ok(0), |table| table.0.lua.with_vm(|vm| vm.heap.bytes()))?;
    let walk = Walk { budget: (size + SPARE_VALUES).into(), failed_at: RefCell::default() };
    T::deserialize(Deserializer { value, place: None, depth: 0, walk: &walk }).map_err(|error| {
        match walk.failed_at.take() {
            Some(path) if !path.is_empty() => {
                refusal(format_args!("{}: {error}", path.trim_start_matches('.')))
            }
            _ => error,
        }
    })
}

struct Walk {
    budget: Cell<usize>,
    /// The path to the innermost value that has failed, if the failure is still being passed on.
    failed_at: RefCell<Option<String>>,
}

/// Where a value is: its key, and the place of the table that has that key.
struct Place<'a>(Value, Option<&'a Place<'a>>);

impl Place<'_> {
    fn path(&self) -> String {
        let outer = self.1.map(Place::path).unwrap_or_default();
        match &self.0 {
            Value::String(name) => format!("{outer}.{}", name.to_string_lossy()),
            Value::Integer(index) => format!("{outer}[{index}]"),
            key => format!("{outer}[{}]", key.type_name()),
        }
    }
}

struct Deserializer<'a> {
    value: Value,
    place: Option<Place<'a>>,
    depth: u32,
    walk: &'a Walk,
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

    fn entries(&self, table: &Table) -> Result<Vec<(Value, Value)>> {
        deeper(self.depth)?;
        let entries: Vec<_> = table.pairs().collect::<Result<_>>()?;
        self.spend(entries.len())?;
        Ok(entries)
    }

    fn spend(&self, count: usize) -> Result<()> {
        let left = self.walk.budget.get().checked_sub(count);
        self.walk.budget.set(left.ok_or_else(|| refusal("shared tables stand for too many values"))?);
        Ok(())
    }

    fn child(&self, key: Value, value: Value) -> Deserializer<'_> {
        let place = Some(Place(key, self.place.as_ref()));
        Deserializer { value, place, depth: self.depth + 1, walk: self.walk }
    }

    fn map(&self, entries: Vec<(Value, Value)>) -> impl de::MapAccess<'static, Error = Error> {
        let pair =
            |(key, value): (Value, Value)| (self.child(key.clone(), key.clone()), self.child(key, value));
        MapDeserializer::new(entries.into_iter().map(pair))
    }

    /// Reads the keys from 1 to `length`, where a hole is nil.
    fn list<V: Visitor<'static>>(&self, table: &Table, length: usize, visitor: V) -> Result<V::Value> {
        deeper(self.depth)?;
        self.spend(length)?;
        let values = (1..=length).map(|key| table.raw_get(key)).collect::<Result<Vec<Value>>>()?;
        let children = (1..).zip(values).map(|(key, value)| self.child(Value::Integer(key), value));
        de::Deserializer::deserialize_any(SeqDeserializer::new(children), visitor)
    }

    fn any<V: Visitor<'static>>(&self, visitor: V) -> Result<V::Value> {
        match &self.value {
            Value::Nil => visitor.visit_unit(),
            Value::Boolean(value) => visitor.visit_bool(*value),
            Value::Integer(value) => visitor.visit_i64(*value),
            Value::Number(value) => visitor.visit_f64(*value),
            Value::String(string) => {
                let bytes = string.try_bytes()?;
                self.spend(bytes.len() / size_of::<Value>())?;
                match str::from_utf8(&bytes) {
                    Ok(text) => visitor.visit_str(text),
                    Err(_) => visitor.visit_bytes(&bytes),
                }
            }
            Value::Table(table) => match self.entries(table)? {
                entries if is_sequence(&entries) => self.list(table, entries.len(), visitor),
                entries => visitor.visit_map(self.map(entries)),
            },
            other => Err(de::Error::invalid_type(Unexpected::Other(other.type_name()), &visitor)),
        }
    }
}

/// Whether there are keys, and they are exactly those from 1 to their number.
fn is_sequence(entries: &[(Value, Value)]) -> bool {
    let keys = 1..=entries.len() as i64;
    !keys.is_empty() && entries.iter().all(|(key, _)| key.as_integer().is_some_and(|key| keys.contains(&key)))
}

impl IntoDeserializer<'static, Error> for Deserializer<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// In Lua `1e3` is a float, and serves as an integer all the same.
macro_rules! integers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
            match self.value.as_number().and_then(moontide_vm::number::float_to_int) {
                Some(int) => self.located(visitor.visit_i64(int)),
                None => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl de::Deserializer<'static> for Deserializer<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
        self.located(self.any(visitor))
    }

    fn deserialize_option<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
        if self.value.is_nil() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'static>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
        let length = self.value.as_table().map_or(0, Table::raw_len);
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_tuple<V: Visitor<'static>>(self, length: usize, visitor: V) -> Result<V::Value> {
        match &self.value {
            Value::Table(table) if table.raw_len() > 0 || length > 0 || table.is_empty()? => {
                self.located(self.list(table, length.max(table.raw_len()), visitor))
            }
            _ => self.deserialize_any(visitor),
        }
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
        let Value::Table(table) = &self.value else { return self.deserialize_any(visitor) };
        self.located(self.entries(table).and_then(|entries| visitor.visit_map(self.map(entries))))
    }

    fn deserialize_enum<V: Visitor<'static>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.located(match &self.value {
            Value::String(name) => {
                name.to_str().and_then(|name| visitor.visit_enum((*name).into_deserializer()))
            }
            Value::Table(table) => self.entries(table).and_then(|entries| match entries.len() {
                1 => visitor.visit_enum(MapAccessDeserializer::new(self.map(entries))),
                _ => Err(refusal("a variant with contents is a table of exactly one key")),
            }),
            _ => self.any(visitor),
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
        bool f32 f64 char str string bytes byte_buf unit unit_struct struct identifier
    }
}
