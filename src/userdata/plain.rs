//! Plain fields: numbers in a Rust value that scripts read and write in place.

use std::marker::PhantomData;

use moontide_vm::NumberType;

use crate::convert::{FromLua, IntoLua};

/// The types that a [`PlainField`] can have: `f64`, `f32`, `i64`, and the integers of up to 32 bits.
///
/// ```
/// use moontide::{PlainField, PlainNumber, plain_field};
///
/// struct Pair<N>(N, N);
///
/// fn first<N: PlainNumber>() -> PlainField<Pair<N>, N> {
///     plain_field!(Pair<N>, 0)
/// }
/// ```
pub trait PlainNumber: sealed::Sealed + FromLua + IntoLua + Copy + 'static {}

mod sealed {
    pub trait Sealed {
        const TYPE: super::NumberType;
    }
}

macro_rules! plain_numbers {
    ($($type:ty = $variant:ident),*) => {$(
        impl sealed::Sealed for $type {
            const TYPE: NumberType = NumberType::$variant;
        }

        impl PlainNumber for $type {}
    )*};
}

plain_numbers!(i8 = I8, u8 = U8, i16 = I16, u16 = U16, i32 = I32, u32 = U32, i64 = I64, f32 = F32, f64 = F64);

/// Where every `T` has a number of type `N`. [`plain_field!`](crate::plain_field!) makes one.
///
/// Scripts use such a field as they would one with a getter and a setter, with the same conversions and
/// the same checks of borrows. But compiled code reaches it without a call, as it does a table's field.
///
/// ```
/// use moontide::{Lua, UserData, UserDataFields, plain_field};
///
/// struct Ship {
///     id: u32,
///     position: (f32, f32),
/// }
///
/// impl UserData for Ship {
///     fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
///         fields.add_plain_field_get("id", plain_field!(Ship, id));
///         fields.add_plain_field("x", plain_field!(Ship, position.0));
///     }
/// }
///
/// let lua = Lua::new();
/// let ship = lua.create_userdata(Ship { id: 7, position: (0.5, 0.0) })?;
/// lua.load("local ship = ... ship.x = ship.x + ship.id").call::<()>(&ship)?;
/// assert_eq!(ship.borrow::<Ship>()?.position.0, 7.5);
/// # Ok::<(), moontide::Error>(())
/// ```
pub struct PlainField<T, N> {
    offset: usize,
    types: PhantomData<fn(T) -> (T, N)>,
}

impl<T, N: PlainNumber> PlainField<T, N> {
    /// For the macro. The projection only gives the types.
    ///
    /// # Safety
    ///
    /// A `T` has an aligned field of type `N` at `offset`, and safe code that has a `&mut T` may write it.
    #[doc(hidden)]
    pub const unsafe fn __new(offset: usize, _: fn(&T) -> *const N) -> Self {
        PlainField { offset, types: PhantomData }
    }

    pub(super) fn offset_and_type(&self) -> (usize, NumberType) {
        (self.offset, N::TYPE)
    }
}

/// The number at `offset`.
///
/// # Safety
///
/// The offset is that of a `PlainField<T, N>`.
pub(super) unsafe fn read<T, N: PlainNumber>(value: &T, offset: usize) -> N {
    // SAFETY: the caller's contract.
    unsafe { std::ptr::from_ref(value).byte_add(offset).cast::<N>().read() }
}

/// Replaces the number at `offset`.
///
/// # Safety
///
/// As for [`read`].
pub(super) unsafe fn write<T, N: PlainNumber>(value: &mut T, offset: usize, number: N) {
    // SAFETY: the caller's contract.
    unsafe { std::ptr::from_mut(value).byte_add(offset).cast::<N>().write(number) }
}

/// The [`PlainField`] for a field of a struct, or for a field of a field, as in `plain_field!(Ship, position.x)`.
///
/// The number must be a part of the struct itself, and one that safe code could borrow. So none of these compiles:
///
/// ```compile_fail
/// struct Boxed { position: Box<(f64, f64)> }
/// moontide::plain_field!(Boxed, position.0);
/// ```
///
/// ```compile_fail,E0133
/// union Either { number: u8, flag: bool }
/// moontide::plain_field!(Either, number);
/// ```
///
/// ```compile_fail,E0793
/// #[repr(C, packed)]
/// struct Packed(u8, f64);
/// moontide::plain_field!(Packed, 1);
/// ```
///
/// ```compile_fail,E0277
/// struct Flagged { flag: bool }
/// moontide::plain_field!(Flagged, flag);
/// ```
#[macro_export]
macro_rules! plain_field {
    ($type:ty, $($path:tt)+) => {{
        // Only the call is inside the block, so that the compiler refuses a projection that needs one.
        // It gives a raw pointer, which unlike a reference is never coerced through `Deref` to another type.
        let offset = ::core::mem::offset_of!($type, $($path)+);
        let projection = |value: &$type| {
            let _borrowed = &value.$($path)+;
            &raw const value.$($path)+
        };
        // SAFETY: `offset_of!` follows no pointer, and the projection shows that the field can be borrowed.
        unsafe { $crate::PlainField::__new(offset, projection) }
    }};
}
