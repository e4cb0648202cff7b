//! `interleave`.

use expect_test::expect;

use crate::loops::counted_loop;
use crate::support::{check, check_unchanged};

const FORMULA: &str = "jump inner
    inner: loop b1, b2
      z = phi.i64 i, z2
      square = mul z, z
      cube = mul square, z
      sum2 = add cube, i
      z2 = and sum2, 15
      small = lt z2, 9
      branch small, b2, b3 p=0.9
    b2:
      jump inner
    b3:
      x = add z2, 1";

#[test]
fn two_runs_of_a_formula_are_interleaved() {
    check(
        &["interleave", "eliminate-exits"],
        &counted_loop("", FORMULA),
        expect![[r#"
            graph
            b0:
              jump b1
            b1: loop b0, b14 id=7
              v1 = phi.i64 p1, v6
              v2 = phi.i64 0, v38
              m3 = phi.mem m0, m40
              v4 = phi.bool false, v28
              v5 = phi.i64 undef.i64, v29
              v6 = add v1, 1
              branch v4, b2, b3
            b2:
              jump b10
            b3:
              v7 = mul v1, v1
              v8 = mul v1, v7
              v9 = add v1, v8
              v10 = and v9, 15
              v11 = mul v6, v6
              v12 = mul v6, v11
              v13 = add v6, v12
              v14 = and v13, 15
              jump b4
            b4: loop b3, b6 marks=4
              v15 = phi.i64 v10, v25
              v16 = phi.i64 v14, v26
              v17 = lt v15, 9
              branch v17, b5, b8 p=0.9
            b5:
              v18 = mul v15, v15
              v19 = mul v15, v18
              v20 = add v1, v19
              v21 = mul v16, v16
              v22 = mul v16, v21
              v23 = add v6, v22
              v24 = lt v16, 9
              branch v24, b6, b7 p=0.9
            b6:
              v25 = and v20, 15
              v26 = and v23, 15
              jump b4
            b7:
              jump b9
            b8:
              jump b9
            b9: merge b8, b7
              jump b10
            b10: merge b2, b9
              v27 = phi.i64 v5, v15
              v28 = phi.bool false, true
              v29 = phi.i64 undef.i64, v16
              jump b11
            b11: loop b10, b12 marks=4
              v30 = phi.i64 v27, v35
              v31 = mul v30, v30
              v32 = mul v30, v31
              v33 = add v1, v32
              v34 = lt v30, 9
              branch v34, b12, b13 p=0.9
            b12:
              v35 = and v33, 15
              jump b11
            b13:
              v36 = add v30, 1
              v37 = lt v1, p2
              v38 = add v2, v36
              branch v37, b14, b15 p=0.9
            b14:
              s39 = state v6, v38 site=1
              m40 = safepoint m3, s39
              jump b1
            b15:
              return v38, 0
        "#]],
    );
}

#[test]
fn a_run_that_cannot_start_early_or_does_not_wait_is_not_interleaved() {
    let changed = |from, to| counted_loop("", &FORMULA.replace(from, to));
    check_unchanged(&["interleave"], &changed("add cube, i", "add cube, sum"));
    check_unchanged(&["interleave"], &changed("small =", "store.i64 1:0[p3 + 0], z\nsmall ="));
    check_unchanged(&["interleave"], &changed("mul ", "or "));
}
