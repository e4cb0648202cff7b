//! Conversions by way of serde.

use std::collections::BTreeMap;

use moontide::{ErrorKind, Lua, Result, SerializeOptions};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{eval, kind};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Empty,
    Circle(f64),
    Line(i32, Option<i32>),
    Group { members: Vec<Shape> },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Drawing {
    title: Option<String>,
    shapes: Vec<Shape>,
    layers: BTreeMap<u32, bool>,
}

fn read<T: serde::de::DeserializeOwned>(code: &str) -> Result<T> {
    let lua = Lua::new();
    lua.from_value(eval(&lua, code))
}

#[test]
fn data_survives_a_round_trip_and_reads_naturally() -> Result<()> {
    let lua = Lua::new();
    let shapes =
        vec![Shape::Empty, Shape::Circle(0.5), Shape::Line(1, None), Shape::Group { members: vec![] }];
    let drawing = Drawing { title: None, shapes, layers: BTreeMap::from([(1, true), (2, false)]) };
    lua.globals().set("d", lua.to_value(&drawing)?)?;
    lua.globals().set("null", lua.null())?;
    assert!(eval::<bool>(&lua, "d.title == null and d.shapes[1] == 'Empty' and d.shapes[2].Circle == 0.5"));
    assert_eq!(lua.from_value::<Drawing>(eval(&lua, "d"))?, drawing);
    Ok(())
}

#[test]
fn whole_floats_are_integers_and_unknown_fields_are_skipped() -> Result<()> {
    assert_eq!(read::<(u16, f64)>("{1e3, 2}")?, (1000, 2.0));
    assert!(read::<Drawing>("{shapes = {}, layers = {}, draw = print}")?.shapes.is_empty());
    Ok(())
}

#[test]
fn an_error_says_where() {
    for (code, message) in [
        ("{shapes = {'Empty', {Circle = print}}}", "shapes[2].Circle: invalid type: function, expected f64"),
        ("{shapes = {x = 1}}", "shapes: invalid type: map, expected a sequence"),
        ("{shapes = {'Empty', x = 4}}", "shapes: list expected, got a table with the key x"),
        ("{shapes = {{Line = {1, 2, 3}}}}", "shapes[1].Line: 2 values expected, got 3"),
        ("{shapes = {{}}}", "shapes[1]: a variant with contents is a table of exactly one key"),
        ("{shapes = {}}", "missing field `layers`"),
    ] {
        assert_eq!(read::<Drawing>(code).unwrap_err().message(), message);
    }
}

#[test]
fn cycles_and_exponential_sharing_are_refused() {
    #[derive(Debug, Deserialize)]
    struct Tree(Vec<Tree>);

    assert_eq!(read::<Tree>("local t = {} return {t, t}").unwrap().0.len(), 2);
    let cycle = read::<Tree>("local t = {} t[1] = t return t").unwrap_err();
    assert!(cycle.message().ends_with("tables are nested too deeply, or form a cycle"));
    let doubling = read::<Tree>("local t = {} for _ = 1, 60 do t = {t, t} end return t").unwrap_err();
    assert!(doubling.message().ends_with("shared tables stand for too many values"));
}

#[test]
fn scripts_can_write_nulls_and_empty_lists() -> Result<()> {
    let lua = Lua::new();
    lua.globals().set("null", lua.null())?;
    lua.globals().set("array", lua.array_metatable())?;
    let read = |code| lua.from_value::<serde_json::Value>(eval(&lua, code));
    let expected = json!([1, {"a": null}, {}, [], null]);
    assert_eq!(read("{1, {a = null}, {}, setmetatable({}, array), null}")?, expected);
    assert_eq!(kind(read("setmetatable({1, x = 4}, array)")), ErrorKind::Conversion);
    assert!(eval::<bool>(&lua, "getmetatable(setmetatable({}, array)) == false"));
    Ok(())
}

#[test]
fn options_give_plain_data() -> Result<()> {
    let lua = Lua::new();
    let plain = SerializeOptions::new()
        .set_array_metatable(false)
        .serialize_none_to_null(false)
        .serialize_unit_to_null(false);
    lua.globals().set("d", lua.to_value_with(&(None::<u8>, (), [3], json!({"a": null})), plain)?)?;
    assert!(eval::<bool>(
        &lua,
        "d[1] == nil and d[2] == nil and getmetatable(d[3]) == nil and not next(d[4])"
    ));
    Ok(())
}

#[test]
fn what_does_not_fit_is_an_error() {
    struct FloatKeys(&'static [f64]);
    impl Serialize for FloatKeys {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_map(self.0.iter().map(|key| (key, true)))
        }
    }

    let lua = Lua::new();
    assert_eq!(kind(lua.to_value(&FloatKeys(&[f64::NAN]))), ErrorKind::Conversion);
    assert_eq!(kind(lua.to_value(&FloatKeys(&[0.0, -0.0]))), ErrorKind::Conversion);
    assert_eq!(kind(read::<f32>("1e39")), ErrorKind::Conversion);
    assert_eq!(kind(read::<i64>("0.5")), ErrorKind::Conversion);
    assert_eq!(kind(read::<Vec<i64>>("{1, [3] = 3}")), ErrorKind::Conversion);
    assert_eq!(read::<Vec<Option<i64>>>("{1, [3] = 3}").unwrap(), [Some(1), None, Some(3)]);
    assert_eq!(kind(Lua::new().from_value::<Vec<i64>>(eval(&lua, "{}"))), ErrorKind::ForeignHandle);
}

#[test]
fn the_deepest_value_that_is_written_can_be_read() {
    let lua = Lua::new();
    let (mut shape, mut depth) = (Shape::Empty, 0);
    while let Ok(value) = lua.to_value(&shape) {
        assert_eq!(lua.from_value::<Shape>(value).unwrap(), shape);
        (shape, depth) = (Shape::Group { members: vec![shape] }, depth + 1);
    }
    // Each group is three tables.
    assert_eq!(depth, 128 / 3 + 1);
}
