//! Where the lifter emits a routine of the heap inline, the two must give the same result.

use moontide_heap::table::TableObject;
use moontide_heap::{Field, Table};
use moontide_jit::{Config, Mode};
use moontide_stdlib::Library;
use moontide_vm::Vm;

/// Runs a chunk that returns a table, and describes that. In eager mode, the chunk must have been compiled.
fn run<T>(source: &str, mode: Mode, describe: impl FnOnce(Table) -> T) -> T {
    // SAFETY: no value leaves this function.
    let mut vm = unsafe { Vm::new(Some(0)) };
    for library in [Library::Base, Library::String] {
        library.open(&vm).unwrap();
    }
    let jit = moontide_jit::attach(&mut vm, Config { mode, ..Config::default() });
    let slot = vm.load(source.as_bytes(), b"=twins", b"t", vm.globals().into()).ok().unwrap().ok().unwrap();
    if vm.protected_call(slot, None).is_err() {
        panic!("{}", String::from_utf8_lossy(vm.slot(slot).as_str().unwrap().as_bytes()));
    }
    let stats = jit.stats();
    assert_eq!((stats.compilations != 0, stats.declined), (mode == Mode::Eager, 0), "{source}");
    // SAFETY: the table stays on the stack, and nothing is allocated while it is read.
    describe(unsafe { vm.machine() }.slot(slot).as_table().unwrap())
}

fn read<T>(table: Table, field: Field<T>) -> T {
    // SAFETY: every descriptor here is one of a table's, and its type is plain data.
    unsafe { ((table.address() + field.offset) as *const T).read() }
}

/// All that construction sets in a table's object, with its buffers as offsets, and its first elements.
fn layout(table: Table) -> impl PartialEq + std::fmt::Debug {
    let offset = |buffer: usize| (buffer != 0).then(|| buffer.wrapping_sub(table.address()));
    (
        (read(table, TableObject::SHAPE), read(table, TableObject::METATABLE)),
        (read(table, TableObject::OVERFLOW), offset(read(table, TableObject::EXTRA) as usize)),
        (read(table, TableObject::CAPACITY), offset(read(table, TableObject::ELEMENTS) as usize)),
        (read(table, TableObject::END), read(table, TableObject::KINDS)),
        [0, 1, 2, 3].map(|index| table.get_int(index).tag()),
    )
}

#[test]
fn compiled_constructors_lay_tables_out_as_the_heap_does() {
    let bodies = [
        "local t = {}",
        "local t = {n}",
        "local t = {n, 0.5, true}",
        "local t = {n, nil, n}",
        "local t = {x = n, y = nil}",
        "local t = {n, n, x = n}",
        "local t = {a = n, b = n, c = n, d = n, e = n, f = n, g = n, h = n, i = n}",
        // These learn to leave room.
        "local t = {x = n}; t.y = n",
        "local t = {}; t[1] = n; t[2] = n",
    ];
    for body in bodies {
        let source = format!(
            "local function make(n) {body}; return t end
             local made = {{}}
             for n = 1, 100 do made[n] = make(n) end
             return made[100]"
        );
        assert_eq!(run(&source, Mode::Eager, layout), run(&source, Mode::Off, layout), "{body}");
    }
}

/// `next` walks the entries without hashing, so it tells what each search must find.
#[test]
fn compiled_searches_find_what_a_dictionary_holds() {
    let source = r#"
        local function get(t, key) return t[key] end
        local function set(t, key, value) t[key] = value end
        local objects = {}
        for i = 1, 600 do objects[i] = {i} end
        local function name(i)
          return KEYS_ARE_TABLES and objects[i] or i % 7 == 0 and ("long"):rep(20) .. i or "key" .. i
        end
        local function check(t, size)
          local held = {}
          for key, value in next, t do
            if type(key) == "table" then held[key[1]] = value end
            if type(key) == "string" then held[tonumber(key:match("%d+"))] = value end
          end
          for i = 1, 2 * size do assert(get(t, name(i)) == held[i], name(i)) end
          return held
        end
        for _, size in ipairs {1, 2, 7, 8, 9, 64, 300} do
          local t = {[0.5] = "other keys share the chains", [true] = 1, [-1] = 1}
          for i = 1, size do rawset(t, name(i), i) end
          check(t, size)
          for i = 1, size, 3 do rawset(t, name(i), nil) end
          -- This turns the keys of the removed entries into dead ones.
          collectgarbage()
          check(t, size)
          for i = 1, size do set(t, name(i), -i) end
          local held = check(t, size)
          for i = 1, size do assert(held[i] == -i, name(i)) end
        end
        return {}
    "#;
    for mode in [Mode::Off, Mode::Eager] {
        for are_tables in ["false", "true"] {
            run(&source.replace("KEYS_ARE_TABLES", are_tables), mode, drop);
        }
    }
}
