//! `lower-selects`.

use expect_test::expect;

use crate::support::{check, check_unchanged};

const LOWER: &[&str] = &["lower-selects"];

/// Floats `x`, `y` and `z`, conditions `c` and `d`, and a body that defines the floats `r` and `s`.
fn floats(body: &str) -> String {
    format!(
        "graph
         b0:
           x = int_to_float p1
           y = int_to_float p2
           z = int_to_float p3
           c = lt p4, 3
           d = lt p5, 3
           {body}
           m = float_to_bits r
           n = float_to_bits s
           return m, n"
    )
}

#[test]
fn conditional_moves_and_float_minima_stay() {
    check_unchanged(
        LOWER,
        "graph\nb0:\nc = lt p1, p2\na = select c, p3, p4\nb = select c, p4, p5\nreturn a, b",
    );
    check_unchanged(LOWER, &floats("less = flt x, y\nr = select less, x, y\ns = select less, y, x"));
}

#[test]
fn a_costly_operand_moves_into_its_arm() {
    check(
        LOWER,
        "graph\nb0:\nc = lt p1, p2\nq = floor_div p3, 7\na = select c, q, p4\nreturn a, 0",
        expect![[r#"
            graph
            b0:
              v1 = lt p1, p2
              branch v1, b1, b2
            b1:
              v2 = floor_div p3, 7
              jump b3
            b2:
              jump b3
            b3: merge b1, b2
              v3 = phi.i64 v2, p4
              return v3, 0
        "#]],
    );
}

#[test]
fn independent_selects_share_a_diamond() {
    check(
        LOWER,
        &floats("r = select c, x, y\ns = select c, z, x"),
        expect![[r#"
        graph
        b0:
          v1 = lt p4, 3
          v2 = int_to_float p1
          branch v1, b1, b2
        b1:
          v3 = int_to_float p3
          jump b3
        b2:
          v4 = int_to_float p2
          jump b3
        b3: merge b1, b2
          v5 = phi.f64 v2, v4
          v6 = phi.f64 v3, v2
          v7 = float_to_bits v5
          v8 = float_to_bits v6
          return v7, v8
    "#]],
    );
}

#[test]
fn selects_share_a_diamond_across_a_store_but_not_before_their_operands() {
    let body = "a = select c, x, y
        store.f64 1:0[p0 + 0], a
        r = select c, z, x
        w = load.f64 1:0[p1 + 0]
        s = select c, w, x";
    check(
        LOWER,
        &floats(body),
        expect![[r#"
        graph
        b0:
          v1 = lt p4, 3
          v2 = int_to_float p1
          branch v1, b1, b2
        b1:
          v3 = int_to_float p3
          jump b3
        b2:
          v4 = int_to_float p2
          jump b3
        b3: merge b1, b2
          v5 = phi.f64 v2, v4
          v6 = phi.f64 v3, v2
          m7 = store.f64 m0, 1:0[p0 + 0], v5
          branch v1, b4, b5
        b4:
          v8 = load.f64 m7, 1:0[p1 + 0]
          jump b6
        b5:
          jump b6
        b6: merge b4, b5
          v9 = phi.f64 v8, v2
          v10 = float_to_bits v6
          v11 = float_to_bits v9
          return v10, v11
    "#]],
    );
}

#[test]
fn a_dependent_pair_gets_two_diamonds() {
    check(
        LOWER,
        &floats("r = select c, x, y\nt = fmul r, z\ns = select c, t, z"),
        expect![[r#"
        graph
        b0:
          v1 = lt p4, 3
          branch v1, b1, b2
        b1:
          v2 = int_to_float p1
          jump b3
        b2:
          v3 = int_to_float p2
          jump b3
        b3: merge b1, b2
          v4 = phi.f64 v2, v3
          v5 = int_to_float p3
          branch v1, b4, b5
        b4:
          v6 = fmul v4, v5
          jump b6
        b5:
          jump b6
        b6: merge b4, b5
          v7 = phi.f64 v6, v5
          v8 = float_to_bits v4
          v9 = float_to_bits v7
          return v8, v9
    "#]],
    );
}

#[test]
fn a_crossed_pair_shares_only_one_way() {
    let body = "a = select c, x, y\nb = select d, x, z\nr = select d, a, z\ns = select c, b, z";
    check(
        LOWER,
        &floats(body),
        expect![[r#"
        graph
        b0:
          v1 = lt p4, 3
          v2 = int_to_float p1
          branch v1, b1, b2
        b1:
          jump b3
        b2:
          v3 = int_to_float p2
          jump b3
        b3: merge b1, b2
          v4 = phi.f64 v2, v3
          v5 = lt p5, 3
          v6 = int_to_float p3
          branch v5, b4, b5
        b4:
          jump b6
        b5:
          jump b6
        b6: merge b4, b5
          v7 = phi.f64 v4, v6
          v8 = phi.f64 v2, v6
          branch v1, b7, b8
        b7:
          jump b9
        b8:
          jump b9
        b9: merge b7, b8
          v9 = phi.f64 v8, v6
          v10 = float_to_bits v7
          v11 = float_to_bits v9
          return v10, v11
    "#]],
    );
}
