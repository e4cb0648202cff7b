//! Handles to functions.

use moontide_vm::{self as vm, Call, Return};

use super::{Root, Table};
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

    /// A function that calls this one with `args` before its own arguments.
    ///
    /// ```
    /// # let lua = moontide::Lua::new();
    /// let subtract: moontide::Function = lua.load("function(a, b) return a - b end").eval()?;
    /// assert_eq!(subtract.bind(10)?.call::<i64>(3)?, 7);
    /// # Ok::<(), moontide::Error>(())
    /// ```
    pub fn bind(&self, args: impl IntoLuaMulti) -> Result<Function> {
        self.0.lua.operate((self, args), |vm, slot| {
            let bound = [vm.new_array_of(slot..vm.top())?.into(), ((vm.top() - slot) as i64).into()];
            Ok(vm.push(vm.new_function_with(call_bound, &bound)))
        })
    }

    /// Which of its upvalues is `_ENV`.
    fn environment_index(function: vm::Value<'_>) -> Option<usize> {
        (0..function.upvalue_count()).find(|&index| function.upvalue_name(index) == b"_ENV")
    }

    /// The table of its global variables, if it is written in Lua and uses any.
    pub fn environment(&self) -> Option<Table> {
        let find = |vm: &mut vm::Vm| {
            let function = self.0.raw(vm);
            let environment = vm.upvalue_of(function, Function::environment_index(function)?).as_table()?;
            Some(Table(Root::new(&self.0.lua, vm, environment)))
        };
        self.0.lua.with_vm(find).ok()?
    }

    /// Gives it other global variables, without changing those of the functions around it. Returns
    /// whether it uses any.
    pub fn set_environment(&self, environment: Table) -> Result<bool> {
        // Only a closure can supply a variable that no other one shares.
        let holder = self.0.lua.load("return _ENV").set_environment(environment).into_function()?;
        self.0.lua.with_vm(|vm| {
            let (function, holder) = (self.0.raw(vm), holder.0.raw(vm).as_closure().expect("it is a chunk"));
            let upvalue = function.as_closure().zip(Function::environment_index(function));
            upvalue.map(|upvalue| vm.join_upvalues(upvalue, (holder, 0))).is_some()
        })
    }

    /// What `string.dump` gives. It is empty for a function that is not written in Lua.
    pub fn dump(&self, strip: bool) -> Vec<u8> {
        let dump = |function: vm::Value<'_>| {
            let definition = function.as_closure()?.definition();
            Some(moontide_bytecode::dump::dump(definition.chunk, definition.index, strip))
        };
        self.0.peek(dump).ok().flatten().unwrap_or_default()
    }
}

/// The body of a bound function. Its upvalues are a list of the callee and the bound arguments, and their number.
fn call_bound(call: &mut Call<'_>) -> vm::Result<Return> {
    // `debug.setupvalue` can put anything there.
    let bound = call.upvalue(0).as_table().zip(call.upvalue(1).as_int().filter(|&count| count > 0));
    let (bound, count) = bound.ok_or_else(|| call.error("the bound arguments are gone"))?;
    if !call.has_stack_room((count as usize).saturating_add(call.arg_count())) {
        return Err(call.error("stack overflow (too many arguments)"));
    }
    let callee = call.top();
    (1..=count).for_each(|index| _ = call.push(call.get_int(bound, index)));
    (1..=call.arg_count()).for_each(|n| _ = call.push(call.arg(n)));
    call.ret_call(callee)
}
