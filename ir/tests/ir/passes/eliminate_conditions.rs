//! `eliminate-conditions`.

use expect_test::expect;

use crate::loops::counter_from_one;
use crate::support::{check, check_unchanged};

const CONDITIONS: &[&str] = &["eliminate-conditions"];

#[test]
fn an_implied_guard_hands_its_load_to_the_guard_that_implies_it() {
    check(
        CONDITIONS,
        "graph
         b0:
           s = state
           n = and p1, 255
           three = lt_u 3, n
           guard three, s
           unrelated = ne p2, 9
           guard unrelated, s
           two = lt_u 2, n
           g = guard two, s
           x = load.i64 1:0[p3 + 16], g
           return x, 0",
        expect![[r#"
            graph
            b0:
              v1 = and p1, 255
              v2 = lt_u 3, v1
              s3 = state
              c4 = guard v2, s3
              v5 = ne p2, 9
              guard v5, s3
              v6 = load.i64 m0, 1:0[p3 + 16], c4
              return v6, 0
        "#]],
    );
}

#[test]
fn a_branch_decides_the_tests_in_its_arms_but_not_after_them() {
    check(
        CONDITIONS,
        "graph
         b0:
           s = state
           less = lt p1, p2
           at_most = le p1, p2
           at_least = le p2, p1
           branch less, b1, b2
         b1:
           guard at_most, s reason=1
           jump b3
         b2:
           guard at_least, s reason=2
           guard at_most, s reason=3
           jump b3
         b3: merge b1, b2
           guard at_least, s reason=4
           return 0, 0",
        expect![[r#"
            graph
            b0:
              v1 = lt p1, p2
              s2 = state
              branch v1, b1, b2
            b1:
              jump b3
            b2:
              v3 = le p1, p2
              guard v3, s2 reason=3
              jump b3
            b3: merge b1, b2
              v4 = le p2, p1
              guard v4, s2 reason=4
              return 0, 0
        "#]],
    );
}

#[test]
fn signed_order_says_nothing_about_unsigned_order_or_wrapping_sums() {
    check_unchanged(
        CONDITIONS,
        "graph
         b0:
           s = state
           less = lt p1, 10
           guard less, s
           below = lt_u p1, 10
           guard below, s
           positive = lt 0, p2
           guard positive, s
           next = add p2, 1
           still = lt 0, next
           guard still, s
           return 0, 0",
    );
}

#[test]
fn a_value_found_equal_to_a_constant_is_that_constant_below() {
    check(
        CONDITIONS,
        "graph
         b0:
           s = state p1
           is_three = eq p1, 3
           guard is_three, s
           less = lt p2, p1
           guard less, s
           store.i64 1:0[p3 + 0], p1
           return p1, 0",
        expect![[r#"
            graph
            b0:
              v1 = eq p1, 3
              s2 = state p1
              guard v1, s2
              v3 = lt p2, p1
              s4 = state 3
              guard v3, s4
              m5 = store.i64 m0, 1:0[p3 + 0], 3
              return 3, 0
        "#]],
    );
}

fn checked_in_arms(other_arm: &str) -> String {
    format!(
        "graph
         b0:
           s = state
           valid = eq p1, 3
           c = lt p2, 5
           branch c, b1, b2
         b1:
           guard valid, s reason=1
           jump b3
         b2:
           {other_arm}
           jump b3
         b3: merge b1, b2
           guard valid, s reason=3
           return 0, 0"
    )
}

#[test]
fn a_guard_goes_if_every_path_to_it_has_made_its_test() {
    check(
        CONDITIONS,
        &checked_in_arms("guard valid, s reason=2"),
        expect![[r#"
        graph
        b0:
          v1 = lt p2, 5
          v2 = eq p1, 3
          s3 = state
          branch v1, b1, b2
        b1:
          guard v2, s3 reason=1
          jump b3
        b2:
          guard v2, s3 reason=2
          jump b3
        b3: merge b1, b2
          return 0, 0
    "#]],
    );
    check_unchanged(CONDITIONS, &checked_in_arms("tag = select valid, 7, 8\nstore.i64 1:0[p3 + 0], tag"));
}

#[test]
fn a_counter_that_cannot_wrap_stays_above_its_start() {
    let body = "positive = lt 0, i\nguard positive, s";
    check(
        CONDITIONS,
        &counter_from_one("lt i, p1", body),
        expect![[r#"
            graph
            b0:
              jump b1
            b1: loop b0, b2
              v1 = phi.i64 1, v3
              v2 = lt v1, p1
              v3 = add v1, 1
              branch v2, b2, b3
            b2:
              jump b1
            b3:
              return v1, 0
        "#]],
    );
    check_unchanged(CONDITIONS, &counter_from_one("le i, p1", body));
    check_unchanged(CONDITIONS, &counter_from_one("le next, p1", body));
}

#[test]
fn a_range_that_comes_through_two_merges_rests_on_the_later_one() {
    check(
        CONDITIONS,
        "graph
         b0:
           s = state
           outer = lt p1, 0
           branch outer, b1, b5
         b1:
           inner = lt p2, 0
           branch inner, b2, b3
         b2:
           jump b4
         b3:
           jump b4
         b4: merge b2, b3
           i = phi.i64 1, 2
           store.i64 2:0[p4 + 0], i
           jump b6
         b5:
           jump b6
         b6: merge b4, b5
           j = phi.i64 i, 3
           inside = lt_u j, 4
           g = guard inside, s
           x = load.i64 1:0[p3 + j*8 + 0], g
           return x, 0",
        expect![[r#"
            graph
            b0:
              v1 = lt p1, 0
              branch v1, b1, b5
            b1:
              v2 = lt p2, 0
              branch v2, b2, b3
            b2:
              jump b4
            b3:
              jump b4
            b4: merge b2, b3
              v3 = phi.i64 1, 2
              m4 = store.i64 m0, 2:0[p4 + 0], v3
              jump b6
            b5:
              jump b6
            b6: merge b4, b5
              v5 = phi.i64 v3, 3
              m6 = phi.mem m4, m0
              v7 = load.i64 m6, 1:0[p3 + v5*8 + 0], b6
              return v7, 0
        "#]],
    );
}
