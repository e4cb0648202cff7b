//! `sink-copies`.

use expect_test::expect;

use crate::support::{check, check_unchanged};

fn used_in_two_arms(probability: f64, between: &str) -> String {
    format!(
        "graph
         b0:
           x = load.i64 1:0[p1 + 0]
           square = mul x, x
           first = eq p2, 1
           branch first, b1, b2 p={probability}
         b1:
           return square, 1
         b2:
           {between}
           second = eq p2, 2
           branch second, b3, b4 p={probability}
         b3:
           return square, 2
         b4:
           return 0, 0"
    )
}

#[test]
fn a_value_that_only_rare_arms_need_is_computed_in_each() {
    check(
        &["sink-copies"],
        &used_in_two_arms(0.1, ""),
        expect![[r#"
        graph
        b0:
          v1 = eq p2, 1
          branch v1, b1, b2 p=0.1
        b1:
          v2 = load.i64 m0, 1:0[p1 + 0]
          v3 = mul v2, v2
          return v3, 1
        b2:
          v4 = eq p2, 2
          branch v4, b3, b4 p=0.1
        b3:
          v5 = load.i64 m0, 1:0[p1 + 0]
          v6 = mul v5, v5
          return v6, 2
        b4:
          return 0, 0
    "#]],
    );
    check_unchanged(&["sink-copies"], &used_in_two_arms(0.9, ""));
}

#[test]
fn a_load_is_not_copied_below_a_store_that_may_change_it() {
    check(
        &["sink-copies"],
        &used_in_two_arms(0.1, "store.i64 1:0[p3 + 0], 5"),
        expect![[r#"
        graph
        b0:
          v1 = eq p2, 1
          v2 = load.i64 m0, 1:0[p1 + 0]
          branch v1, b1, b2 p=0.1
        b1:
          v3 = mul v2, v2
          return v3, 1
        b2:
          m4 = store.i64 m0, 1:0[p3 + 0], 5
          v5 = eq p2, 2
          branch v5, b3, b4 p=0.1
        b3:
          v6 = mul v2, v2
          return v6, 2
        b4:
          return 0, 0
    "#]],
    );
}
