//! Userdata of the host's own types.

use std::any::Any;
use std::ptr::NonNull;
use std::rc::Rc;

use moontide_heap::object::{self as raw, Access, ClassId, Instance, NumberType, PlainField};

use super::{Root, Str, Table, Userdata, Value, Vm};
use crate::error::Result;

/// The metatable of a type of userdata, and the members that indexing finds before it tries that.
/// Members save a call of `__index` for each use of a type that has both methods and computed fields.
pub struct Class {
    raw: Rc<raw::Class>,
    metatable: Root,
    _member_tables: [Root; 2],
}

/// Which accesses a member is for.
#[derive(Clone, Copy)]
pub enum Direction {
    /// The member is the value, unless it is a [getter](super::HostFunction::make_getter).
    Read,
    /// The member is a function, which is called with the userdata and the value to store.
    Write,
}

impl Class {
    #[inline]
    pub fn id(&self) -> ClassId {
        self.raw.id
    }

    /// # Panics
    ///
    /// If the class is another VM's, as do all methods that take one.
    #[inline]
    pub fn metatable<'a>(&self, vm: &'a Vm) -> Table<'a> {
        self.metatable.get(vm).and_then(Value::as_table).expect("the class is this VM's")
    }

    fn members(&self, vm: &Vm, direction: Direction) -> &raw::Members {
        self.metatable(vm);
        match direction {
            Direction::Read => &self.raw.readable,
            Direction::Write => &self.raw.writable,
        }
    }

    /// Adds a member, or replaces one. Code that has already found a plain field goes on using it.
    pub fn set_member(&self, vm: &Vm, direction: Direction, name: Str<'_>, member: Value<'_>) -> Result<()> {
        let members = self.members(vm, direction);
        members.set_plain_field(name.raw, None);
        vm.raw_set(Table::assume_alive(members.table), name, member)
    }

    /// Says that the getter or setter `name` only reads or writes a number, so that it need not be called.
    ///
    /// # Safety
    ///
    /// The value of every instance has a number of that type at `offset`, and may have any there.
    pub unsafe fn make_plain(
        &self,
        vm: &Vm,
        direction: Direction,
        name: Str<'_>,
        offset: usize,
        number_type: NumberType,
    ) {
        let members = self.members(vm, direction);
        let is_member = !vm.raw_get(Table::assume_alive(members.table), name).is_nil();
        let offset = i32::try_from(offset).ok().filter(|_| is_member);
        members.set_plain_field(
            name.raw,
            offset.map(|offset| PlainField { class: self.id(), offset, number_type }),
        );
    }
}

impl Vm {
    /// A class without members.
    pub fn new_class(&self, metatable: Table<'_>) -> Result<Class> {
        const FIRST_CAPACITY: usize = 8;
        let tables = [self.new_dictionary(FIRST_CAPACITY)?, self.new_dictionary(FIRST_CAPACITY)?];
        Ok(Class {
            raw: Rc::new(raw::Class::new(tables[0].raw, tables[1].raw)),
            metatable: self.root(metatable),
            _member_tables: tables.map(|table| self.root(table)),
        })
    }

    /// A userdata of `class`, with one user value. It holds `owner` until it is collected.
    ///
    /// # Safety
    ///
    /// `owner` keeps `access` in place, and the host keeps that true.
    #[inline]
    pub unsafe fn new_instance(
        &self,
        class: &Class,
        access: NonNull<Access>,
        owner: Rc<dyn Any>,
    ) -> Userdata<'_> {
        let (instance, metatable) =
            (Instance { class: Rc::clone(&class.raw), access, owner }, class.metatable(self));
        // SAFETY: the caller's contract, and that of `make_plain`.
        Userdata::assume_alive(unsafe { self.raw().heap.new_instance(instance, metatable.raw) })
    }
}

impl<'a> Userdata<'a> {
    #[inline(always)]
    pub fn class_id(self) -> Option<ClassId> {
        self.raw.class_id()
    }

    /// What [`Vm::new_instance`] was given.
    #[inline(always)]
    pub fn instance(self) -> Option<(NonNull<Access>, &'a Rc<dyn Any>)> {
        self.raw.instance().map(|instance| (instance.access, &instance.owner))
    }
}
