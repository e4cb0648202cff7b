//! `choose-registers`.

use expect_test::expect;

use crate::support::{check, check_unchanged};

fn accumulating(last: &str) -> String {
    format!(
        "graph
         b0:
           first = load.i64 1:0[p1 + 0]
           jump b1
         b1: loop b0, b2
           bits = phi.i64 first, next
           x = bits_to_float bits
           sum = fadd x, 1.5
           next = {last}
           more = flt sum, 20.0
           branch more, b2, b3
         b2:
           jump b1
         b3:
           store.i64 1:0[p1 + 0], bits
           return 0, 0"
    )
}

#[test]
fn a_float_in_an_integer_phi_moves_to_a_float_phi() {
    check(
        &["choose-registers"],
        &accumulating("float_to_bits sum"),
        expect![[r#"
        graph
        b0:
          v1 = load.f64 m0, 1:0[p1 + 0]
          jump b1
        b1: loop b0, b2
          v2 = phi.f64 v1, v3
          v3 = fadd v2, 1.5
          v4 = flt v3, 20.0
          branch v4, b2, b3
        b2:
          jump b1
        b3:
          m5 = store.f64 m0, 1:0[p1 + 0], v2
          return 0, 0
    "#]],
    );
    check_unchanged(&["choose-registers"], &accumulating("add bits, 1"));
}
