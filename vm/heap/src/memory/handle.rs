//! Pointers to heap objects, and the header that each object starts with.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::ptr::NonNull;

/// The collector's flags: the first byte of every object.
#[derive(Default)]
#[repr(transparent)]
pub struct Header(Cell<u8>);

impl Header {
    /// The object will survive minor collections, so pointing to it needs no barrier.
    pub const OLD: u8 = 1;
    /// The collector has scanned the object and will not look again unless the barrier tells it to.
    pub const SCANNED: u8 = 2;
    /// The object is waiting for its `__gc` to be called.
    pub(crate) const FINALIZABLE: u8 = 4;
    /// The object is a [`VarCell`](crate::object::VarCell). Compiled code's barrier has no tag for it.
    pub const CELL: u8 = 8;
    /// The table has been used as a metatable.
    pub const METATABLE: u8 = 16;
    /// The string names an event, and has never been a key.
    pub(crate) const UNUSED_EVENT: u8 = 32;
    /// The table's array has shrunk. It shares its bit with a flag that only strings have.
    pub(crate) const SHRUNK: u8 = 32;
    /// The table was made from a list of values, as by `{1, nil, 3}` or `table.pack`.
    pub(crate) const LISTED: u8 = 64;
    /// A store into the table's array has skipped a key.
    pub(crate) const SKIPPED: u8 = 128;

    /// What the stress mode fills freed cells with. No object has these flags.
    pub(crate) const POISON: u8 = 0xdb;

    pub(crate) fn is_poisoned(&self) -> bool {
        self.0.get() == Header::POISON
    }

    pub fn with(flags: u8) -> Header {
        Header(Cell::new(flags))
    }

    #[inline(always)]
    pub fn has(&self, flags: u8) -> bool {
        self.0.get() & flags != 0
    }

    #[inline(always)]
    pub fn set(&self, flags: u8) {
        self.0.set(self.0.get() | flags);
    }

    #[inline(always)]
    pub fn clear(&self, flags: u8) {
        self.0.set(self.0.get() & !flags);
    }
}

/// A pointer to a heap object. Objects never move. Like a [`Value`](crate::Value), a `Gc` is not
/// a root, and is valid only while the collector can reach the object some other way.
#[repr(transparent)]
pub struct Gc<T>(NonNull<T>);

impl<T> Gc<T> {
    /// # Safety
    ///
    /// `address` is that of a live `T` in the heap.
    #[inline(always)]
    pub unsafe fn from_address(address: usize) -> Gc<T> {
        // SAFETY: objects are not at address zero. Saying so spares each `Option<Gc>` a second test.
        unsafe {
            std::hint::assert_unchecked(address != 0);
            Gc(NonNull::new_unchecked(address as *mut T))
        }
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.as_ptr() as usize
    }

    #[inline(always)]
    pub fn as_ptr(self) -> *mut T {
        self.0.as_ptr()
    }

    /// Where the variable-sized part of the object starts.
    #[inline(always)]
    pub(crate) fn trailer<U>(self) -> *mut U {
        self.0.as_ptr().wrapping_add(1).cast()
    }

    /// A reference that is not tied to this copy of the pointer.
    #[inline(always)]
    pub fn get_ref<'a>(self) -> &'a T {
        // SAFETY: the type's invariant. Objects are only changed through cells.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Deref for Gc<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.get_ref()
    }
}

impl<T> Clone for Gc<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Gc<T> {}

impl<T> PartialEq for Gc<T> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Gc<T> {}

impl<T> Hash for Gc<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_usize(self.address());
    }
}
