//! `distribute`.

use expect_test::expect;

use crate::kernels::{DISTRIBUTE_AND_VECTORIZE, VECTORIZE, check, remarks, without_sum};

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
              jump b9
            b9: loop b8, b10 marks=8 policy=plain
              v33 = phi.i64 p4, v39
              m34 = phi.mem m32, m37
              v35 = load.i64 m34, 1:0[p1 + v33*8 + 0], b9
              v36 = add v35, 1
              m37 = store.i64 m34, 1:0[p1 + v33*8 + 8], v36
              v38 = lt v33, p5
              v39 = add v33, 1
              branch v38, b10, b11 p=0.99
            b10:
              jump b9
            b11:
              c40 = loop_exit b9
              m41 = exit_effect c40, m37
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
              v42 = phi.i64 p4, v54
              m43 = phi.mem m0, m52
              v44 = load.i64 m43, 1:0[p1 + v42*8 + 0], b18
              v45 = add v44, 1
              m46 = store.i64 m43, 1:0[p1 + v42*8 + 8], v45
              v47 = load.f64 m46, 1:0[p3 + v42*8 + 0], b18
              v48 = fsqrt v47
              v49 = fsqrt v48
              v50 = fsqrt v49
              v51 = fsqrt v50
              m52 = store.f64 m46, 1:0[p2 + v42*8 + 0], v51
              v53 = lt v42, p5
              v54 = add v42, 1
              branch v53, b19, b20 p=0.99
            b19:
              jump b18
            b20:
              c55 = loop_exit b18
              m56 = exit_effect c55, m52
              jump b21
            b21: merge b11, b20
              m57 = phi.mem m41, m56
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
        "split off 1 of its stores, to be vectorized; vectorized, 4 iterations at a time"
    );
}

#[test]
fn distribution_needs_independence_a_gain_and_no_observer() {
    let polled = recurrence_and("fsqrt", "p3")
        .replace("next = add i, 1", "next = add i, 1\ns = state next\nsafepoint s");
    for text in [recurrence_and("fsqrt", "p1"), recurrence_and("ffloor", "p3"), polled] {
        assert_eq!(remarks(&["distribute"], &text), "");
    }
}
