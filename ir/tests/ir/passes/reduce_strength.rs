//! `reduce-strength`.

use expect_test::expect;
use moontide_ir::Op;

use crate::loops::counted_loop;
use crate::support::{check, run};

#[test]
fn a_multiple_of_the_counter_becomes_a_counter() {
    let body = "row = mul i, p4\nindex = add row, p5\nx = load.i64 2:0[p3 + index*8 + 0]";
    check(
        &["reduce-strength", "eliminate-exits"],
        &counted_loop("", body),
        expect![[r#"
            graph
            b0:
              v1 = mul p1, p4
              v2 = add p5, v1
              v3 = le p1, p2
              v4 = select v3, p2, p1
              v5 = add v4, 1
              jump b1
            b1: loop b0, b2 id=7
              v6 = phi.i64 p1, v11
              v7 = phi.i64 0, v12
              m8 = phi.mem m0, m16
              v9 = phi.i64 v2, v13
              v10 = load.i64 m8, 2:0[p3 + v9*8 + 0]
              v11 = add v6, 1
              v12 = add v7, v10
              v13 = add p4, v9
              v14 = ne v11, v5
              branch v14, b2, b3 p=0.9
            b2:
              s15 = state v11, v12 site=1
              m16 = safepoint m8, s15
              jump b1
            b3:
              return v12, 0
        "#]],
    );
}

#[test]
fn a_square_of_the_counter_is_not_reduced() {
    let reduced = run(&["reduce-strength"], &counted_loop("", "x = mul i, i"));
    assert_eq!(reduced.nodes_where(|op| op == Op::Mul).len(), 1);
}
