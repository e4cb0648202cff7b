//! `thin-polls`.

use expect_test::expect;
use moontide_ir::{World, evaluate};

use crate::loops::counted_loop;
use crate::support::{check, check_unchanged, graph, run};

#[test]
fn a_long_loop_polls_once_per_strip() {
    let (passes, text) =
        (&["reduce-strength", "thin-polls", "eliminate-exits"], counted_loop("", "x = mul i, i"));
    check(
        passes,
        &text,
        expect![[r#"
            graph
            b0:
              v1 = add p1, 1
              v2 = le p1, p2
              v3 = select v2, p2, p1
              v4 = add v3, 1
              v5 = sub v4, v1
              v6 = and v5, 1023
              v7 = add v1, v6
              jump b1
            b1: loop b0, b5 id=7
              v8 = phi.i64 p1, v13
              v9 = phi.i64 0, v14
              m10 = phi.mem m0, m20
              v11 = phi.i64 v7, v21
              v12 = mul v8, v8
              v13 = add v8, 1
              v14 = add v9, v12
              v15 = ne v13, v11
              branch v15, b2, b3 p=0.9
            b2:
              jump b5
            b3:
              v16 = ne v13, v4
              branch v16, b4, b6 p=0.001
            b4:
              s17 = state v13, v14 site=1
              m18 = safepoint m10, s17
              v19 = add v11, 1024
              jump b5
            b5: merge b2, b4
              m20 = phi.mem m10, m18
              v21 = phi.i64 v11, v19
              jump b1
            b6:
              return v14, 0
        "#]],
    );
    for (first, last) in [(0, 1022), (0, 1023), (0, 1024), (-7, 5000), (i64::MAX - 2048, i64::MAX), (9, 3)] {
        let world = World { params: [0, first, last, 0, 0, 0], ..World::default() };
        assert_eq!(evaluate(&run(passes, &text), &world), evaluate(&graph(&text), &world));
    }
}

#[test]
fn a_loop_that_calls_keeps_polling() {
    let text = counted_loop("", "call.runtime 64\nx = mul i, i").replace("lt i,", "ne i,");
    check_unchanged(&["thin-polls"], &text);
}
