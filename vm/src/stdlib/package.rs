//! `require` and the `package` library (manual §6.3).
//!
//! Every function here that needs the `package` table has it as its upvalue.

use std::os::unix::ffi::OsStringExt;
use std::{env, fs};

use memchr::memmem;

use super::buffer::Buffer;
use super::io::with_descriptor;
use super::outcome::os_str;
use super::{load_file, new_library, registry_table};
use crate::{Call, HostFn, Result, Return, Str, Table, Tag, Throw, Value, Vm};

const NO_C_MODULES: &str = "C modules do not load";

/// Where LuaRocks and apt install, then the current directory.
const DEFAULT_PATH: &str = "/usr/local/share/lua/5.4/?.lua;/usr/local/share/lua/5.4/?/init.lua;\
    /usr/local/lib/lua/5.4/?.lua;/usr/local/lib/lua/5.4/?/init.lua;\
    /usr/share/lua/5.4/?.lua;/usr/share/lua/5.4/?/init.lua;\
    ./?.lua;./?/init.lua";

/// Searched only so that `require` can say why a module that is installed does not load.
fn default_c_path() -> String {
    let arch = env::consts::ARCH;
    format!(
        "/usr/local/lib/lua/5.4/?.so;/usr/lib/{arch}-linux-gnu/lua/5.4/?.so;/usr/lib/lua/5.4/?.so;\
        /usr/local/lib/lua/5.4/loadall.so;./?.so"
    )
}

pub(super) fn open(vm: &mut Vm) -> Result<Table> {
    let package = new_library(vm, &[("loadlib", loadlib, None), ("searchpath", searchpath, None)])?;
    let searchers = vm.heap.new_table();
    let functions: [HostFn; 4] = [search_preload, search_lua, search_c, search_c_root];
    for (key, function) in (1..).zip(functions) {
        let searcher = vm.new_function_with(function, &[package.into()]);
        vm.heap.set_int(searchers, key, searcher.into())?;
    }
    vm.set_named(package, "searchers", searchers)?;
    // The same key as in PUC Lua, where `lua -E` sets it.
    let use_environment = !vm.heap.get_named(vm.registry(), "LUA_NOENV").is_truthy();
    for (field, variable, default) in
        [("path", "LUA_PATH", DEFAULT_PATH), ("cpath", "LUA_CPATH", &default_c_path())]
    {
        let chosen = env::var_os(format!("{variable}_5_4")).or_else(|| env::var_os(variable));
        let chosen = chosen.filter(|_| use_environment).map(OsStringExt::into_vec);
        let path =
            vm.heap.new_string(with_default(chosen.as_deref().unwrap_or(b";;"), default.as_bytes()))?;
        vm.set_named(package, field, path)?;
    }
    let config = vm.heap.intern("/\n;\n?\n!\n-\n");
    vm.set_named(package, "config", config)?;
    for (field, key) in [("loaded", "_LOADED"), ("preload", "_PRELOAD")] {
        let table = registry_table(vm, key)?;
        vm.set_named(package, field, table)?;
    }
    let require = vm.new_function_with(require, &[package.into()]);
    vm.set_named(vm.globals(), "require", require)?;
    Ok(package)
}

/// `path` with `default` in place of its first `;;`.
fn with_default(path: &[u8], default: &[u8]) -> Vec<u8> {
    let Some(mark) = memmem::find(path, b";;") else { return path.to_vec() };
    let parts = [&path[..mark], default, &path[mark + 2..]];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(&b';')
}

fn require(call: &mut Call<'_>) -> Result<Return> {
    let name = call.string(1)?;
    let loaded = registry_table(call, "_LOADED")?;
    // A metamethod or a loader may take the table out of the registry.
    call.push(loaded);
    let module = call.index(loaded, name)?;
    if module.is_truthy() {
        return call.ret(module);
    }
    let (loader, origin) = find_loader(call, name)?;
    call.push(origin);
    let module = call.call_one(loader, &[name.into(), origin])?;
    if !module.is_nil() {
        call.set_index(loaded, name, module)?;
    }
    let mut module = call.index(loaded, name)?;
    if module.is_nil() {
        module = true.into();
        call.set_index(loaded, name, module)?;
    }
    call.ret_all(&[module, origin])
}

fn package_field(call: &mut Call<'_>, name: &str) -> Result<Value> {
    let (package, name) = (call.upvalue(0), call.heap.intern(name));
    call.index(package, name)
}

/// Asks each searcher in turn, and gives the loader and the value that goes with it.
fn find_loader(call: &mut Call<'_>, name: Str) -> Result<(Value, Value)> {
    let searchers = package_field(call, "searchers")?.as_table();
    let searchers = searchers.ok_or_else(|| call.error("'package.searchers' must be a table"))?;
    call.push(searchers);
    let mut reasons = Buffer::take(call);
    for searcher in (1..).map(|key| searchers.get_int(key)).take_while(|searcher| !searcher.is_nil()) {
        let slot = call.push_all(&[searcher, name.into()]);
        call.call(slot)?;
        let answer = call.slot(slot);
        if answer.is_function() {
            return Ok((answer, call.slot(slot + 1)));
        }
        if matches!(answer.tag(), Tag::Str | Tag::Int | Tag::Float) {
            reasons.add(call, b"\n\t")?;
            reasons.add_value(call, answer)?;
        }
        call.truncate(slot);
    }
    Err(call.error([b"module '", name.as_bytes(), b"' not found:", &reasons].concat()))
}

fn search_preload(call: &mut Call<'_>) -> Result<Return> {
    let (name, preload) = (call.string(1)?, registry_table(call, "_PRELOAD")?);
    let loader = call.index(preload, name)?;
    if loader.is_nil() {
        return call.ret_bytes([b"no field package.preload['", name.as_bytes(), b"']"].concat());
    }
    let origin = call.heap.intern(":preload:");
    call.ret_all(&[loader, origin.into()])
}

fn search_lua(call: &mut Call<'_>) -> Result<Return> {
    let name = call.bytes(1)?;
    let file = match find_module(call, name, "path")? {
        Ok(file) => file,
        Err(tried) => return call.ret(tried),
    };
    let env = call.globals().into();
    let loader =
        load_file(call, Some(&file), b"bt", env)?.map_err(|reason| load_error(call, name, &file, &reason))?;
    let origin = call.heap.new_string(file)?;
    call.ret_all(&[loader.into(), origin.into()])
}

fn search_c(call: &mut Call<'_>) -> Result<Return> {
    let name = call.bytes(1)?;
    match find_module(call, name, "cpath")? {
        Ok(file) => Err(load_error(call, name, &file, NO_C_MODULES.as_bytes())),
        Err(tried) => call.ret(tried),
    }
}

/// Looks for `a.b` in the library of `a`. Whether it is there cannot be known, so later searchers get their turn.
fn search_c_root(call: &mut Call<'_>) -> Result<Return> {
    let name = call.bytes(1)?;
    let Some(dot) = memchr::memchr(b'.', name) else { return call.ret_none() };
    match find_module(call, &name[..dot], "cpath")? {
        Ok(file) => call.ret_bytes(
            [b"no module '", name, b"' in file '", &file, b"': ", NO_C_MODULES.as_bytes()].concat(),
        ),
        Err(tried) => call.ret(tried),
    }
}

fn load_error(call: &mut Call<'_>, name: &[u8], file: &[u8], reason: &[u8]) -> Throw {
    call.error([b"error loading module '", name, b"' from file '", file, b"':\n\t", reason].concat())
}

fn loadlib(call: &mut Call<'_>) -> Result<Return> {
    call.string(1)?;
    call.string(2)?;
    let (message, stage) = (call.heap.intern(NO_C_MODULES), call.heap.intern("absent"));
    call.ret_all(&[Value::NIL, message.into(), stage.into()])
}

/// A file that can be read, or else a message that lists those that were tried.
type Found = std::result::Result<Vec<u8>, Str>;

fn find_module(call: &mut Call<'_>, name: &[u8], field: &str) -> Result<Found> {
    let path = package_field(call, field)?.as_str();
    let path = path.ok_or_else(|| call.error(format!("'package.{field}' must be a string")))?;
    search(call, name, path.as_bytes(), b".", b"/")
}

fn searchpath(call: &mut Call<'_>) -> Result<Return> {
    let (name, path) = (call.bytes(1)?, call.bytes(2)?);
    let (separator, directory) =
        (call.optional(3, &b"."[..], Call::bytes)?, call.optional(4, &b"/"[..], Call::bytes)?);
    match search(call, name, path, separator, directory)? {
        Ok(file) => call.ret_bytes(file),
        Err(tried) => call.ret_all(&[Value::NIL, tried.into()]),
    }
}

/// This may collect garbage, but only after it has copied its arguments.
fn search(vm: &mut Vm, name: &[u8], path: &[u8], separator: &[u8], directory: &[u8]) -> Result<Found> {
    let name = replace(vm, name, separator, directory)?;
    let files = replace(vm, path, b"?", &name)?;
    let mut tried = Buffer::take(vm);
    for file in files.split(|&byte| byte == b';') {
        vm.check_interrupt()?;
        if with_descriptor(vm, || fs::File::open(os_str(file)))?.is_ok() {
            return Ok(Ok(file.to_vec()));
        }
        let separator: &[u8] = if tried.is_empty() { b"" } else { b"\n\t" };
        for part in [separator, b"no file '", file, b"'"] {
            tried.add(vm, part)?;
        }
    }
    Ok(Err(tried.finish(vm)?))
}

fn replace(vm: &mut Vm, text: &[u8], old: &[u8], new: &[u8]) -> Result<Buffer> {
    let (mut replaced, mut copied) = (Buffer::take(vm), 0);
    if !old.is_empty() {
        for start in memmem::find_iter(text, old) {
            vm.check_interrupt()?;
            replaced.add(vm, &text[copied..start])?;
            replaced.add(vm, new)?;
            copied = start + old.len();
        }
    }
    replaced.add(vm, &text[copied..])?;
    Ok(replaced)
}

#[cfg(test)]
mod tests {
    #[test]
    fn two_semicolons_stand_for_the_default_path() {
        for (path, expected) in
            [("a", "a"), (";;", "D"), ("a;;", "a;D"), (";;b", "D;b"), ("a;;b;;", "a;D;b;;")]
        {
            assert_eq!(super::with_default(path.as_bytes(), b"D"), expected.as_bytes());
        }
    }
}
