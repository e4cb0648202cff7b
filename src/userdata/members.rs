//! How a [`UserData`](super::UserData) type declares its fields, methods and metamethods.

use moontide_vm::Event;

use super::AnyUserData;
#[cfg(feature = "async")]
use super::{UserDataRef, UserDataRefMut};
use crate::convert::{FromLua, FromLuaMulti, IntoLua, IntoLuaMulti};
use crate::error::Result;
use crate::lua::Lua;
use crate::threading::MaybeSend;

/// Collects the fields of a userdata type.
pub trait UserDataFields<T> {
    /// A constant that all values of the type share.
    fn add_field(&mut self, name: &str, value: impl IntoLua);

    /// What `object.name` gives.
    fn add_field_method_get<R: IntoLua>(
        &mut self,
        name: &str,
        get: impl Fn(&Lua, &T) -> Result<R> + MaybeSend + 'static,
    );

    /// What `object.name = value` does.
    fn add_field_method_set<A: FromLua>(
        &mut self,
        name: &str,
        set: impl Fn(&Lua, &mut T, A) -> Result<()> + MaybeSend + 'static,
    );

    /// What `object.name` gives, from a function that gets the userdata and borrows nothing.
    fn add_field_function_get<R: IntoLua>(
        &mut self,
        name: &str,
        get: impl Fn(&Lua, AnyUserData) -> Result<R> + MaybeSend + 'static,
    );

    /// What `object.name = value` does, by a function that gets the userdata and borrows nothing.
    fn add_field_function_set<A: FromLua>(
        &mut self,
        name: &str,
        set: impl Fn(&Lua, AnyUserData, A) -> Result<()> + MaybeSend + 'static,
    );
}

/// Collects the methods and metamethods of a userdata type.
///
/// An `__index` or `__newindex` is asked only about keys that are not fields or methods.
pub trait UserDataMethods<T> {
    /// `object:name(args)`, which borrows the value.
    fn add_method<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: &str,
        method: impl Fn(&Lua, &T, A) -> Result<R> + MaybeSend + 'static,
    );

    /// `object:name(args)`, which borrows the value mutably.
    fn add_method_mut<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: &str,
        method: impl Fn(&Lua, &mut T, A) -> Result<R> + MaybeSend + 'static,
    );

    /// `object.name(args)`, which borrows nothing by itself.
    fn add_function<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: &str,
        function: impl Fn(&Lua, A) -> Result<R> + MaybeSend + 'static,
    );

    /// A metamethod whose first operand is the value, which it borrows.
    fn add_meta_method<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        event: MetaMethod,
        method: impl Fn(&Lua, &T, A) -> Result<R> + MaybeSend + 'static,
    );

    /// A metamethod whose first operand is the value, which it borrows mutably.
    fn add_meta_method_mut<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        event: MetaMethod,
        method: impl Fn(&Lua, &mut T, A) -> Result<R> + MaybeSend + 'static,
    );

    /// A metamethod that gets all operands, for when the value may be the second, as in `2 * v`.
    fn add_meta_function<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        event: MetaMethod,
        function: impl Fn(&Lua, A) -> Result<R> + MaybeSend + 'static,
    );

    /// `object.name(args)`, which may [await](Lua::create_async_function).
    #[cfg(feature = "async")]
    fn add_async_function<A, R, F>(
        &mut self,
        name: &str,
        function: impl Fn(Lua, A) -> F + MaybeSend + 'static,
    ) where
        A: FromLuaMulti,
        R: IntoLuaMulti,
        F: Future<Output = Result<R>> + MaybeSend + 'static;

    /// A metamethod that gets all operands, and may await.
    #[cfg(feature = "async")]
    fn add_async_meta_function<A, R, F>(
        &mut self,
        event: MetaMethod,
        function: impl Fn(Lua, A) -> F + MaybeSend + 'static,
    ) where
        A: FromLuaMulti,
        R: IntoLuaMulti,
        F: Future<Output = Result<R>> + MaybeSend + 'static;

    /// `object:name(args)`, which may await and borrows the value until it ends.
    #[cfg(feature = "async")]
    fn add_async_method<A, R, F>(
        &mut self,
        name: &str,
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
        name: &str,
        function: impl Fn(Lua, UserDataRefMut<T>, A) -> F + MaybeSend + 'static,
    ) where
        T: 'static,
        A: FromLuaMulti,
        R: IntoLuaMulti,
        F: Future<Output = Result<R>> + MaybeSend + 'static,
    {
        self.add_async_function(name, move |lua, (this, args)| function(lua, this, args));
    }

    /// A metamethod that may await, and borrows its first operand until it ends.
    #[cfg(feature = "async")]
    fn add_async_meta_method<A, R, F>(
        &mut self,
        event: MetaMethod,
        function: impl Fn(Lua, UserDataRef<T>, A) -> F + MaybeSend + 'static,
    ) where
        T: 'static,
        A: FromLuaMulti,
        R: IntoLuaMulti,
        F: Future<Output = Result<R>> + MaybeSend + 'static,
    {
        self.add_async_meta_function(event, move |lua, (this, args)| function(lua, this, args));
    }

    /// A metamethod that may await, and borrows its first operand mutably until it ends.
    #[cfg(feature = "async")]
    fn add_async_meta_method_mut<A, R, F>(
        &mut self,
        event: MetaMethod,
        function: impl Fn(Lua, UserDataRefMut<T>, A) -> F + MaybeSend + 'static,
    ) where
        T: 'static,
        A: FromLuaMulti,
        R: IntoLuaMulti,
        F: Future<Output = Result<R>> + MaybeSend + 'static,
    {
        self.add_async_meta_function(event, move |lua, (this, args)| function(lua, this, args));
    }
}

macro_rules! metamethods {
    ($($variant:ident = $event:ident, $doc:literal;)*) => {
        /// An operation that a userdata type can define. For `__gc`, implement `Drop`.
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
