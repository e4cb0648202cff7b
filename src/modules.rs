//! Giving a VM libraries and modules after it has been built.

use moontide_stdlib::{LOADED_KEY, PRELOAD_KEY, registry_table};

use crate::builder::StdLib;
use crate::convert::IntoLua;
use crate::error::Result;
use crate::handles::Function;
use crate::lua::Lua;
use crate::value::Value::Nil;

impl Lua {
    /// Opens more parts of the standard library, or opens some afresh.
    pub fn load_std_libs(&self, libraries: StdLib) -> Result<()> {
        self.operate((), |vm, slot| libraries.open(vm).map(|()| slot))
    }

    /// Makes `require(name)` give `module`. Scripts have `require` only with [`StdLib::PACKAGE`].
    ///
    /// ```
    /// use moontide::{Lua, StdLib};
    ///
    /// let lua = Lua::builder().libraries(StdLib::SAFE | StdLib::PACKAGE).build()?;
    /// lua.register_module("game", lua.create_table_from([("version", 3)])?)?;
    /// assert_eq!(lua.load("require('game').version").eval::<i64>()?, 3);
    /// # Ok::<(), moontide::Error>(())
    /// ```
    pub fn register_module(&self, name: &str, module: impl IntoLua) -> Result<()> {
        self.set_in_registry_table(LOADED_KEY, name, module)
    }

    /// Makes `require(name)` call `loader`, unless that module has been loaded.
    pub fn preload_module(&self, name: &str, loader: Function) -> Result<()> {
        self.set_in_registry_table(PRELOAD_KEY, name, loader)
    }

    /// Makes the next `require(name)` load the module again.
    pub fn unload_module(&self, name: &str) -> Result<()> {
        self.register_module(name, Nil)
    }

    fn set_in_registry_table(&self, table: &str, name: &str, value: impl IntoLua) -> Result<()> {
        self.operate((name, value), |vm, slot| {
            vm.raw_set(registry_table(vm, table)?, vm.slot(slot), vm.slot(slot + 1)).map(|()| slot)
        })
    }
}
