//! `eliminate-stores`.

use expect_test::expect;

use crate::support::{check, check_unchanged};

const STORES: &[&str] = &["eliminate-stores"];

fn overwritten(between: &str) -> String {
    format!(
        "graph\nb0:\ns = state\nstore.i64 1:0[p1 + 0], 1\n{between}\nstore.i64 1:0[p1 + 0], 2\nreturn 0, 0"
    )
}

#[test]
fn an_overwritten_store_goes_unless_something_sees_it() {
    check(
        STORES,
        &overwritten("store.i64 1:0[p2 + 0], 3"),
        expect![[r#"
        graph
        b0:
          m1 = store.i64 m0, 1:0[p2 + 0], 3
          m2 = store.i64 m1, 1:0[p1 + 0], 2
          return 0, 0
    "#]],
    );
    check_unchanged(STORES, &overwritten("c = eq p2, 0\nguard c, s"));
    check_unchanged(STORES, &overwritten("x = load.i64 1:0[p2 + 0]\nstore.i64 2:0[p2 + 0], x"));
}

#[test]
fn a_barrier_on_a_new_object_goes_until_the_next_collection() {
    check(
        STORES,
        "graph
         b0:
           p = alloc size=16
           barrier p, 1, p1, true
           s = state p
           safepoint s
           barrier p, 2, p1, true
           return 0, 0",
        expect![[r#"
            graph
            b0:
              v1 = alloc size=16
              s2 = state v1
              m3 = safepoint m0, s2
              barrier v1, 2, p1, true
              return 0, 0
        "#]],
    );
}
