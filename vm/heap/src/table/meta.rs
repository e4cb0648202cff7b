//! Metatables, and what a shape knows about them.

use std::rc::Rc;

use super::{Fields, ShapeId, Table, TableObject};
use crate::Heap;
use crate::memory::{Gc, Header};
use crate::names::Event;
use crate::object::Str;
use crate::value::{Tag, Unpacked, Value};
use crate::watch::{Assumptions, Watch};

/// How the metatable of every table with some shape behaves.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Meta {
    None,
    /// It is this singleton table.
    Table(Table),
    /// It is some table `{__index = this}`. Many programs make one per object, so what counts is
    /// the content. `this` is a singleton, and each such metatable is sealed.
    Delegate(Table),
    /// There is one, and it has to be asked.
    Opaque,
}

impl Meta {
    pub(super) fn table(self) -> Option<Table> {
        match self {
            Meta::Table(table) | Meta::Delegate(table) => Some(table),
            Meta::None | Meta::Opaque => None,
        }
    }
}

/// What `__index` gives for a key that a table lacks.
#[derive(Clone, Copy)]
pub enum Inherited {
    Nil,
    /// The field of this singleton table, for as long as that is not nil.
    From(Table),
    /// The result of calling this with the table that lacks the key: `holder`, or else the first.
    Handler {
        function: Value,
        holder: Option<Table>,
    },
    Unknown,
}

/// Longer chains of `__index` are not cached.
const MAX_CACHED_CHAIN: usize = 32;

impl Table {
    /// The metatable or, if it is elided, its `__index`; and whether it is.
    #[inline(always)]
    pub(crate) fn metatable_link(self) -> Option<(Table, bool)> {
        let link = self.metatable.get();
        if link == 0 {
            return None;
        }
        // SAFETY: apart from its flag, the field is a table that this one keeps alive.
        Some((unsafe { Gc::from_address(link & !TableObject::ELIDED) }, link & TableObject::ELIDED != 0))
    }
}

impl Heap {
    /// The metatable of any value, ignoring `__metatable`.
    pub fn metatable(&mut self, value: impl Into<Value>) -> Option<Table> {
        let value = value.into();
        match value.unpack() {
            Unpacked::Table(table) => match table.metatable_link()? {
                (metatable, false) => Some(metatable),
                (index, true) => {
                    let metatable = self.new_delegating_table(index);
                    self.set_table_metatable(table, Some(metatable));
                    Some(metatable)
                }
            },
            Unpacked::Userdata(userdata) => userdata.metatable.get(),
            _ => self.type_metatable(value.tag),
        }
    }

    fn type_index(tag: Tag) -> usize {
        (match tag {
            Tag::True => Tag::False,
            Tag::Float => Tag::Int,
            Tag::Host => Tag::Closure,
            tag => tag,
        }) as usize
    }

    /// The metatable shared by all values with this tag. A change breaks all compiled code.
    #[inline]
    pub fn type_metatable(&self, tag: Tag) -> Option<Table> {
        self.type_metatables[Heap::type_index(tag)]
    }

    /// A field of the value's metatable, or nil.
    #[inline]
    pub(crate) fn metafield(&self, value: Value, name: Str) -> Value {
        let metatable = match value.unpack() {
            Unpacked::Table(table) => match table.metatable_link() {
                Some((index, true)) => return (name == self.names[Event::Index]).then_some(index).into(),
                link => link.map(|(metatable, _)| metatable),
            },
            Unpacked::Userdata(userdata) => userdata.metatable.get(),
            _ => self.type_metatable(value.tag),
        };
        metatable.map_or(Value::NIL, |metatable| self.raw_get_str(metatable, name))
    }

    /// The value's handler for `event`, or nil.
    #[inline(always)]
    pub fn metamethod(&self, value: impl Into<Value>, event: Event) -> Value {
        let value = value.into();
        if self.is_unused(event) || value.as_table().is_some_and(|table| !table.has_metatable()) {
            return Value::NIL;
        }
        self.metafield(value, self.names[event])
    }

    /// Sets the metatable of any value, ignoring `__metatable`.
    pub fn set_metatable(&mut self, value: impl Into<Value>, metatable: Option<Table>) {
        let value = value.into();
        match value.unpack() {
            Unpacked::Table(table) => self.set_table_metatable(table, metatable),
            Unpacked::Userdata(userdata) => {
                userdata.metatable.set(metatable);
                self.memory.barrier(userdata, metatable.into());
            }
            _ => {
                if let Some(metatable) = metatable {
                    self.make_singleton(metatable);
                }
                self.type_metatables[Heap::type_index(value.tag)] = metatable;
                return self.fire(Watch::Everything);
            }
        }
        if !self.metamethod(value, Event::Gc).is_nil() {
            self.register_finalizer(value);
        }
    }

    /// Gives a table its first metatable, if that only changes shapes: no table changes its form, no
    /// watchpoint fires, and the collector need not know. Returns whether it did.
    #[inline]
    pub fn try_set_metatable(&mut self, table: Table, metatable: Table) -> bool {
        let is_classified = match self.delegation_target(metatable) {
            Some(index) => index.is_singleton() && !self.shapes[index.shape()].delegation_failed,
            None => {
                let lacks =
                    |event| self.is_unused(event) || self.raw_get_str(metatable, self.names[event]).is_nil();
                metatable.is_singleton() && lacks(Event::Gc) && lacks(Event::Mode)
            }
        };
        let is_plain = is_classified
            && table != metatable
            && !table.has_metatable()
            && !table.is_singleton()
            && !self.shapes[table.shape()].is_sealed();
        if is_plain {
            self.set_table_metatable(table, Some(metatable));
        }
        is_plain
    }

    fn set_table_metatable(&mut self, table: Table, metatable: Option<Table>) {
        if self.shapes[table.shape()].is_sealed() {
            self.to_dictionary(table, 0).expect("a dictionary of one entry is small");
        }
        let meta = metatable.map_or(Meta::None, |metatable| self.classify(metatable, table));
        table.metatable.set(metatable.map_or(0, Table::address));
        self.memory.barrier(table, metatable.into());
        if !table.is_singleton() {
            let shape = self.shapes.with_meta(table.shape(), meta);
            self.set_shape(table, shape);
        } else if self.shapes.replace_meta(table.shape(), meta) != meta {
            self.fire(Watch::Metatable(table));
        }
    }

    /// Prepares `metatable` for use by `user`, and says what shapes may know of it.
    #[inline]
    fn classify(&mut self, metatable: Table, user: Table) -> Meta {
        if let Some(index) = self.delegation_target(metatable)
            && index != metatable
            && metatable != user
            && self.can_delegate_to(index)
        {
            let sealed = self.shapes.sealed(metatable.shape());
            self.set_shape(metatable, sealed);
            return Meta::Delegate(index);
        }
        let is_reused = metatable.header.has(Header::METATABLE);
        metatable.header.set(Header::METATABLE);
        let is_singleton =
            if is_reused { self.make_singleton(metatable) } else { self.offer_singleton(metatable) };
        if is_singleton { Meta::Table(metatable) } else { Meta::Opaque }
    }

    /// What shapes may know of a metatable that compiled code sets on many tables.
    pub fn describe_shared_metatable(
        &mut self,
        metatable: Table,
        assumptions: &Rc<Assumptions>,
    ) -> Option<Meta> {
        match self.delegation_target(metatable) {
            Some(index) if self.shapes[metatable.shape()].is_sealed() && self.can_delegate_to(index) => {
                self.assume(assumptions, Watch::Delegate(index));
                Some(Meta::Delegate(index))
            }
            _ => self.make_singleton(metatable).then_some(Meta::Table(metatable)),
        }
    }

    /// `index`, if the table's only field is `__index = index`.
    #[inline]
    fn delegation_target(&self, table: Table) -> Option<Table> {
        let shape = &self.shapes[table.shape()];
        (shape.keys() == [self.names[Event::Index]] && shape.meta == Meta::None)
            .then(|| table.place(shape.slot(0)).get().as_table())?
    }

    /// Whether `Meta::Delegate(index)` may be used.
    #[inline]
    pub fn can_delegate_to(&mut self, index: Table) -> bool {
        self.offer_singleton(index) && !self.shapes[index.shape()].delegation_failed
    }

    /// Called before a table leaves slot form, which a sealed one does before any change.
    pub(super) fn unseal(&mut self, table: Table) {
        if self.shapes[table.shape()].is_sealed()
            && let Some(index) = self.delegation_target(table)
            && !std::mem::replace(&mut self.shapes.get_mut(index.shape()).delegation_failed, true)
        {
            self.shapes.distrust(index);
            self.fire(Watch::Delegate(index));
        }
    }

    /// Tries again to give a table whose metatable is opaque a shape that knows more.
    pub(crate) fn clarify_metatable(&mut self, table: Table) {
        if self.shapes[table.shape()].meta == Meta::Opaque
            && let Some(metatable) = self.metatable(table).filter(|metatable| metatable.is_singleton())
        {
            self.set_table_metatable(table, Some(metatable));
        }
    }

    /// The shape that a table takes with a metatable described by `meta`, unless it is a singleton or sealed.
    pub fn shape_with_meta(&mut self, id: ShapeId, meta: Meta) -> Option<ShapeId> {
        let is_shared =
            matches!(self.shapes[id].fields, Fields::Slots { sealed: false, .. } | Fields::Dictionary);
        is_shared.then(|| self.shapes.with_meta(id, meta))
    }

    /// What a shape says about the metatable, which `assumptions` then rely on.
    pub fn meta_of(&mut self, id: ShapeId, assumptions: Option<&Rc<Assumptions>>) -> Meta {
        let meta = self.shapes[id].meta;
        if let Fields::Singleton(table) = self.shapes[id].fields {
            self.rely(assumptions, Watch::Metatable(table));
        }
        if let Meta::Delegate(index) = meta {
            self.rely(assumptions, Watch::Delegate(index));
        }
        meta
    }

    /// The handler for `event`, which may be nil, if it can be relied on.
    pub fn constant_metamethod(
        &mut self,
        meta: Meta,
        event: Event,
        assumptions: Option<&Rc<Assumptions>>,
    ) -> Option<Value> {
        match meta {
            Meta::Delegate(index) if event == Event::Index => Some(index.into()),
            Meta::None | Meta::Delegate(_) => Some(Value::NIL),
            Meta::Table(metatable) => self.constant_field(metatable, self.names[event], assumptions),
            Meta::Opaque => None,
        }
    }

    /// Follows `__index` for `key`, and watches every step of the way.
    pub fn inherited(
        &mut self,
        mut meta: Meta,
        key: Str,
        assumptions: Option<&Rc<Assumptions>>,
    ) -> Inherited {
        let mut holder = None;
        for _ in 0..MAX_CACHED_CHAIN {
            let table = match self.constant_metamethod(meta, Event::Index, assumptions) {
                Some(handler) if handler.is_nil() => return Inherited::Nil,
                Some(function) if function.is_function() => return Inherited::Handler { function, holder },
                handler => handler.and_then(Value::as_table).filter(|&table| self.make_singleton(table)),
            };
            let Some(table) = table else { break };
            if !self.raw_get_str(table, key).is_nil() {
                return Inherited::From(table);
            }
            if self.constant_field(table, key, assumptions).is_none() {
                break;
            }
            self.clarify_metatable(table);
            (meta, holder) = (self.meta_of(table.shape(), assumptions), Some(table));
        }
        Inherited::Unknown
    }
}
