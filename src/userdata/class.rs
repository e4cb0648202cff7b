//! The class of each Rust type in a VM.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::rc::Rc;

use moontide_vm::{self as vm, Call, Event, HostFn, Return, Vm};

use super::cell::ClassOf;
use super::{UserData, UserDataRegistry, short_name};
use crate::error::Result;
use crate::lua::Lua;

#[derive(Default)]
struct Classes(RefCell<HashMap<TypeId, Entry>>);

/// The [`ClassOf`] a type, and a number that is higher for a later one.
type Entry = (Rc<dyn Any>, usize);

/// A class whose members are being declared. If that ends in an error or a panic, this removes the
/// class, and also those made for its constants, since theirs may be values of the unfinished one.
struct Registration<'a> {
    classes: &'a Classes,
    ordinal: usize,
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.classes.0.borrow_mut().retain(|_, (_, ordinal)| *ordinal < self.ordinal);
    }
}

/// Stands for `T` while it has no members, so that it can still get those of its [`UserData`].
struct Bare<T>(PhantomData<T>);

impl<T: 'static> ClassOf<T> {
    fn find<Key: 'static>(lua: &Lua) -> Result<Option<Rc<Self>>> {
        lua.with_vm(|vm| {
            let classes = vm.state::<Rc<Classes>>().0.borrow();
            classes.get(&TypeId::of::<Key>()).and_then(|(class, _)| Rc::clone(class).downcast().ok())
        })
    }

    /// The class of `T`. The caller has locked the VM, here and below.
    pub(crate) fn get(lua: &Lua) -> Result<Rc<Self>>
    where
        T: UserData,
    {
        Self::find::<T>(lua)?.map_or_else(|| Self::register(lua, T::register), Ok)
    }

    /// The class of `T` if it has been registered, and else one without members.
    pub(crate) fn get_or_bare(lua: &Lua) -> Result<Rc<Self>> {
        match Self::find::<T>(lua)? {
            Some(class) => Ok(class),
            None => Self::find::<Bare<T>>(lua)?.map_or_else(|| Self::enter::<Bare<T>>(lua, |_| {}), Ok),
        }
    }

    /// Gives `T` a new class.
    pub(super) fn register(lua: &Lua, register: impl FnOnce(&mut UserDataRegistry<T>)) -> Result<Rc<Self>> {
        Self::enter::<T>(lua, register)
    }

    #[cold]
    fn enter<Key: 'static>(lua: &Lua, register: impl FnOnce(&mut UserDataRegistry<T>)) -> Result<Rc<Self>> {
        let (known, class) = (lua.with_vm(|vm| Rc::clone(vm.state::<Rc<Classes>>()))?, Self::empty(lua)?);
        let ordinal = known.0.borrow().values().map(|(_, ordinal)| ordinal + 1).max().unwrap_or(0);
        // Entered first, because a constant may be of the type itself.
        let registration = Registration { classes: &known, ordinal };
        known.0.borrow_mut().insert(TypeId::of::<Key>(), (Rc::<Self>::clone(&class), ordinal));
        UserDataRegistry::fill(lua, &class, register)?;
        std::mem::forget(registration);
        Ok(class)
    }
}

impl<T> ClassOf<T> {
    /// A key that is no member reads as nil and cannot be written, unless the type says otherwise.
    pub(crate) fn empty(lua: &Lua) -> Result<Rc<Self>> {
        let make = |vm: &mut Vm, slot| {
            let defaults = [
                (Event::Index, vm.new_table().into()),
                (Event::NewIndex, vm.new_function(refuse_store).into()),
            ];
            Ok((slot, ClassOf::new(vm, new_hidden_metatable(vm, short_name::<T>(), &defaults)?)?))
        };
        lua.operate_then((), make, |class, _| Ok(Rc::new(class)))
    }
}

/// The [hidden metatable](new_hidden_metatable) of one of this crate's own types, made on first use.
pub(crate) fn own_metatable<'a>(
    vm: &'a Vm,
    name: &str,
    handlers: &[(Event, HostFn)],
) -> vm::Result<vm::Table<'a>> {
    let key = vm.join_strings(&[b"moontide.", name.as_bytes()])?;
    if let Some(metatable) = vm.raw_get(vm.registry(), key).as_table() {
        return Ok(metatable);
    }
    let handlers =
        Vec::from_iter(handlers.iter().map(|&(event, body)| (event, vm.new_function(body).into())));
    let metatable = new_hidden_metatable(vm, name, &handlers)?;
    vm.raw_set(vm.registry(), key, metatable).map(|()| metatable)
}

/// A metatable that scripts cannot get at, for a type that messages call `name`.
fn new_hidden_metatable<'a>(
    vm: &'a Vm,
    name: &str,
    handlers: &[(Event, vm::Value<'a>)],
) -> vm::Result<vm::Table<'a>> {
    const FIRST_CAPACITY: usize = 8;
    let metatable = vm.new_dictionary(FIRST_CAPACITY)?;
    let common = [(Event::Name, vm.new_string(name)?.into()), (Event::Metatable, false.into())];
    for &(event, value) in common.iter().chain(handlers) {
        vm.raw_set(metatable, vm.event_name(event), value)?;
    }
    Ok(metatable)
}

fn refuse_store(call: &mut Call<'_>) -> vm::Result<Return> {
    let (object, key) = (call.arg(1), call.arg_slot(2));
    let (vm, key) = call.to_display(key)?;
    let parts = [b"attempt to set field '", key.as_bytes(), b"' of a ", vm.shown_type(object), b" value"];
    Err(vm.error_at(1, parts.concat()))
}
