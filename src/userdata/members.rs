//! How a [`UserData`](super::UserData) type declares its fields, methods and metamethods.

use moontide_vm::Event;

use crate::convert::{FromLua, FromLuaMulti, IntoLua, IntoLuaMulti};
use crate::error::Result;
use crate::lua::Lua;

/// Collects the fields of a userdata type.
pub trait UserDataFields<T> {
    /// A constant that all values of the type share.
    fn add_field(&mut self, name: &str, value: impl IntoLua);

    /// What `object.name` gives.
    fn add_field_method_get<R: IntoLua>(&mut self, name: &str, get: impl Fn(&Lua, &T) -> Result<R> + 'static);

    /// What `object.name = value` does.
    fn add_field_method_set<A: FromLua>(
        &mut self,
        name: &str,
        set: impl Fn(&Lua, &mut T, A) -> Result<()> + 'static,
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
        method: impl Fn(&Lua, &T, A) -> Result<R> + 'static,
    );

    /// `object:name(args)`, which borrows the value mutably.
    fn add_method_mut<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: &str,
        method: impl Fn(&Lua, &mut T, A) -> Result<R> + 'static,
    );

    /// `object.name(args)`, which borrows nothing by itself.
    fn add_function<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: &str,
        function: impl Fn(&Lua, A) -> Result<R> + 'static,
    );

    /// A metamethod whose first operand is the value, which it borrows.
    fn add_meta_method<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        event: MetaMethod,
        method: impl Fn(&Lua, &T, A) -> Result<R> + 'static,
    );

    /// A metamethod whose first operand is the value, which it borrows mutably.
    fn add_meta_method_mut<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        event: MetaMethod,
        method: impl Fn(&Lua, &mut T, A) -> Result<R> + 'static,
    );

    /// A metamethod that gets all operands, for when the value may be the second, as in `2 * v`.
    fn add_meta_function<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        event: MetaMethod,
        function: impl Fn(&Lua, A) -> Result<R> + 'static,
    );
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
