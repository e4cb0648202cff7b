//! `eliminate-conditions`, `merge-guards`, `thread-branches` and `reduce-division`.

use expect_test::expect;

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

fn counting(test: &str, body: &str) -> String {
    format!(
        "graph
         b0:
           s = state
           jump b1
         b1: loop b0, b2
           i = phi.i64 1, next
           {body}
           next = add i, 1
           more = {test}
           branch more, b2, b3
         b2:
           jump b1
         b3:
           return i, 0"
    )
}

#[test]
fn a_counter_that_cannot_wrap_stays_above_its_start() {
    let body = "positive = lt 0, i\nguard positive, s";
    check(
        CONDITIONS,
        &counting("lt i, p1", body),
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
    check_unchanged(CONDITIONS, &counting("le i, p1", body));
    check_unchanged(CONDITIONS, &counting("le next, p1", body));
}

#[test]
fn division_by_a_constant_needs_no_sign_fix_for_a_counter() {
    let body = "r = floor_mod i, 7\nq = floor_div p2, 7\nstore.i64 1:0[p3 + 0], r\nstore.i64 1:1[p3 + 8], q";
    check(
        &["reduce-division"],
        &counting("lt i, 100", body),
        expect![[r#"
            graph
            b0:
              v1 = shr_s p2, 63
              v2 = xor p2, v1
              v3 = mul_hi_u v2, 0x4924924924924925
              v4 = shr_u v3, 1
              v5 = xor v1, v4
              jump b1
            b1: loop b0, b2
              v6 = phi.i64 1, v14
              m7 = phi.mem m0, m12
              v8 = mul_hi_u v6, 0x2492492492492493
              v9 = mul v8, 7
              v10 = sub v6, v9
              m11 = store.i64 m7, 1:0[p3 + 0], v10
              m12 = store.i64 m11, 1:1[p3 + 8], v5
              v13 = lt v6, 100
              v14 = add v6, 1
              branch v13, b2, b3
            b2:
              jump b1
            b3:
              return v6, 0
        "#]],
    );
}

#[test]
fn division_by_a_negative_constant_stays() {
    check_unchanged(&["reduce-division"], "graph\nb0:\nq = floor_div p1, -7\nreturn q, 0");
}

/// `remainder + 1` is never zero, so the second division needs no check. `p1 + 1` is zero for `p1 = -1`.
#[test]
fn what_relied_on_a_true_remainder_stays_below_the_tests_that_reduced_it() {
    check(
        &["reduce-division"],
        "graph
         b0:
           bits = and p2, 3
           modulus = add bits, 8
           remainder = floor_mod p1, modulus
           divisor = add remainder, 1
           quotient = floor_div p3, divisor
           small = lt_u p1, 5
           branch small, b1, b2
         b1:
           return quotient, 0
         b2:
           return 0, 0",
        expect![[r#"
            graph
            b0:
              v1 = lt_u p1, 5
              branch v1, b1, b2
            b1:
              v2 = add p1, 1
              v3 = floor_div p3, v2, b1
              return v3, 0
            b2:
              return 0, 0
        "#]],
    );
}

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
