//! `reduce-division`.

use expect_test::expect;

use crate::loops::counter_from_one;
use crate::support::{check, check_unchanged};

#[test]
fn division_by_a_constant_needs_no_sign_fix_for_a_counter() {
    let body = "r = floor_mod i, 7\nq = floor_div p2, 7\nstore.i64 1:0[p3 + 0], r\nstore.i64 1:1[p3 + 8], q";
    check(
        &["reduce-division"],
        &counter_from_one("lt i, 100", body),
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
