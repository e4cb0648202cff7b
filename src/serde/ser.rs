//! Rust values to Lua values.

use serde::ser::{self, Serialize};

use super::markers::{Marker, looks_like_list};
use super::{SerializeOptions, deeper};
use crate::convert::{IntoLua, Survey, Writing};
use crate::error::{Error, Result};
use crate::handles::Table;
use crate::lua::Lua;
use crate::value::Value;

pub(super) fn to_value(
    lua: &Lua,
    value: &(impl Serialize + ?Sized),
    options: SerializeOptions,
) -> Result<Value> {
    Serializer { lua, options, depth: 0 }.convert(value)
}

#[derive(Clone, Copy)]
struct Serializer<'a> {
    lua: &'a Lua,
    options: SerializeOptions,
    /// How many tables are around the value.
    depth: u32,
}

/// A table that is being filled.
struct Compound<'a> {
    inner: Serializer<'a>,
    table: Table,
    /// The last key, or for a list its length.
    key: Value,
    /// How many entries a map or a struct should have by now.
    entries: usize,
    variant: Option<&'static str>,
}

impl<'a> Serializer<'a> {
    /// Every step of the recursion passes through here.
    fn convert(self, value: &(impl Serialize + ?Sized)) -> Result<Value> {
        Writing::run(self.lua, |writing| {
            let converted = value.serialize(self)?;
            writing.count().map(|()| converted)
        })
    }

    fn compound(self, variant: Option<&'static str>) -> Result<Compound<'a>> {
        let depth = if variant.is_some() { deeper(self.depth)? } else { self.depth };
        let inner = Serializer { depth: deeper(depth)?, ..self };
        Ok(Compound { inner, table: self.lua.create_table()?, key: Value::Integer(0), entries: 0, variant })
    }
}

impl Compound<'_> {
    fn element(&mut self, value: &(impl Serialize + ?Sized)) -> Result<()> {
        self.key = Value::Integer(self.key.as_integer().unwrap_or(0) + 1);
        self.table.raw_set(&self.key, self.inner.convert(value)?)
    }

    fn field(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> Result<()> {
        let value = self.entry_value(value)?;
        self.table.set(name, value)
    }

    fn entry_value(&mut self, value: &(impl Serialize + ?Sized)) -> Result<Value> {
        let value = self.inner.convert(value)?;
        self.entries += usize::from(!value.is_nil());
        Ok(value)
    }

    fn finish_list(self) -> Result<Value> {
        self.finish(Some(Marker::Array))
    }

    fn finish_map(self) -> Result<Value> {
        let survey = Survey::of(&self.table)?;
        if survey.entries < self.entries {
            return Err(Error::misfit("two keys of the map are equal in Lua"));
        }
        self.finish(looks_like_list(&survey).then_some(Marker::Map))
    }

    fn finish(self, marker: Option<Marker>) -> Result<Value> {
        let Serializer { lua, options, .. } = self.inner;
        if let Some(marker) = marker.filter(|_| options.marks_tables) {
            self.table.set_metatable(Some(marker.metatable(lua)?))?;
        }
        match self.variant {
            Some(name) => lua.create_table_from([(name, self.table)]).map(Value::Table),
            None => Ok(Value::Table(self.table)),
        }
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(self, value: $type) -> Result<Value> {
            value.into_lua(self.lua)
        }
    )*};
}

impl<'a> ser::Serializer for Serializer<'a> {
    type Ok = Value;
    type Error = Error;
    type SerializeSeq = Compound<'a>;
    type SerializeTuple = Compound<'a>;
    type SerializeTupleStruct = Compound<'a>;
    type SerializeTupleVariant = Compound<'a>;
    type SerializeMap = Compound<'a>;
    type SerializeStruct = Compound<'a>;
    type SerializeStructVariant = Compound<'a>;

    scalars! {
        serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64, serialize_i128: i128,
        serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64, serialize_u128: u128,
        serialize_f32: f32, serialize_f64: f64, serialize_bool: bool, serialize_char: char, serialize_str: &str
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<Value> {
        self.lua.create_string(bytes).map(Value::String)
    }

    fn serialize_none(self) -> Result<Value> {
        Ok(if self.options.none_is_null { Value::NULL } else { Value::Nil })
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Value> {
        let contents = self.convert(value)?;
        if contents.is_null() && self.options.none_is_null {
            return Err(Error::misfit("`Some` of a null value would be read back as `None`"));
        }
        Ok(contents)
    }

    fn serialize_unit(self) -> Result<Value> {
        Ok(if self.options.unit_is_null { Value::NULL } else { Value::Nil })
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<Value> {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result<Value> {
        variant.into_lua(self.lua)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result<Value> {
        self.convert(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<Value> {
        let mut wrapper = self.compound(None)?;
        wrapper.field(variant, value)?;
        wrapper.finish(None)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Compound<'a>> {
        self.compound(None)
    }

    fn serialize_tuple(self, _: usize) -> Result<Compound<'a>> {
        self.compound(None)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Compound<'a>> {
        self.compound(None)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        name: &'static str,
        _: usize,
    ) -> Result<Compound<'a>> {
        self.compound(Some(name))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Compound<'a>> {
        self.compound(None)
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Compound<'a>> {
        self.compound(None)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        name: &'static str,
        _: usize,
    ) -> Result<Compound<'a>> {
        self.compound(Some(name))
    }
}

macro_rules! compounds {
    ($($trait:ident: $method:ident($($name:ident)?) => $add:ident, $finish:ident;)*) => {$(
        impl ser::$trait for Compound<'_> {
            type Ok = Value;
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Result<()> {
                self.$add($($name,)? value)
            }

            fn end(self) -> Result<Value> {
                self.$finish()
            }
        }
    )*};
}

compounds! {
    SerializeSeq: serialize_element() => element, finish_list;
    SerializeTuple: serialize_element() => element, finish_list;
    SerializeTupleStruct: serialize_field() => element, finish_list;
    SerializeTupleVariant: serialize_field() => element, finish_list;
    SerializeStruct: serialize_field(name) => field, finish_map;
    SerializeStructVariant: serialize_field(name) => field, finish_map;
}

impl ser::SerializeMap for Compound<'_> {
    type Ok = Value;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        self.key = self.inner.convert(key)?;
        if self.key.as_number().is_some_and(f64::is_nan) {
            return Err(Error::misfit("a key of the map is NaN"));
        }
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        let value = self.entry_value(value)?;
        self.table.raw_set(&self.key, value)
    }

    fn end(self) -> Result<Value> {
        self.finish_map()
    }
}
