//! Conversions under a deadline, under a memory limit and on a small native stack.

use std::collections::BTreeMap;
use std::time::Instant;

use moontide::{ErrorKind, FromLua, IntoLua, Lua, Result, Table, Value, Variadic};

use crate::eval;

/// Sixty tables that stand for 2^60.
const DOUBLING: &str = "local t = {} for _ = 1, 60 do t = {t, t} end return t";
const CYCLE: &str = "local t = {} t[1] = t return t";
const CHAIN: &str = "local t = {} for _ = 1, 1e5 do t = {t} end return t";
const ONE_STRING: &str = "local t, s = {}, ('x'):rep(1 << 20) for i = 1, 1e4 do t[i] = s end return t";

/// Recurses through the conversion of `Vec`.
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Tree(Vec<Tree>);

impl FromLua for Tree {
    fn from_lua(value: Value, lua: &Lua) -> Result<Tree> {
        Vec::from_lua(value, lua).map(Tree)
    }
}

impl IntoLua for &Tree {
    fn into_lua(self, lua: &Lua) -> Result<Value> {
        Vec::from_iter(&self.0).into_lua(lua)
    }
}

/// Recurses through `Table::get` alone.
struct Node {
    _children: Box<[Option<Node>; 2]>,
}

impl FromLua for Node {
    fn from_lua(value: Value, lua: &Lua) -> Result<Node> {
        let table = Table::from_lua(value, lua)?;
        Ok(Node { _children: Box::new([table.get(1)?, table.get(2)?]) })
    }
}

struct Index {
    _children: BTreeMap<i64, Index>,
}

impl FromLua for Index {
    fn from_lua(value: Value, lua: &Lua) -> Result<Index> {
        Ok(Index { _children: FromLua::from_lua(value, lua)? })
    }
}

/// serde buffers this, and then recurses through the buffer by itself.
#[cfg(feature = "serde")]
#[derive(serde::Deserialize)]
#[serde(untagged)]
#[expect(dead_code)]
enum Untagged {
    List(Vec<Untagged>),
    Map(BTreeMap<String, Untagged>),
}

fn failure<T>(outcome: Result<T>) -> Option<ErrorKind> {
    outcome.err().map(|error| error.kind())
}

/// Asserts that every way of reading nested tables ends as `expected`.
#[track_caller]
fn assert_reads(lua: &Lua, value: &Value, expected: Option<ErrorKind>) {
    assert_eq!(failure(Tree::from_lua(value.clone(), lua)), expected);
    assert_eq!(failure(Node::from_lua(value.clone(), lua)), expected);
    assert_eq!(failure(Index::from_lua(value.clone(), lua)), expected);
    #[cfg(feature = "serde")]
    {
        assert_eq!(failure(lua.from_value::<Tree>(value.clone())), expected);
        assert_eq!(failure(lua.from_value::<Untagged>(value.clone())), expected);
        assert_eq!(failure(lua.from_value::<serde_json::Value>(value.clone())), expected);
    }
}

#[track_caller]
fn assert_writes(lua: &Lua, tree: &Tree, expected: Option<ErrorKind>) {
    assert_eq!(failure(tree.into_lua(lua)), expected);
    #[cfg(feature = "serde")]
    assert_eq!(failure(lua.to_value(tree)), expected);
}

fn bush(depth: u32) -> Tree {
    Tree((0..depth.min(2)).map(|_| bush(depth - 1)).collect())
}

#[test]
fn the_deadline_ends_all_but_small_conversions() -> Result<()> {
    let lua = Lua::new();
    let (huge, small) = (eval(&lua, DOUBLING), eval(&lua, "{{}, {{}}}"));
    lua.set_deadline(Some(Instant::now()))?;
    assert_reads(&lua, &huge, Some(ErrorKind::Timeout));
    assert_reads(&lua, &small, None);
    assert_writes(&lua, &bush(12), Some(ErrorKind::Timeout));
    assert_writes(&lua, &bush(3), None);
    assert_eq!(failure(lua.create_table_from(std::iter::repeat((1, 1)))), Some(ErrorKind::Timeout));
    Ok(())
}

#[test]
fn the_memory_limit_counts_what_is_read() -> Result<()> {
    let lua = Lua::builder().memory_limit(4 << 20).build()?;
    assert_reads(&lua, &eval(&lua, DOUBLING), Some(ErrorKind::Memory));
    let strings: Value = eval(&lua, ONE_STRING);
    assert_eq!(failure(Vec::<String>::from_lua(strings.clone(), &lua)), Some(ErrorKind::Memory));
    #[cfg(feature = "serde")]
    assert_eq!(failure(lua.from_value::<Vec<String>>(strings.clone())), Some(ErrorKind::Memory));
    let unpacked = lua.load("return table.unpack(...)").call::<Variadic<String>>(&strings);
    assert_eq!(failure(unpacked), Some(ErrorKind::Memory));

    // Handles copy nothing, and each conversion is counted afresh.
    for _ in 0..20 {
        assert_eq!(Vec::<Value>::from_lua(strings.clone(), &lua)?.len(), 10_000);
    }
    Ok(())
}

#[test]
fn the_memory_limit_counts_what_is_written() -> Result<()> {
    let lua = Lua::builder().memory_limit(1 << 20).build()?;
    assert_writes(&lua, &bush(17), Some(ErrorKind::Memory));
    for _ in 0..20 {
        assert_writes(&lua, &bush(10), None);
    }
    Ok(())
}

#[test]
fn sharing_and_holes_are_bounded_without_any_limit() {
    let lua = Lua::new();
    assert_reads(&lua, &eval(&lua, DOUBLING), Some(ErrorKind::Conversion));
    let sparse = lua.load("{[math.maxinteger] = 1}").eval::<Vec<Option<i64>>>();
    assert_eq!(failure(sparse), Some(ErrorKind::Conversion));
    let grid = "local row, t = {}, {} for i = 1, 1000 do row[i], t[i] = i, row end return t";
    assert_eq!(eval::<Vec<Vec<i64>>>(&lua, grid)[999][999], 1000);
}

#[test]
fn depth_and_cycles_never_overflow_the_stack() {
    let mut deep = (0..100_000).fold(Tree(Vec::new()), |inner, _| Tree(vec![inner]));
    for kibibytes in [128, 2048] {
        let body = || {
            let lua = Lua::new();
            assert_reads(&lua, &eval(&lua, CYCLE), Some(ErrorKind::Conversion));
            assert_reads(&lua, &eval(&lua, CHAIN), Some(ErrorKind::Conversion));
            assert_reads(&lua, &eval(&lua, "local t = {} for _ = 1, 120 do t = {t} end return t"), None);
            assert_writes(&lua, &deep, Some(ErrorKind::Conversion));
            #[cfg(feature = "serde")]
            {
                // The deepest data that serde is let to buffer must also be safe to replay.
                let mut value: Value = eval(&lua, "{}");
                while lua.from_value::<Untagged>(value.clone()).is_ok() {
                    value = [value].into_lua(&lua).unwrap();
                }

                #[derive(serde::Deserialize)]
                struct Endless(#[expect(dead_code)] Option<Box<Endless>>);
                assert_eq!(failure(lua.from_value::<Endless>(value)), Some(ErrorKind::Conversion));
            }
        };
        std::thread::scope(|scope| {
            std::thread::Builder::new().stack_size(kibibytes << 10).spawn_scoped(scope, body).unwrap();
        });
    }
    // Its destructor would recurse.
    while let Some(inner) = deep.0.pop() {
        deep = inner;
    }
}
