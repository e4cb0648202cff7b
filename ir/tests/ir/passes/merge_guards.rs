//! `merge-guards`.

use expect_test::expect;

use crate::support::{check, check_unchanged};

fn guards_around(middle: &str) -> String {
    format!(
        "graph
         b0:
           s = state
           n = load.u32 1:0[p3 + 8]
           one = lt_u 1, n
           guard one, s reason=1
           other = ne p2, 9
           {middle}
           three = lt_u 3, n
           guard three, s reason=2
           return n, 0"
    )
}

#[test]
fn the_stricter_of_two_guards_comes_first() {
    check(
        &["merge-guards", "eliminate-conditions"],
        &guards_around("guard other, s"),
        expect![[r#"
        graph
        b0:
          v1 = load.u32 m0, 1:0[p3 + 8]
          v2 = lt_u 3, v1
          s3 = state
          guard v2, s3 reason=2
          v4 = ne p2, 9
          guard v4, s3
          return v1, 0
    "#]],
    );
}

#[test]
fn guards_stay_apart_across_an_effect_or_another_way_out() {
    for middle in [
        "store.i64 2:0[p3 + 16], p2",
        "t = state p2\n guard other, t",
        "branch other, b1, b2\n b1:\n return 0, 0\n b2:",
    ] {
        check_unchanged(&["merge-guards"], &guards_around(middle));
    }
}
