//! Handles to functions.

use super::Root;
use crate::convert::{FromLuaMulti, IntoLuaMulti};
use crate::error::Result;

/// A function, written in Lua or in Rust.
///
/// ```
/// # let lua = moontide::Lua::new();
/// let double: moontide::Function = lua.load("function(n) return 2 * n end").eval()?;
/// assert_eq!(double.call::<i64>(21)?, 42);
/// # Ok::<(), moontide::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function(pub(crate) Root);

impl Function {
    /// Calls the function. Use tuples for several arguments or results, and `()` for none.
    ///
    /// ```
    /// # let lua = moontide::Lua::new();
    /// let divide: moontide::Function = lua.load("function(a, b) return a // b, a % b end").eval()?;
    /// assert_eq!(divide.call::<(i64, i64)>((17, 5))?, (3, 2));
    /// # Ok::<(), moontide::Error>(())
    /// ```
    #[inline]
    pub fn call<R: FromLuaMulti>(&self, args: impl IntoLuaMulti) -> Result<R> {
        self.0.lua.call(self, args)
    }
}
