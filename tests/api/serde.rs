//! Conversions by way of serde.

use std::collections::BTreeMap;

use moontide::{Lua, Result};
use serde::{Deserialize, Serialize};

use crate::eval;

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
    assert!(eval::<bool>(&lua, "d.title == nil and d.shapes[1] == 'Empty' and d.shapes[2].Circle == 0.5"));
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
