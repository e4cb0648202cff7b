//! `thread-branches`.

use expect_test::expect;

use crate::support::{check, check_unchanged};

#[test]
fn edges_that_decide_a_branch_skip_it() {
    check(
        &["thread-branches"],
        "graph
         b0:
           first = lt p1, 5
           branch first, b1, b2
         b1:
           second = lt p2, 5
           chosen = select second, 2, 1
           store.i64 1:0[p3 + 0], p2
           jump b3
         b2:
           jump b3
         b3: merge b1, b2
           tag = phi.i64 chosen, 1
           x = phi.i64 p1, p2
           square = mul x, x
           field = load.i64 1:0[p4 + 0]
           truthy = lt_u 1, tag
           branch truthy, b4, b5
         b4:
           store.i64 1:0[p4 + 0], square
           jump b6
         b5:
           jump b6
         b6: merge b4, b5
           return square, field",
        expect![[r#"
            graph
            b0:
              v1 = lt p1, 5
              branch v1, b1, b4
            b1:
              m2 = store.i64 m0, 1:0[p3 + 0], p2
              v3 = lt p2, 5
              branch v3, b2, b3
            b2:
              v4 = mul p1, p1
              v5 = load.i64 m2, 1:0[p4 + 0]
              m6 = store.i64 m2, 1:0[p4 + 0], v4
              jump b6
            b3:
              jump b5
            b4:
              jump b5
            b5: merge b3, b4
              v7 = phi.i64 p1, p2
              m8 = phi.mem m2, m0
              v9 = mul v7, v7
              v10 = load.i64 m8, 1:0[p4 + 0]
              jump b6
            b6: merge b2, b5
              m11 = phi.mem m6, m8
              v12 = phi.i64 v4, v9
              v13 = phi.i64 v5, v10
              return v12, v13
        "#]],
    );
}

#[test]
fn a_store_between_the_merge_and_the_branch_is_not_copied() {
    check_unchanged(
        &["thread-branches"],
        "graph
         b0:
           first = lt p1, 5
           branch first, b1, b2
         b1:
           jump b3
         b2:
           jump b3
         b3: merge b1, b2
           store.i64 1:0[p3 + 0], p2
           branch first, b4, b5
         b4:
           return 1, 0
         b5:
           return 2, 0",
    );
}
