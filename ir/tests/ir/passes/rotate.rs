//! `rotate`.

use expect_test::expect;

use crate::loops::{ELEMENT, WHILE_LOOP, counted_loop};
use crate::support::{check, check_unchanged};

#[test]
fn rotation_keeps_what_the_test_loaded() {
    let text = "graph with exit markers
        b0:
          jump b1
        b1: loop b0, b2
          i = phi.i64 0, next
          s = state i site=1
          exists = ne p1, 0
          g = guard exists, s reason=1
          x = load.i64 2:0[p1 + i*8 + 0], g
          more = ne x, 0
          branch more, b2, b3 p=0.9
        b2:
          next = add i, x
          jump b1
        b3:
          return i, 0";
    check(
        &["rotate", "eliminate-exits"],
        text,
        expect![[r#"
            graph
            b0:
              v1 = ne p1, 0
              jump b1
            b1: loop b0, b2
              v2 = phi.i64 0, v7
              s3 = state v2 site=1
              c4 = guard v1, s3 reason=1
              v5 = load.i64 m0, 2:0[p1 + v2*8 + 0], c4
              v6 = ne v5, 0
              v7 = add v2, v5
              branch v6, b2, b3 p=0.9
            b2:
              jump b1
            b3:
              return v2, 0
        "#]],
    );
}

#[test]
fn a_test_after_an_effect_or_at_the_bottom_is_not_rotated() {
    check_unchanged(&["rotate"], &WHILE_LOOP.replace("more = lt", "store.i64 3:0[p4 + 0], i\nmore = lt"));
    check_unchanged(&["rotate"], &counted_loop("", ELEMENT));
}
