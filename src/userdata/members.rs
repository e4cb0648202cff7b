//! How a [`UserData`](super::UserData) type declares its fields, methods and metamethods.

use std::cell::RefCell;
use std::fmt;

use moontide_vm::Event;

use super::{AnyUserData, PlainField, PlainNumber};
#[cfg(feature = "async")]
use super::{UserDataRef, UserDataRefMut};
use crate::callback::exclusive;
use crate::convert::{FromLua, FromLuaMulti, IntoLua, IntoLuaMulti};
use crate::error::Result;
use crate::lua::Lua;
use crate::threading::MaybeSend;

/// Collects the fields of a userdata type.
///
/// ```
/// use moontide::{Lua, UserData, UserDataFields, plain_field};
///
/// struct Square {
///     side: f64,
/// }
///
/// impl UserData for Square {
///     fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
///         fields.add_field("corners", 4);
///         fields.add_plain_field("side", plain_field!(Square, side));
///         fields.add_field_method_get("area", |_, this| Ok(this.side * this.side));
///     }
/// }
///
/// let code = "local square = ... square.side = square.corners return square.area";
/// assert_eq!(Lua::new().load(code).call::<f64>(Square { side: 1.0 })?, 16.0);
/// # Ok::<(), moontide::Error>(())
/// ```
pub trait UserDataFields<T> {
    /// A constant that all values of the type share.
    fn add_field(&mut self, name: impl AsRef<str>, value: impl IntoLua);

    /// A number that scripts read and write in place, as fast as a table's field.
    fn add_plain_field<N: PlainNumber>(&mut self, name: impl AsRef<str>, field: PlainField<T, N>);

    /// A number that scripts read in place. They cannot write it, unless it is also given a setter.
    fn add_plain_field_get<N: PlainNumber>(&mut self, name: impl AsRef<str>, field: PlainField<T, N>);

    /// What `object.name` gives.
    fn add_field_method_get<R: IntoLua>(
        &mut self,
        name: impl AsRef<str>,
        get: impl Fn(&Lua, &T) -> Result<R> + MaybeSend + 'static,
    );

    /// What `object.name = value` does.
    fn add_field_method_set<A: FromLua>(
        &mut self,
        name: impl AsRef<str>,
        set: impl Fn(&Lua, &mut T, A) -> Result<()> + MaybeSend + 'static,
    );

    /// What `object.name` gives, from a function that gets the userdata and borrows nothing.
    fn add_field_function_get<R: IntoLua>(
        &mut self,
        name: impl AsRef<str>,
        get: impl Fn(&Lua, AnyUserData) -> Result<R> + MaybeSend + 'static,
    );

    /// What `object.name = value` does, by a function that gets the userdata and borrows nothing.
    fn add_field_function_set<A: FromLua>(
        &mut self,
        name: impl AsRef<str>,
        set: impl Fn(&Lua, AnyUserData, A) -> Result<()> + MaybeSend + 'static,
    );

    /// A field of the metatable, such as `__name`. `__gc` and `__metatable` are refused.
    fn add_meta_field(&mut self, name: impl AsRef<str>, value: impl IntoLua) {
        self.add_meta_field_with(name, |_| Ok(value));
    }

    /// [`UserDataFields::add_meta_field`] for a value that `make` needs the VM for.
    fn add_meta_field_with<R: IntoLua>(
        &mut self,
        name: impl AsRef<str>,
        make: impl FnOnce(&Lua) -> Result<R>,
    );
}

/// Collects the methods and metamethods of a userdata type.
///
/// A metamethod is named by a [`MetaMethod`] or by its key. An `__index` or `__newindex` is asked only
/// about keys that are not fields or methods.
///
/// ```
/// use moontide::{Lua, MetaMethod, UserData, UserDataMethods};
///
/// struct Queue(Vec<String>);
///
/// impl UserData for Queue {
///     fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
///         methods.add_method_mut("push", |_, this, item: String| Ok(this.0.push(item)));
///         methods.add_meta_method(MetaMethod::Len, |_, this, ()| Ok(this.0.len()));
///     }
/// }
///
/// assert_eq!(Lua::new().load("local q = ... q:push('a') return #q").call::<usize>(Queue(Vec::new()))?, 1);
/// # Ok::<(), moontide::Error>(())
/// ```
pub trait UserDataMethods<T> {
    /// `object:name(args)`, which borrows the value.
    fn add_method<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: impl AsRef<str>,
        method: impl Fn(&Lua, &T, A) -> Result<R> + MaybeSend + 'static,
    );

    /// `object:name(args)`, which borrows the value mutably.
    fn add_method_mut<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: impl AsRef<str>,
        method: impl Fn(&Lua, &mut T, A) -> Result<R> + MaybeSend + 'static,
    );

    /// `object:name(args)`, which [takes](AnyUserData::take) the value.
    fn add_method_once<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: impl AsRef<str>,
        method: impl Fn(&Lua, T, A) -> Result<R> + MaybeSend + 'static,
    );

    /// `object.name(args)`, which borrows nothing by itself.
    fn add_function<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: impl AsRef<str>,
        function: impl Fn(&Lua, A) -> Result<R> + MaybeSend + 'static,
    );

    /// [`UserDataMethods::add_function`] for a closure that changes what it captures.
    fn add_function_mut<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: impl AsRef<str>,
        function: impl FnMut(&Lua, A) -> Result<R> + MaybeSend + 'static,
    ) {
        let function = RefCell::new(function);
        self.add_function(name, move |lua, args| exclusive(&function)?(lua, args));
    }

    /// A metamethod whose first operand is the value, which it borrows.
    fn add_meta_method<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: impl AsRef<str>,
        method: impl Fn(&Lua, &T, A) -> Result<R> + MaybeSend + 'static,
    );

    /// A metamethod whose first operand is the value, which it borrows mutably.
    fn add_meta_method_mut<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: impl AsRef<str>,
        method: impl Fn(&Lua, &mut T, A) -> Result<R> + MaybeSend + 'static,
    );

    /// A metamethod that gets all operands, for when the value may be the second, as in `2 * v`.
    fn add_meta_function<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: impl AsRef<str>,
        function: impl Fn(&Lua, A) -> Result<R> + MaybeSend + 'static,
    );

    /// [`UserDataMethods::add_meta_function`] for a closure that changes what it captures.
    fn add_meta_function_mut<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: impl AsRef<str>,
        function: impl FnMut(&Lua, A) -> Result<R> + MaybeSend + 'static,
    ) {
        let function = RefCell::new(function);
        self.add_meta_function(name, move |lua, args| exclusive(&function)?(lua, args));
    }

    /// `object.name(args)`, which may [await](Lua::create_async_function).
    #[cfg(feature = "async")]
    fn add_async_function<A, R, F>(
        &mut self,
        name: impl AsRef<str>,
        function: impl Fn(Lua, A) -> F + MaybeSend + 'static,
    ) where
        A: FromLuaMulti,
        R: IntoLuaMulti,
        F: Future<Output = Result<R>> + MaybeSend + 'static;

    /// A metamethod that gets all operands, and may await.
    #[cfg(feature = "async")]
    fn add_async_meta_function<A, R, F>(
        &mut self,
        name: impl AsRef<str>,
        function: impl Fn(Lua, A) -> F + MaybeSend + 'static,
    ) where
        A: FromLuaMulti,
        R: IntoLuaMulti,
        F: Future<Output = Result<R>> + MaybeSend + 'static;

    /// `object:name(args)`, which may await and borrows the value until it ends.
    #[cfg(feature = "async")]
    fn add_async_method<A, R, F>(
        &mut self,
        name: impl AsRef<str>,
        function: impl Fn(Lua, UserDataRef<T>, A) -> F + MaybeSend + 'static,
    ) where
        T: 'static,
        A: FromLuaMulti,
        R: IntoLuaMulti,
        F: Future<Output = Result<R>> + MaybeSend + 'static,
    {
        self.add_async_function(name, move |lua, (this, args)| function(lua, this, args));
    }

    /// `object:name(args)`, which may await and borrows the value mutably until it ends.
    #[cfg(feature = "async")]
    fn add_async_method_mut<A, R, F>(
        &mut self,
        name: impl AsRef<str>,
        function: impl Fn(Lua, UserDataRefMut<T>, A) -> F + MaybeSend + 'static,
    ) where
        T: 'static,
        A: FromLuaMulti,
        R: IntoLuaMulti,
        F: Future<Output = Result<R>> + MaybeSend + 'static,
    {
        self.add_async_function(name, move |lua, (this, args)| function(lua, this, args));
    }

    /// `object:name(args)`, which may await and [takes](AnyUserData::take) the value.
    #[cfg(feature = "async")]
    fn add_async_method_once<A, R, F>(
        &mut self,
        name: impl AsRef<str>,
        function: impl Fn(Lua, T, A) -> F + MaybeSend + 'static,
    ) where
        T: 'static,
        A: FromLuaMulti,
        R: IntoLuaMulti,
        F: Future<Output = Result<R>> + MaybeSend + 'static,
    {
        self.add_async_function(name, move |lua, (this, args): (AnyUserData, A)| {
            let future = this.take().map(|this| function(lua, this, args));
            async { future?.await }
        });
    }

    /// A metamethod that may await, and borrows its first operand until it ends.
    #[cfg(feature = "async")]
    fn add_async_meta_method<A, R, F>(
        &mut self,
        name: impl AsRef<str>,
        function: impl Fn(Lua, UserDataRef<T>, A) -> F + MaybeSend + 'static,
    ) where
        T: 'static,
        A: FromLuaMulti,
        R: IntoLuaMulti,
        F: Future<Output = Result<R>> + MaybeSend + 'static,
    {
        self.add_async_meta_function(name, move |lua, (this, args)| function(lua, this, args));
    }

    /// A metamethod that may await, and borrows its first operand mutably until it ends.
    #[cfg(feature = "async")]
    fn add_async_meta_method_mut<A, R, F>(
        &mut self,
        name: impl AsRef<str>,
        function: impl Fn(Lua, UserDataRefMut<T>, A) -> F + MaybeSend + 'static,
    ) where
        T: 'static,
        A: FromLuaMulti,
        R: IntoLuaMulti,
        F: Future<Output = Result<R>> + MaybeSend + 'static,
    {
        self.add_async_meta_function(name, move |lua, (this, args)| function(lua, this, args));
    }
}

macro_rules! metamethods {
    ($($variant:ident = $event:ident, $doc:literal;)*) => {
        /// An operation that a userdata type can define. For `__gc`, implement `Drop`.
        ///
        /// ```
        /// assert_eq!(moontide::MetaMethod::Unm.name(), "__unm");
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum MetaMethod {
            $(#[doc = $doc] $variant,)*
        }

        impl MetaMethod {
            /// The key in the metatable, such as `__add`.
            pub fn name(self) -> &'static str {
                match self {
                    $(MetaMethod::$variant => Event::$event.name(),)*
                }
            }
        }
    };
}

impl AsRef<str> for MetaMethod {
    fn as_ref(&self) -> &str {
        self.name()
    }
}

impl fmt::Display for MetaMethod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

metamethods! {
    Add = Add, "`a + b`";
    Sub = Sub, "`a - b`";
    Mul = Mul, "`a * b`";
    Div = Div, "`a / b`";
    IDiv = IDiv, "`a // b`";
    Mod = Mod, "`a % b`";
    Pow = Pow, "`a ^ b`";
    Unm = Neg, "`-a`";
    BAnd = BAnd, "`a & b`";
    BOr = BOr, "`a | b`";
    BXor = BXor, "`a ~ b`";
    BNot = BNot, "`~a`";
    Shl = Shl, "`a << b`";
    Shr = Shr, "`a >> b`";
    Concat = Concat, "`a .. b`";
    Len = Len, "`#a`";
    Eq = Eq, "`a == b`";
    Lt = Lt, "`a < b`";
    Le = Le, "`a <= b`";
    Index = Index, "`a[key]`";
    NewIndex = NewIndex, "`a[key] = value`";
    Call = Call, "`a(...)`";
    ToString = ToString, "`tostring(a)`";
    Pairs = Pairs, "`pairs(a)`";
    Close = Close, "The end of the scope of `local a <close>`.";
}
