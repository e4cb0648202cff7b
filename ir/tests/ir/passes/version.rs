//! `version`.

use expect_test::expect;

use crate::loops::{ELEMENT, counted_loop};
use crate::support::{check, check_unchanged, run};

/// The phis below the exit have a constant, a value from before the loop, and two uses of one value.
#[test]
fn each_version_has_exits_of_its_own() {
    let body = format!("{ELEMENT}\nfound = eq x, 5\nbranch found, b2, b3 p=0.1\nb2:\njump end\nb3:");
    let tail = "jump end
        end: merge b2, done
          a = phi.i64 7, total
          b = phi.i64 p4, total
          return a, b";
    check(
        &["version"],
        &counted_loop("policy=version", &body).replace("return total, 0", tail),
        expect![[r#"
            graph with exit markers
            b0:
              v1 = le_u p1, p2
              branch v1, b1, b9 p=0.95
            b1:
              v2 = load.u32 m0, 1:0[p3 + 0]
              v3 = lt_u p2, v2
              branch v3, b2, b8 p=0.95
            b2:
              jump b3
            b3: loop b2, b6 id=7 marks=2 policy=version
              v4 = phi.i64 p1, v12
              v5 = phi.i64 0, v13
              s6 = state v4, v5 site=1
              loop_state s6
              v7 = load.i64 m0, 2:0[p3 + v4*8 + 8], b3
              v8 = eq v7, 5
              branch v8, b4, b5 p=0.1
            b4:
              c9 = loop_exit b3
              m10 = exit_effect c9, m0
              jump b13
            b5:
              v11 = lt v4, p2
              v12 = add v4, 1
              v13 = add v5, v7
              branch v11, b6, b7 p=0.9
            b6:
              jump b3
            b7:
              c14 = loop_exit b3
              m15 = exit_effect c14, m0
              v16 = exit_value c14, v13
              jump b17
            b8:
              jump b10
            b9:
              jump b10
            b10: merge b9, b8
              jump b11
            b11: loop b10, b15 id=7 marks=3 policy=version
              v17 = phi.i64 p1, v31
              v18 = phi.i64 0, v30
              m19 = phi.mem m0, m33
              s20 = state v17, v18 site=1
              loop_state s20
              v21 = load.u32 m19, 1:0[p3 + 0]
              v22 = lt_u v17, v21
              c23 = guard v22, s20 reason=2
              v24 = load.i64 m19, 2:0[p3 + v17*8 + 8], c23
              v25 = eq v24, 5
              branch v25, b12, b14 p=0.1
            b12:
              c26 = loop_exit b11
              m27 = exit_effect c26, m19
              jump b13
            b13: merge b4, b12
              m28 = phi.mem m10, m27
              jump b18
            b14:
              v29 = lt v17, p2
              v30 = add v18, v24
              branch v29, b15, b16 p=0.9
            b15:
              v31 = add v17, 1
              s32 = state v31, v30 site=1
              m33 = safepoint m19, s32
              jump b11
            b16:
              c34 = loop_exit b11
              m35 = exit_effect c34, m19
              v36 = exit_value c34, v30
              jump b17
            b17: merge b7, b16
              m37 = phi.mem m15, m35
              v38 = phi.i64 v16, v36
              jump b18
            b18: merge b13, b17
              v39 = phi.i64 7, v38
              v40 = phi.i64 p4, v38
              m41 = phi.mem m28, m37
              return v39, v40
        "#]],
    );
}

/// If the copies shared an exit, they would not be canonical and the next pass could not take them.
#[test]
fn both_versions_can_be_copied_again() {
    let body = format!(
        "{ELEMENT}\nflag = eq p4, 0\nbranch flag, b2, b3\nb2:\nstore.i64 3:0[p5 + 0], i\njump b4\nb3:\njump b4\nb4: merge b2, b3"
    );
    let versioned = run(&["version"], &counted_loop("", &body)).to_string();
    let text = versioned.replace("marks=2", "policy=version");
    assert_eq!(run(&["version"], &text).cfg().loops().len(), 4);
}

#[test]
fn an_invariant_branch_chooses_between_two_loops() {
    let body = "flag = eq p4, 0
          branch flag, b2, b3
        b2:
          square = mul i, i
          jump b4
        b3:
          jump b4
        b4: merge b2, b3
          x = phi.i64 square, i";
    check(
        &["version", "eliminate-exits"],
        &counted_loop("", body),
        expect![[r#"
            graph
            b0:
              v1 = eq p4, 0
              branch v1, b1, b5 p=0.95
            b1:
              jump b2
            b2: loop b1, b3 id=7 marks=2
              v2 = phi.i64 p1, v8
              v3 = phi.i64 0, v7
              m4 = phi.mem m0, m10
              v5 = mul v2, v2
              v6 = lt v2, p2
              v7 = add v3, v5
              branch v6, b3, b4 p=0.9
            b3:
              v8 = add v2, 1
              s9 = state v8, v7 site=1
              m10 = safepoint m4, s9
              jump b2
            b4:
              jump b9
            b5:
              jump b6
            b6: loop b5, b7 id=7 marks=2
              v11 = phi.i64 p1, v16
              v12 = phi.i64 0, v15
              m13 = phi.mem m0, m18
              v14 = lt v11, p2
              v15 = add v11, v12
              branch v14, b7, b8 p=0.9
            b7:
              v16 = add v11, 1
              s17 = state v16, v15 site=1
              m18 = safepoint m13, s17
              jump b6
            b8:
              jump b9
            b9: merge b4, b8
              m19 = phi.mem m4, m13
              v20 = phi.i64 v7, v15
              return v20, 0
        "#]],
    );
    check_unchanged(&["version"], &counted_loop("", &body.replace("eq p4", "eq i")));
}

#[test]
fn a_loop_that_can_be_predicated_is_not_versioned() {
    check_unchanged(&["version"], &counted_loop("", ELEMENT));
    check_unchanged(&["version"], &counted_loop("policy=plain", ELEMENT));
}
