//! `distribute`.

use expect_test::expect;

use crate::kernels::{DISTRIBUTE_AND_VECTORIZE, VECTORIZE, check, kernel, remarks, without_sum};

/// `p1[i + 1] = p1[i] + 1`, and then `p2[i] = <source>[i]` with `<costly>` applied four times.
fn recurrence_and(costly: &str, source: &str) -> String {
    without_sum(&format!(
        "a = load.i64 1:0[p1 + i*8 + 0], b1
         b = add a, 1
         store.i64 1:0[p1 + i*8 + 8], b
         x = load.f64 1:0[{source} + i*8 + 0], b1
         once = {costly} x
         again = {costly} once
         thrice = {costly} again
         y = {costly} thrice
         store.f64 1:0[p2 + i*8 + 0], y"
    ))
}

#[test]
fn distribution_leaves_three_canonical_loops() {
    check(
        &["distribute"],
        &recurrence_and("fsqrt", "p3"),
        expect![[r#"
            graph with exit markers
            b0:
              v1 = lt p4, p5
              branch v1, b1, b16 p=0.95
            b1:
              v2 = sub p5, p4
              v3 = add v2, -8
              v4 = lt_u v3, 268435456
              branch v4, b2, b15 p=0.95
            b2:
              v5 = shl p5, 4
              v6 = shl p4, 4
              v7 = sub v5, v6
              v8 = add v7, 15
              v9 = shl p5, 3
              v10 = add p1, v9
              v11 = shl p4, 3
              v12 = sub v10, v11
              v13 = sub v12, p3
              v14 = add v13, 15
              v15 = le_u v8, v14
              branch v15, b3, b14 p=0.95
            b3:
              v16 = sub v12, p2
              v17 = add v16, 7
              v18 = le_u v8, v17
              branch v18, b4, b13 p=0.95
            b4:
              v19 = add v16, 15
              v20 = le_u v8, v19
              branch v20, b5, b12 p=0.95
            b5:
              jump b6
            b6: loop b5, b7 policy=plain
              v21 = phi.i64 p4, v30
              m22 = phi.mem m0, m28
              v23 = load.f64 m22, 1:0[p3 + v21*8 + 0], b6
              v24 = fsqrt v23
              v25 = fsqrt v24
              v26 = fsqrt v25
              v27 = fsqrt v26
              m28 = store.f64 m22, 1:0[p2 + v21*8 + 0], v27
              v29 = lt v21, p5
              v30 = add v21, 1
              branch v29, b7, b8 p=0.99
            b7:
              jump b6
            b8:
              c31 = loop_exit b6
              m32 = exit_effect c31, m28
              c33 = anchor
              v34 = load.i64 m32, 1:0[p1 + p4*8 + 0], c33
              jump b9
            b9: loop b8, b10 marks=8 policy=plain
              v35 = phi.i64 p4, v41
              m36 = phi.mem m32, m39
              v37 = phi.i64 v34, v38
              v38 = add v37, 1
              m39 = store.i64 m36, 1:0[p1 + v35*8 + 8], v38
              v40 = lt v35, p5
              v41 = add v35, 1
              branch v40, b10, b11 p=0.99
            b10:
              jump b9
            b11:
              c42 = loop_exit b9
              m43 = exit_effect c42, m39
              jump b21
            b12:
              jump b17
            b13:
              jump b17
            b14:
              jump b17
            b15:
              jump b17
            b16:
              jump b17
            b17: merge b16, b15, b14, b13, b12
              jump b18
            b18: loop b17, b19 marks=8
              v44 = phi.i64 p4, v56
              m45 = phi.mem m0, m54
              v46 = load.i64 m45, 1:0[p1 + v44*8 + 0], b18
              v47 = add v46, 1
              m48 = store.i64 m45, 1:0[p1 + v44*8 + 8], v47
              v49 = load.f64 m48, 1:0[p3 + v44*8 + 0], b18
              v50 = fsqrt v49
              v51 = fsqrt v50
              v52 = fsqrt v51
              v53 = fsqrt v52
              m54 = store.f64 m48, 1:0[p2 + v44*8 + 0], v53
              v55 = lt v44, p5
              v56 = add v44, 1
              branch v55, b19, b20 p=0.99
            b19:
              jump b18
            b20:
              c57 = loop_exit b18
              m58 = exit_effect c57, m54
              jump b21
            b21: merge b11, b20
              m59 = phi.mem m43, m58
              return 0, 0
        "#]],
    );
}

#[test]
fn the_statement_that_was_split_off_is_vectorized() {
    let text = recurrence_and("fsqrt", "p3");
    assert_eq!(remarks(VECTORIZE, &text), "not vectorized: neighbouring iterations use the same element");
    assert_eq!(
        remarks(DISTRIBUTE_AND_VECTORIZE, &text),
        "split off 1 of its stores, to be vectorized; round 1: 8 phis; vectorized, 4 iterations at a time"
    );
}

#[test]
fn distribution_needs_independence_a_gain_and_no_observer() {
    let polled = recurrence_and("fsqrt", "p3")
        .replace("next = add i, 1", "next = add i, 1\ns = state next\nsafepoint s");
    let in_register = kernel(
        "f64",
        "total = fmul sum, 0.5\nstore.f64 1:0[p1 + i*8 + 0], total\nstore.i64 2:0[p2 + i*8 + 0], 7",
    );
    for (text, reason) in [
        (
            recurrence_and("fsqrt", "p1"),
            "each of its stores needs the iteration before, or is needed by one that does",
        ),
        (in_register, "two loops would not be faster"),
        (polled, "it polls for signals, as no array bounds it"),
    ] {
        assert_eq!(remarks(&["distribute"], &text), format!("not split: {reason}"));
    }
}
