//! Rust values to Lua and back.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt::Debug;
use std::path::PathBuf;

use moontide::{ErrorKind, FromLua, Function, IntoLua, LightUserData, Lua, LuaString, Result, Table, Value};

use crate::{eval, fail, kind};

#[track_caller]
fn round_trip<T: IntoLua + FromLua + Clone + PartialEq + Debug>(value: T) {
    let lua = Lua::new();
    let echo: Function = eval(&lua, "function(x) collectgarbage() return x end");
    assert_eq!(echo.call::<T>(value.clone()).unwrap(), value);
    assert_eq!(T::from_lua(value.clone().into_lua(&lua).unwrap(), &lua).unwrap(), value);
}

#[test]
fn usual_types_survive_a_round_trip() {
    round_trip(i64::MIN);
    round_trip(u32::MAX);
    round_trip(-1.5f32);
    round_trip(false);
    round_trip('é');
    round_trip("long ".repeat(5000));
    round_trip(PathBuf::from("a/b"));
    round_trip(LightUserData(0x1000));
    round_trip(None::<i8>);
    round_trip([Some(1), Some(2)]);
    round_trip(vec![None, None, Some(3)]);
    round_trip(BTreeSet::from([1, 2]));
    round_trip(vec![vec!["a".to_owned()], vec![]]);
    round_trip(HashMap::from([("a".to_owned(), 1), ("b".to_owned(), 2)]));
    round_trip(BTreeMap::from([(0, true), (9, false)]));
    round_trip(BTreeSet::from([3, 4]));
}

#[test]
fn numbers_coerce_but_never_lose_their_value() -> Result<()> {
    let lua = Lua::new();
    assert_eq!(eval::<(u8, i64, f64, String)>(&lua, "2.0, '0x10', 3, 1.5"), (2, 16, 3.0, "1.5".into()));
    for code in ["1.5", "256", "-1", "'x'", "nil"] {
        assert_eq!(kind(lua.load(code).eval::<u8>()), ErrorKind::Conversion, "{code}");
    }
    assert_eq!(kind(u64::MAX.into_lua(&lua)), ErrorKind::Conversion);
    assert_eq!(kind(lua.load("2^63").eval::<i64>()), ErrorKind::Conversion);
    assert_eq!(kind(lua.load("1e39").eval::<f32>()), ErrorKind::Conversion);
    assert_eq!(eval::<(f32, f32)>(&lua, "0.1, math.huge"), (0.1, f32::INFINITY));
    assert_eq!(kind(lua.load("{1, 2, 3}").eval::<[i64; 2]>()), ErrorKind::Conversion);
    Ok(())
}

#[track_caller]
fn refusal<T: FromLua + Debug>(code: &str) -> String {
    let error = Lua::new().load(code).eval::<T>().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Conversion);
    error.to_string()
}

#[test]
fn a_set_is_a_list_of_members_or_a_table_of_booleans() {
    let lua = Lua::new();
    for code in ["{'root', 'admin', 'root'}", "{root = true, admin = true, guest = false}"] {
        assert_eq!(eval::<HashSet<String>>(&lua, code), HashSet::from(["root".into(), "admin".into()]));
    }
    assert_eq!(eval::<BTreeSet<i64>>(&lua, "{7, 5}"), BTreeSet::from([5, 7]));
    assert_eq!(eval::<BTreeSet<i64>>(&lua, "{}"), BTreeSet::new());
    for code in ["{'root', admin = true}", "{root = 1}"] {
        assert_eq!(
            refusal::<BTreeSet<String>>(code),
            "list or table of booleans expected, got another table"
        );
    }
}

#[test]
fn a_collection_takes_the_whole_table_or_fails() {
    assert_eq!(refusal::<Vec<i64>>("{1, 2, x = 4}"), "list expected, got a table with the key x");
    assert_eq!(refusal::<[i64; 1]>("{[0] = 0, 1}"), "list expected, got a table with the key [0]");
    assert_eq!(refusal::<Box<[i64]>>("{1, nil, 3}"), "number expected, got nil");
    let collision = "two keys of the table are equal in Rust";
    assert_eq!(refusal::<HashMap<String, i64>>("{[1] = 1, ['1'] = 2}"), collision);
    assert_eq!(refusal::<BTreeMap<i64, i64>>("{[16] = 1, ['0x10'] = 2}"), collision);
    assert_eq!(refusal::<BTreeSet<String>>("{[1] = true, ['1'] = true}"), collision);
}

#[test]
fn a_table_takes_the_whole_collection_or_fails() -> Result<()> {
    let lua = Lua::new();
    assert_eq!(kind(vec![Some(1), None].into_lua(&lua)), ErrorKind::Conversion);
    assert_eq!(kind(HashMap::from([("a", None::<i64>)]).into_lua(&lua)), ErrorKind::Conversion);
    let with_null = vec![Value::Integer(1), Value::NULL].into_lua(&lua)?;
    assert_eq!(Vec::<Option<i64>>::from_lua(with_null, &lua)?, [Some(1), None]);
    assert_eq!(lua.create_sequence_from([Some(1), None])?.raw_len(), 1);
    Ok(())
}

#[test]
fn importing_the_traits_hides_no_method() {
    #[expect(unused_imports, reason = "being in scope is what is tested")]
    use moontide::{FromLuaMulti, IntoLuaMulti};

    trait Own: Sized {
        fn push_all(&self) -> bool {
            true
        }
        fn from_raw() -> bool {
            true
        }
        fn from_values() -> bool {
            true
        }
    }
    impl Own for i64 {}

    let (mut list, mut text, mut path) = (vec![1], String::from("a"), PathBuf::from("a"));
    list.push(2);
    text.push('b');
    path.push("b");
    assert_eq!((list, &*text, path), (vec![1, 2], "ab", "a/b".into()));
    assert!(1i64.push_all() && i64::from_raw() && i64::from_values());
}

#[test]
fn strings_are_bytes() -> Result<()> {
    let lua = Lua::new();
    let bytes: LuaString = eval(&lua, r"'a\0\xff'");
    assert_eq!(*bytes.as_bytes(), *b"a\0\xff");
    assert!(bytes.to_str().is_err());
    assert_eq!(bytes.to_string_lossy(), "a\0\u{fffd}");
    assert_eq!(lua.create_string("x".repeat(100))?, eval::<LuaString>(&lua, "('x'):rep(100)"));
    assert_eq!(lua.tostring(2.0)?, "2.0");
    assert_eq!(lua.create_string("é")?.to_str()?, "é");
    Ok(())
}

#[test]
fn equal_strings_are_one_key() {
    let lua = Lua::new();
    #[expect(clippy::mutable_key_type, reason = "a string's bytes never change")]
    let keys: HashSet<LuaString> = (0..2).map(|_| eval(&lua, "('x'):rep(100)")).collect();
    assert_eq!(keys.len(), 1);
}

#[test]
fn a_result_becomes_values_or_nil_and_a_message() -> Result<()> {
    let lua = Lua::new();
    let halve = lua.create_function(|_, n: i64| Ok(if n % 2 == 0 { Ok(n / 2) } else { Err("odd") }))?;
    assert_eq!(halve.call::<(Option<i64>, Option<String>)>(4)?, (Some(2), None));
    assert_eq!(halve.call::<(Option<i64>, Option<String>)>(3)?, (None, Some("odd".into())));
    Ok(())
}

#[test]
fn a_bad_argument_reads_like_the_standard_librarys() -> Result<()> {
    let lua = Lua::new();
    lua.globals().set("f", lua.create_function(|_, _: (i64, Table)| Ok(()))?)?;
    assert_eq!(
        fail(&lua, "f(1, 2)").message(),
        "test:1: bad argument #2 to 'f' (table expected, got number)"
    );
    let message = "test:1: bad argument #1 to 'f' (number has no integer representation)";
    assert_eq!(fail(&lua, "f(0.5)").message(), message);
    Ok(())
}

#[derive(Clone, Debug, PartialEq)]
struct Point(i64, i64);

impl IntoLua for Point {
    fn into_lua(self, lua: &Lua) -> Result<Value> {
        lua.gc_collect()?;
        lua.create_table_from([("x", self.0), ("y", self.1)]).map(Value::Table)
    }
}

impl FromLua for Point {
    fn from_lua(value: Value, lua: &Lua) -> Result<Point> {
        lua.gc_collect()?;
        let table = Table::from_lua(value, lua)?;
        Ok(Point(table.get("x")?, table.get("y")?))
    }
}

#[test]
fn conversions_may_collect_garbage_in_the_middle_of_a_list() -> Result<()> {
    let lua = Lua::new();
    let values = (Point(1, 2), "a".repeat(50), Point(3, 4), vec![Point(5, 6)]);
    let echo = lua.create_function(|_, values: (Point, String, Point, Vec<Point>)| Ok(values))?;
    assert_eq!(echo.call::<(Point, String, Point, Vec<Point>)>(values.clone())?, values);
    Ok(())
}
