//! `form-selects`.

use expect_test::expect;

use crate::support::{check, check_unchanged};

const FORM: &[&str] = &["form-selects"];

/// `if p1 < p2 then a = <then> else a = p3 end`
fn diamond(probability: &str, then: &str) -> String {
    format!(
        "graph
         b0:
           c = lt p1, p2
           branch c, b1, b2 p={probability}
         b1:
           x = {then}
           jump b3
         b2:
           jump b3
         b3: merge b1, b2
           a = phi.i64 x, p3
           return a, 0"
    )
}

#[test]
fn a_small_diamond_becomes_a_select() {
    check(
        FORM,
        &diamond("0.4", "add p3, 1"),
        expect![[r#"
        graph
        b0:
          v1 = lt p1, p2
          v2 = add p3, 1
          v3 = select v1, v2, p3
          return v3, 0
    "#]],
    );
}

#[test]
fn predictable_costly_and_unsafe_diamonds_stay() {
    check_unchanged(FORM, &diamond("0.01", "add p3, 1"));
    check_unchanged(FORM, &diamond("0.4", "floor_div p3, 7"));
    check_unchanged(FORM, &diamond("0.4", "load.i64 1:0[p3 + 0], b1"));
}

#[test]
fn a_chain_of_tests_becomes_nested_selects() {
    let text = "graph
        b0:
          low = lt p1, 0
          branch low, b1, b2
        b1:
          jump b5
        b2:
          high = lt 255, p1
          branch high, b3, b4
        b3:
          jump b5
        b4:
          jump b5
        b5: merge b1, b3, b4
          clamped = phi.i64 0, 255, p1
          return clamped, 0";
    check(
        FORM,
        text,
        expect![[r#"
        graph
        b0:
          v1 = lt p1, 0
          v2 = lt 255, p1
          v3 = select v2, 255, p1
          v4 = select v1, 0, v3
          return v4, 0
    "#]],
    );
}
