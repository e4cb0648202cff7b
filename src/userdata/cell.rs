//! Where the value of a userdata is, and the checks that keep its borrows to Rust's rules.
//!
//! This does the work of a `RefCell`, whose layout is private. Compiled code has to read the count of
//! borrows, so that it can reach a [plain field](super::PlainField) without a call.

use std::any::{Any, TypeId};
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::rc::Rc;

use moontide_vm::{self as vm, Access, Class, Vm};

use super::short_name;
use crate::error::{Error, ErrorKind, Result};
use crate::panics::drop_contained;
use crate::stack::Raw;

/// The count of borrows during an exclusive one.
const EXCLUSIVE: isize = -1;
/// The count once there is no value. The end of the borrow that took the value adds one.
const GONE: isize = isize::MIN;

/// How a userdata has its value.
#[derive(Clone, Copy)]
enum Tenure {
    Owned {
        drop: unsafe fn(*mut u8),
    },
    /// A [scope](crate::Scope) has lent it for reading. That counts as one shared borrow.
    Shared,
    /// A scope has lent it for reading and writing.
    Exclusive,
    /// It stands for its type, and never had one.
    Proxy,
}

/// The state of one userdata's value. It starts with what the VM knows.
#[repr(C)]
pub(crate) struct DataCell {
    access: Access,
    /// `None` for a type with lifetimes, which only the methods of its own class know.
    type_id: Option<TypeId>,
    tenure: Tenure,
}

/// A cell, and the value if that is owned.
#[repr(C)]
struct Holder<T> {
    cell: DataCell,
    value: UnsafeCell<MaybeUninit<T>>,
}

impl<T> Drop for Holder<T> {
    fn drop(&mut self) {
        if self.cell.is_owned() && !self.cell.is_gone() {
            // SAFETY: the value is there, and this is its last use.
            drop_contained(unsafe { self.value.get_mut().assume_init_read() });
        }
    }
}

/// Keeps a cell in place, even if its userdata is collected.
#[derive(Clone)]
pub(crate) struct SharedCell {
    cell: NonNull<DataCell>,
    holder: Rc<dyn Any>,
}

impl Deref for SharedCell {
    type Target = DataCell;

    #[inline(always)]
    fn deref(&self) -> &DataCell {
        // SAFETY: it is a part of the holder.
        unsafe { self.cell.as_ref() }
    }
}

/// A cell for a `T`, which has yet to get its userdata.
pub(crate) struct NewCell<T>(SharedCell, PhantomData<fn(T) -> T>);

impl<T> NewCell<T> {
    fn new<V: 'static>(
        type_id: Option<TypeId>,
        tenure: Tenure,
        borrows: isize,
        value: MaybeUninit<V>,
    ) -> Self {
        let access = Access { borrows: borrows.into(), address: std::ptr::null_mut::<u8>().into() };
        let holder = Rc::new(Holder { cell: DataCell { access, type_id, tenure }, value: value.into() });
        holder.cell.access.address.set(holder.value.get().cast());
        NewCell(SharedCell { cell: NonNull::from(&*holder).cast(), holder }, PhantomData)
    }

    pub(super) fn owning(value: T) -> Self
    where
        T: 'static,
    {
        // SAFETY: `DataCell::destroy` calls this once, with the value's address.
        let drop = |address: *mut u8| unsafe { address.cast::<T>().drop_in_place() };
        NewCell::new(Some(TypeId::of::<T>()), Tenure::Owned { drop }, 0, MaybeUninit::new(value))
    }

    pub(super) fn proxy() -> Self
    where
        T: 'static,
    {
        NewCell::new(Some(TypeId::of::<T>()), Tenure::Proxy, GONE, MaybeUninit::<()>::uninit())
    }

    /// # Safety
    ///
    /// Until the cell is [recalled](DataCell::recall), `value` is as good as a `&mut T` if it `is_exclusive`,
    /// and else as a `&T`. If there is a `type_id`, it is that of `T`.
    pub(crate) unsafe fn lending(value: NonNull<T>, is_exclusive: bool, type_id: Option<TypeId>) -> Self {
        let (tenure, borrows) = if is_exclusive { (Tenure::Exclusive, 0) } else { (Tenure::Shared, 1) };
        let new = NewCell::new(type_id, tenure, borrows, MaybeUninit::<()>::uninit());
        new.0.access.address.set(value.as_ptr().cast());
        new
    }

    pub(crate) fn share(&self) -> SharedCell {
        self.0.clone()
    }

    pub(super) fn into_userdata<'a>(self, vm: &'a Vm, class: &ClassOf<T>) -> vm::Userdata<'a> {
        // SAFETY: the holder keeps the cell, whose borrows keep the access true. The class is that of `T`.
        unsafe { vm.new_instance(&class.0, self.0.cell.cast(), self.0.holder) }
    }
}

/// A class whose instances all hold a `T`.
pub(crate) struct ClassOf<T>(Class, PhantomData<fn(T) -> T>);

impl<T> ClassOf<T> {
    pub(super) fn new(vm: &Vm, metatable: vm::Table<'_>) -> vm::Result<Self> {
        Ok(ClassOf(vm.new_class(metatable)?, PhantomData))
    }

    pub(super) fn raw(&self) -> &Class {
        &self.0
    }
}

impl DataCell {
    /// The cell of a userdata that this crate has made for a value of the host.
    #[inline(always)]
    pub(super) fn of(userdata: vm::Userdata<'_>) -> Option<&DataCell> {
        // SAFETY: no other crate makes instances, and the access is the start of its cell.
        userdata.instance().map(|(access, _)| unsafe { access.cast().as_ref() })
    }

    pub(super) fn type_id(&self) -> Option<TypeId> {
        self.type_id
    }

    pub(super) fn is_proxy(&self) -> bool {
        matches!(self.tenure, Tenure::Proxy)
    }

    fn is_owned(&self) -> bool {
        matches!(self.tenure, Tenure::Owned { .. })
    }

    fn is_gone(&self) -> bool {
        self.access.borrows.get() < EXCLUSIVE
    }

    /// Ends a loan, and says whether that could be done, which it cannot while the value is borrowed.
    pub(crate) fn recall(&self) -> bool {
        let is_idle = self.access.borrows.get() == isize::from(matches!(self.tenure, Tenure::Shared));
        if is_idle {
            self.access.borrows.set(GONE);
        }
        is_idle
    }

    /// Drops the value. If it is gone already, that is no error.
    pub(super) fn destroy(&self) -> Result<()> {
        match self.tenure {
            _ if self.is_gone() => {}
            Tenure::Owned { drop } if self.access.borrows.get() == 0 => {
                self.access.borrows.set(GONE);
                // SAFETY: the value is there, nothing borrows it, and nothing will.
                unsafe { drop(self.access.address.get()) };
            }
            Tenure::Owned { .. } => return Err(self.refusal("userdata")),
            _ => return Err(only_lent("userdata")),
        }
        Ok(())
    }

    /// Why the value, which is a `name`, cannot be borrowed.
    #[cold]
    fn refusal(&self, name: &str) -> Error {
        let problem = match self.tenure {
            Tenure::Proxy => "is a proxy, and has no value",
            Tenure::Owned { .. } if self.is_gone() => "has been taken",
            _ if self.is_gone() => "has outlived its scope",
            Tenure::Shared => "is lent for reading only",
            Tenure::Owned { .. } | Tenure::Exclusive => "is already borrowed",
        };
        Error::new(ErrorKind::Borrow, format!("this {name} {problem}"))
    }
}

#[cold]
fn only_lent(name: &str) -> Error {
    Error::new(ErrorKind::Borrow, format!("this {name} is only lent, so use `borrow_scoped`"))
}

impl SharedCell {
    pub(super) fn of(userdata: vm::Userdata<'_>) -> Option<SharedCell> {
        userdata
            .instance()
            .map(|(access, holder)| SharedCell { cell: access.cast(), holder: Rc::clone(holder) })
    }
}

/// A cell, behind the pointer `C`, that is known to be for a `T`.
pub(super) struct Typed<C, T>(C, PhantomData<*mut T>);

impl<T: 'static> Typed<SharedCell, T> {
    /// The cell of the value that is being converted.
    #[inline]
    pub(super) fn find(raw: Raw<'_>) -> Result<Self> {
        let cell = raw.inspect(|_, value| SharedCell::of(value.as_userdata()?))?;
        let cell = cell.filter(|cell| cell.type_id == Some(TypeId::of::<T>()));
        cell.map(|cell| Typed(cell, PhantomData)).ok_or_else(|| raw.mismatch(short_name::<T>()))
    }

    /// [`Typed::find`] for a borrow that may last any time, and so cannot be of a loan.
    #[inline]
    pub(super) fn find_owned(raw: Raw<'_>) -> Result<Self> {
        let found = Self::find(raw)?;
        if found.0.is_owned() || found.0.is_gone() { Ok(found) } else { Err(only_lent(short_name::<T>())) }
    }
}

impl<'a, T> Typed<&'a DataCell, T> {
    /// The cell of the first argument of a method of `class`.
    ///
    /// # Safety
    ///
    /// `class` is the id of a [`ClassOf<T>`], and the argument stays on the stack for `'a`.
    #[inline(always)]
    pub(super) unsafe fn receiver(raw: Raw<'a>, class: vm::ClassId) -> Result<Self> {
        let cell = raw.inspect(|_, value| {
            let userdata = value.as_userdata().filter(|userdata| userdata.class_id() == Some(class))?;
            DataCell::of(userdata).map(NonNull::from)
        })?;
        // SAFETY: the caller's contract.
        cell.map(|cell| Typed(unsafe { cell.as_ref() }, PhantomData))
            .ok_or_else(|| raw.mismatch(short_name::<T>()))
    }
}

impl<C: Deref<Target = DataCell>, T> Typed<C, T> {
    #[inline(always)]
    pub(super) fn borrow<const IS_EXCLUSIVE: bool>(self) -> Result<Borrow<C, T, IS_EXCLUSIVE>> {
        let borrows = &self.0.access.borrows;
        match borrows.get() {
            0 if IS_EXCLUSIVE => borrows.set(EXCLUSIVE),
            shared @ 0.. if !IS_EXCLUSIVE => borrows.set(shared + 1),
            _ => return Err(self.0.refusal(short_name::<T>())),
        }
        Ok(Borrow(self))
    }

    /// Moves the value out, unless it is only lent.
    pub(super) fn take(self) -> Result<T> {
        if !self.0.is_owned() && !self.0.is_gone() {
            return Err(only_lent(short_name::<T>()));
        }
        let borrow = self.borrow::<true>()?;
        borrow.access().borrows.set(GONE);
        // SAFETY: it was there and not borrowed, and is never used again.
        Ok(unsafe { borrow.access().address.get().cast::<T>().read() })
    }
}

/// A borrow of a cell's value, which ends when this is dropped.
pub(super) struct Borrow<C: Deref<Target = DataCell>, T, const IS_EXCLUSIVE: bool>(Typed<C, T>);

impl<C: Deref<Target = DataCell>, T, const IS_EXCLUSIVE: bool> Borrow<C, T, IS_EXCLUSIVE> {
    #[inline(always)]
    fn access(&self) -> &Access {
        &self.0.0.access
    }
}

impl<C: Deref<Target = DataCell>, T, const IS_EXCLUSIVE: bool> Drop for Borrow<C, T, IS_EXCLUSIVE> {
    #[inline(always)]
    fn drop(&mut self) {
        self.access().borrows.update(|borrows| if IS_EXCLUSIVE { borrows + 1 } else { borrows - 1 });
    }
}

impl<C: Deref<Target = DataCell>, T, const IS_EXCLUSIVE: bool> Deref for Borrow<C, T, IS_EXCLUSIVE> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: there was a `T` when the borrow began, and the count keeps it there and unchanged.
        unsafe { &*self.access().address.get().cast() }
    }
}

impl<C: Deref<Target = DataCell>, T> DerefMut for Borrow<C, T, true> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as above, and there is no other borrow. A shared loan never counts as having none.
        unsafe { &mut *self.access().address.get().cast() }
    }
}
