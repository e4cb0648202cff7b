//! `unroll`.

use expect_test::expect;

use crate::loops::counted_loop;
use crate::support::{check, check_unchanged};

fn constant_loop(last: &str) -> String {
    counted_loop("", "x = load.i64 2:0[p3 + i*8 + 0]").replace("p1", "1").replace("p2", last)
}

#[test]
fn a_short_constant_loop_is_unrolled() {
    check(
        &["unroll", "eliminate-exits"],
        &constant_loop("3"),
        expect![[r#"
        graph
        b0:
          v1 = load.i64 m0, 2:0[p3 + 3*8 + 0]
          v2 = load.i64 m0, 2:0[p3 + 1*8 + 0]
          v3 = load.i64 m0, 2:0[p3 + 2*8 + 0]
          v4 = add v2, v3
          v5 = add v1, v4
          return v5, 0
    "#]],
    );
}

#[test]
fn other_loops_are_not_unrolled() {
    check_unchanged(&["unroll"], &constant_loop("9"));
    check_unchanged(&["unroll"], &constant_loop("p2"));
}
