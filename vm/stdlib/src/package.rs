//! `require` and the `package` library (manual §6.3).
//!
//! Every function here that needs the `package` table has it as its upvalue.

use std::os::unix::ffi::OsStringExt;
use std::{env, fs};

use memchr::memmem;
use moontide_vm::{Buffer, Call, HostFn, Result, Return, Str, Table, Throw, Value, Vm};

use super::io::with_descriptor;
use super::native::{Linking, native_code};
use super::outcome::os_str;
use super::{load_file, new_library, registry_table};

const NO_C_MODULES: &str = "C modules do not load in this host";

/// Where LuaRocks and apt install, then the current directory.
const DEFAULT_PATH: &str = "/usr/local/share/lua/5.4/?.lua;/usr/local/share/lua/5.4/?/init.lua;\
    /usr/local/lib/lua/5.4/?.lua;/usr/local/lib/lua/5.4/?/init.lua;\
    /usr/share/lua/5.4/?.lua;/usr/share/lua/5.4/?/init.lua;\
    ./?.lua;./?/init.lua";

/// Where LuaRocks and apt install, then the current directory.
fn default_c_path() -> String {
    let arch = env::consts::ARCH;
    format!(
        "/usr/local/lib/lua/5.4/?.so;/usr/lib/{arch}-linux-gnu/lua/5.4/?.so;/usr/lib/lua/5.4/?.so;\
        /usr/local/lib/lua/5.4/loadall.so;./?.so"
    )
}

pub(super) fn open(vm: &Vm) -> Result<Table<'_>> {
    let package = new_library(vm, &[("loadlib", loadlib, None), ("searchpath", searchpath, None)])?;
    let searchers = vm.new_table();
    let functions: [HostFn; 4] = [search_preload, search_lua, search_c, search_c_root];
    for (key, function) in (1..).zip(functions) {
        let searcher = vm.new_function_with(function, &[package.into()]);
        vm.set_int(searchers, key, searcher)?;
    }
    vm.set_named(package, "searchers", searchers)?;
    // The same key as in PUC Lua, where `lua -E` sets it.
    let use_environment = !vm.get_named(vm.registry(), "LUA_NOENV").is_truthy();
    for (field, variable, default) in
        [("path", "LUA_PATH", DEFAULT_PATH), ("cpath", "LUA_CPATH", &default_c_path())]
    {
        let chosen = env::var_os(format!("{variable}_5_4")).or_else(|| env::var_os(variable));
        let chosen = chosen.filter(|_| use_environment).map(OsStringExt::into_vec);
        let path = vm.new_string(with_default(chosen.as_deref().unwrap_or(b";;"), default.as_bytes()))?;
        vm.set_named(package, field, path)?;
    }
    let config = vm.intern("/\n;\n?\n!\n-\n");
    vm.set_named(package, "config", config)?;
    for (field, key) in [("loaded", crate::LOADED_KEY), ("preload", crate::PRELOAD_KEY)] {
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
    // A metamethod or a loader may take the table out of the registry.
    let loaded = call.keep(call.push(registry_table(call, crate::LOADED_KEY)?));
    let module = call.index(loaded, name)?.push(call)?;
    if call.slot(module).is_truthy() {
        return call.ret_from(module);
    }
    let slot = find_loader(call, name)?;
    let (origin, loader) = (call.keep(slot + 1), call.keep(slot));
    let module = call.prepare_call(loader, &[name.into(), origin]).push(call)?;
    if !call.slot(module).is_nil() {
        call.set_index(loaded, name, call.slot(module))?.run(call)?;
    }
    let module = call.index(loaded, name)?.push(call)?;
    if call.slot(module).is_nil() {
        call.set_index(loaded, name, true)?.run(call)?;
        return call.ret_all(&[true.into(), origin]);
    }
    call.ret_all(&[call.slot(module), origin])
}

fn package_field<'a>(call: &mut Call<'a>, name: &str) -> Result<Value<'a>> {
    let slot = call.index(call.upvalue(0), call.intern(name))?.push(call)?;
    Ok(call.keep(slot))
}

/// Asks each searcher in turn. Gives the slot of the loader, which the value that goes with it follows.
fn find_loader(call: &mut Call<'_>, name: Str<'_>) -> Result<usize> {
    let searchers = package_field(call, "searchers")?.as_table();
    let searchers = searchers.ok_or_else(|| call.error("'package.searchers' must be a table"))?;
    let mut reasons = Buffer::take(call);
    for key in 1.. {
        let searcher = call.get_int(searchers, key);
        if searcher.is_nil() {
            break;
        }
        let slot = call.push_all(&[searcher, name.into()]);
        call.call(slot)?;
        let answer = call.slot(slot);
        if answer.is_function() {
            return Ok(slot);
        }
        if answer.is_text() {
            reasons.add(call, b"\n\t")?;
            reasons.add_value(call, answer)?;
        }
        call.truncate(slot);
    }
    Err(call.error([b"module '", name.as_bytes(), b"' not found:", &reasons].concat()))
}

fn search_preload(call: &mut Call<'_>) -> Result<Return> {
    let name = call.string(1)?;
    let loader = call.index(registry_table(call, crate::PRELOAD_KEY)?, name)?.push(call)?;
    if call.slot(loader).is_nil() {
        return call.ret_bytes([b"no field package.preload['", name.as_bytes(), b"']"].concat());
    }
    call.push(call.intern(":preload:"));
    call.ret_from(loader)
}

fn search_lua(call: &mut Call<'_>) -> Result<Return> {
    let name = call.bytes(1)?;
    let file = match find_module(call, name, "path")? {
        Ok(file) => file,
        Err(tried) => return call.ret_bytes(&*tried),
    };
    let env = call.push(call.globals());
    load_file(call, Some(&file), b"bt", env)?.map_err(|reason| load_error(call, name, &file, &reason))?;
    ret_loader(call, &file)
}

fn link(vm: &Vm, file: &[u8], symbol: &[u8]) -> Result<Linking> {
    native_code(vm)
        .map_or(Ok(Linking::NoLibrary(NO_C_MODULES.into())), |native| (native.link)(vm, file, symbol))
}

/// Finds the function that opens the module `name`. Of a name with a hyphen, either side may stand for it.
fn link_module(vm: &Vm, file: &[u8], name: &[u8]) -> Result<Linking> {
    let link_part = |part: &[u8]| {
        let symbol = b"luaopen_".iter().chain(part).map(|&byte| if byte == b'.' { b'_' } else { byte });
        link(vm, file, &symbol.collect::<Vec<u8>>())
    };
    let Some(hyphen) = memchr::memchr(b'-', name) else { return link_part(name) };
    match link_part(&name[..hyphen])? {
        Linking::NoFunction(_) => link_part(&name[hyphen + 1..]),
        linking => Ok(linking),
    }
}

/// Returns the function that has just been pushed, and its file.
fn ret_loader(call: &Call<'_>, file: &[u8]) -> Result<Return> {
    call.ret_from(call.push(call.new_string(file)?) - 1)
}

fn search_c(call: &mut Call<'_>) -> Result<Return> {
    let name = call.bytes(1)?;
    let file = match find_module(call, name, "cpath")? {
        Ok(file) => file,
        Err(tried) => return call.ret_bytes(&*tried),
    };
    match link_module(call, &file, name)? {
        Linking::Done => ret_loader(call, &file),
        Linking::NoLibrary(reason) | Linking::NoFunction(reason) => {
            Err(load_error(call, name, &file, &reason))
        }
    }
}

/// Looks for `a.b` in the library of `a`.
fn search_c_root(call: &mut Call<'_>) -> Result<Return> {
    let name = call.bytes(1)?;
    let Some(dot) = memchr::memchr(b'.', name) else { return call.ret_none() };
    let file = match find_module(call, &name[..dot], "cpath")? {
        Ok(file) => file,
        Err(tried) => return call.ret_bytes(&*tried),
    };
    let absence = [b"no module '", name, b"' in file '", &file, b"'"].concat();
    match link_module(call, &file, name)? {
        Linking::Done => ret_loader(call, &file),
        Linking::NoFunction(_) => call.ret_bytes(absence),
        // Whether the module is there cannot be known, so later searchers get their turn.
        Linking::NoLibrary(reason) if native_code(call).is_none() => {
            call.ret_bytes([&absence[..], b": ", &reason].concat())
        }
        Linking::NoLibrary(reason) => Err(load_error(call, name, &file, &reason)),
    }
}

fn load_error(call: &Call<'_>, name: &[u8], file: &[u8], reason: &[u8]) -> Throw {
    call.error([b"error loading module '", name, b"' from file '", file, b"':\n\t", reason].concat())
}

fn loadlib(call: &mut Call<'_>) -> Result<Return> {
    let (reason, stage) = match link(call, call.bytes(1)?, call.bytes(2)?)? {
        Linking::Done => return call.ret_from(call.top() - 1),
        Linking::NoLibrary(reason) => (reason, if native_code(call).is_some() { "open" } else { "absent" }),
        Linking::NoFunction(reason) => (reason, "init"),
    };
    call.ret_all(&[Value::NIL, call.new_string(reason)?.into(), call.intern(stage).into()])
}

/// A file that can be read, or else a message that lists those that were tried.
type Found = std::result::Result<Vec<u8>, Buffer>;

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
        Err(tried) => call.ret_all(&[Value::NIL, call.new_string(&*tried)?.into()]),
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
    Ok(Err(tried))
}

fn replace(vm: &Vm, text: &[u8], old: &[u8], new: &[u8]) -> Result<Buffer> {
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
