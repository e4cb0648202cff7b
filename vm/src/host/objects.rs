//! Making objects, and using tables without their metamethods.

use std::any::Any;
use std::ops::Range;

use moontide_bytecode::number::Number;
use moontide_heap::{Event, Tag};

use super::{Str, Table, Userdata, Value, Vm};
use crate::error::Result;

/// Where the registry has the table of global variables.
const GLOBALS_KEY: i64 = 2;

impl Vm {
    /// The table at the registry's index 2, which a host may replace.
    #[inline(always)]
    pub fn globals(&self) -> Table<'_> {
        self.get_int(self.registry(), GLOBALS_KEY)
            .as_table()
            .unwrap_or(Table::assume_alive(self.raw().globals))
    }

    pub fn set_globals(&self, globals: Value<'_>) -> Result<()> {
        self.set_int(self.registry(), GLOBALS_KEY, globals)
    }

    /// The table that `debug.getregistry` returns.
    #[inline]
    pub fn registry(&self) -> Table<'_> {
        Table::assume_alive(self.raw().registry)
    }

    /// A string with a copy of `bytes`.
    #[inline]
    pub fn new_string(&self, bytes: impl AsRef<[u8]>) -> Result<Str<'_>> {
        let bytes = bytes.as_ref();
        Ok(Str::assume_alive(self.raw().heap.new_string(bytes)?))
    }

    /// The concatenation of `parts`, copied once.
    #[inline]
    pub fn join_strings(&self, parts: &[&[u8]]) -> Result<Str<'_>> {
        Ok(Str::assume_alive(self.raw().heap.join_strings(parts)?))
    }

    /// The string for a name.
    ///
    /// # Panics
    ///
    /// If that is longer than 40 bytes.
    #[inline]
    pub fn intern(&self, name: impl AsRef<[u8]>) -> Str<'_> {
        let name = name.as_ref();
        Str::assume_alive(self.raw().heap.intern(name))
    }

    /// A number as `tostring` writes it.
    #[inline]
    pub fn number_to_string(&self, number: Number) -> Str<'_> {
        Str::assume_alive(self.raw().number_to_string(number))
    }

    /// The key of a metamethod, such as `__index`.
    #[inline]
    pub fn event_name(&self, event: Event) -> Str<'_> {
        Str::assume_alive(self.raw().heap.names[event])
    }

    /// What `type` answers.
    #[inline]
    pub fn type_name(&self, tag: Tag) -> Str<'_> {
        Str::assume_alive(self.raw().heap.names.types()[tag as usize])
    }

    #[inline]
    pub fn new_table(&self) -> Table<'_> {
        Table::assume_alive(self.raw().heap.new_table())
    }

    /// An empty table with room for the keys from 1 to `items`.
    #[inline]
    pub fn new_array(&self, items: usize) -> Result<Table<'_>> {
        Ok(Table::assume_alive(self.raw().heap.new_array(items)?))
    }

    /// An empty table that is expected to get so many `items` from 1 on, and so many other `fields`.
    #[inline]
    pub fn new_table_for(&self, items: usize, fields: usize) -> Result<Table<'_>> {
        /// With more fields than this a table is taken for a map, which does not share a shape with others.
        const MAX_RECORD_FIELDS: usize = 32;
        match (items, fields) {
            (1.., _) => self.new_array(items),
            (_, ..=MAX_RECORD_FIELDS) => Ok(self.new_table()),
            _ => self.new_dictionary(fields),
        }
    }

    /// An array of the values in these slots, which are below the top.
    #[inline]
    pub fn new_array_of(&self, slots: Range<usize>) -> Result<Table<'_>> {
        assert!(slots.end <= self.top());
        let array = self.new_array(slots.len())?;
        self.raw().set_list(array.raw, 1, slots).map(|()| array)
    }

    /// [`Vm::new_array_of`], with the number of values in its field `n`.
    pub fn new_counted_array_of(&self, slots: Range<usize>) -> Result<Table<'_>> {
        assert!(slots.end <= self.top());
        let array = Table::assume_alive(self.raw().heap.new_counted_array(slots.len())?);
        self.raw().set_list(array.raw, 1, slots).map(|()| array)
    }

    /// An empty table that hashes its keys, with room for so many.
    pub fn new_dictionary(&self, keys: usize) -> Result<Table<'_>> {
        let table = self.new_table();
        self.raw().heap.to_dictionary(table.raw, keys)?;
        Ok(table)
    }

    /// [`Vm::new_dictionary`] for a module, whose fields compiled code can take for constants.
    pub fn new_module(&self, keys: usize) -> Result<Table<'_>> {
        self.new_dictionary(keys).inspect(|table| _ = self.raw().heap.make_singleton(table.raw))
    }

    /// Wraps `data`, which is dropped when the userdata is collected or the VM is dropped.
    pub fn new_userdata<T: Any>(&self, data: T, metatable: Option<Table<'_>>) -> Userdata<'_> {
        Userdata::assume_alive(self.raw().heap.new_userdata(data, metatable.map(|table| table.raw)))
    }

    /// A userdata with an uninitialised block of `size` bytes, and so many user values.
    #[inline]
    pub fn new_block_userdata(&self, size: usize, user_values: u16) -> Result<Userdata<'_>> {
        Ok(Userdata::assume_alive(self.raw().heap.new_block_userdata(size, user_values)?))
    }

    /// The user value `n`, counting from 1, if the userdata has so many.
    #[inline]
    pub fn user_value(&self, userdata: Userdata<'_>, n: i64) -> Option<Value<'_>> {
        userdata
            .raw
            .user_values()
            .get((n as usize).wrapping_sub(1))
            .map(|value| Value::assume_alive(value.get()))
    }

    /// Sets the user value `n`, and says whether the userdata has so many.
    #[inline]
    pub fn set_user_value(&self, userdata: Userdata<'_>, n: i64, value: Value<'_>) -> bool {
        self.raw().heap.set_user_value(userdata.raw, (n as usize).wrapping_sub(1), value.raw)
    }

    /// `rawget(table, key)`.
    #[inline(always)]
    pub fn raw_get<'a>(&self, table: Table<'_>, key: impl Into<Value<'a>>) -> Value<'_> {
        let key = key.into();
        Value::assume_alive(self.raw().heap.raw_get(table.raw, key.raw))
    }

    /// [`Vm::raw_get`] for an integer key.
    #[inline(always)]
    pub fn get_int(&self, table: Table<'_>, key: i64) -> Value<'_> {
        Value::assume_alive(table.raw.get_int(key))
    }

    /// [`Vm::get_int`], if the key is within the table's array part.
    #[inline(always)]
    pub fn element(&self, table: Table<'_>, key: i64) -> Option<Value<'_>> {
        table.raw.element(key).map(Value::assume_alive)
    }

    /// [`Vm::raw_get`] for a name of at most 40 bytes.
    pub fn get_named(&self, table: Table<'_>, name: &str) -> Value<'_> {
        self.raw_get(table, self.intern(name))
    }

    /// `rawset(table, key, value)`.
    #[inline]
    pub fn raw_set<'a>(
        &self,
        table: Table<'_>,
        key: impl Into<Value<'a>>,
        value: impl Into<Value<'a>>,
    ) -> Result<()> {
        let (key, value) = (key.into(), value.into());
        self.raw().raw_set(table.raw, key.raw, value.raw)
    }

    /// [`Vm::raw_set`] for an integer key.
    #[inline(always)]
    pub fn set_int<'a>(&self, table: Table<'_>, key: i64, value: impl Into<Value<'a>>) -> Result<()> {
        let value = value.into();
        Ok(self.raw().heap.set_int(table.raw, key, value.raw)?)
    }

    /// [`Vm::raw_set`] for a key that similar tables will have too, so that they can share a shape.
    #[inline]
    pub fn set_field<'a>(&self, table: Table<'_>, key: Str<'_>, value: impl Into<Value<'a>>) -> Result<()> {
        let value = value.into();
        Ok(self.raw().heap.set_field(table.raw, key.raw, value.raw)?)
    }

    /// [`Vm::set_field`], if the table's shape has a place for the key already. Returns whether it has.
    #[inline(always)]
    pub fn overwrite_field(&self, table: Table<'_>, key: Str<'_>, value: Value<'_>) -> bool {
        self.raw().heap.try_set_slot(table.raw, key.raw, value.raw)
    }

    /// [`Vm::set_field`] for a name of at most 40 bytes.
    pub fn set_named<'a>(&self, table: Table<'_>, name: &str, value: impl Into<Value<'a>>) -> Result<()> {
        self.set_field(table, self.intern(name), value)
    }

    /// The first entry at or after `position`, and the position after it. A traversal starts at 1.
    #[inline(always)]
    pub fn entry_at(&self, table: Table<'_>, position: u64) -> Option<(Value<'_>, Value<'_>, u64)> {
        let (key, value, next) = self.raw().heap.entry_at(table.raw, position)?;
        Some((Value::assume_alive(key), Value::assume_alive(value), next))
    }

    /// The entry after `key`, as the `next` function gives it.
    #[inline(always)]
    pub fn next(&self, table: Table<'_>, key: Value<'_>) -> Result<Option<(Value<'_>, Value<'_>)>> {
        let position = self.raw().heap.position_after(table.raw, key.raw);
        let position = position.ok_or_else(|| self.runtime_error("invalid key to 'next'"))?;
        Ok(self.entry_at(table, position).map(|(key, value, _)| (key, value)))
    }

    /// The metatable of any value, ignoring `__metatable`.
    #[inline]
    pub fn metatable<'a>(&self, value: impl Into<Value<'a>>) -> Option<Table<'_>> {
        let value = value.into();
        self.raw().heap.metatable(value.raw).map(Table::assume_alive)
    }

    /// Sets the metatable of any value, ignoring `__metatable`.
    #[inline]
    pub fn set_metatable<'a>(&self, value: impl Into<Value<'a>>, metatable: Option<Table<'_>>) {
        let value = value.into();
        self.raw().heap.set_metatable(value.raw, metatable.map(|table| table.raw));
    }

    /// The value's handler for `event`, or nil.
    #[inline]
    pub fn metamethod<'a>(&self, value: impl Into<Value<'a>>, event: Event) -> Value<'_> {
        let value = value.into();
        Value::assume_alive(self.raw().heap.metamethod(value.raw, event))
    }

    /// Tells the profile of the calling instruction that `table` is about to get `metatable`.
    #[inline]
    pub fn profile_set_metatable(&self, table: Table<'_>, metatable: Option<Table<'_>>) {
        let singleton = metatable.map(|metatable| metatable.raw).filter(|metatable| metatable.is_singleton());

        self.raw().profile_tables(&[table.raw.into(), singleton.into()]);
    }
}
