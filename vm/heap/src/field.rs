//! Descriptors of the fields that generated code reads and writes.
//!
//! The struct is the one definition of a layout. A descriptor takes its offset and its type from
//! there, so generated code follows when a field moves or changes its width.

use std::cell::Cell;
use std::marker::PhantomData;

/// Where a `T` is, from the start of the object that holds it.
pub struct Field<T> {
    pub offset: usize,
    holds: PhantomData<fn() -> T>,
}

/// A type that is laid out as a `T`.
pub trait Holds<T> {}

impl<T> Holds<T> for T {}
impl<T> Holds<T> for Cell<T> {}

impl<T> Field<T> {
    /// For [`field!`](crate::field!). The projection only proves the type.
    pub const fn projected<S, F: Holds<T>>(offset: usize, _: fn(&S) -> &F) -> Field<T> {
        Field::at(offset)
    }

    /// Something that no struct declares, such as an element of the array that follows one.
    pub const fn at(offset: usize) -> Field<T> {
        Field { offset, holds: PhantomData }
    }

    /// The same field of an object that starts so many bytes later.
    pub const fn shifted(self, bytes: usize) -> Field<T> {
        Field::at(self.offset + bytes)
    }
}

/// The [`Field`] for a field of a struct. It does not compile if that has another type:
///
/// ```compile_fail,E0277
/// # use moontide_heap::{Field, field};
/// struct Array { length: u32 }
/// const LENGTH: Field<u64> = field!(Array, length);
/// ```
#[macro_export]
macro_rules! field {
    ($object:ty, $name:ident) => {
        $crate::Field::projected(std::mem::offset_of!($object, $name), |object: &$object| &object.$name)
    };
}
