//! `vectorize` and `distribute`, on chosen and on random kernels.

use expect_test::{Expect, expect};
use moontide_ir::{Graph, Op, Options, Random, World, check_equivalent, run_passes};

use crate::support::graph;

const VECTORIZE: &[&str] = &["form-selects", "vectorize"];
const BOTH: &[&str] = &["form-selects", "distribute", "vectorize"];

/// `for i = p4, p5 do <body> end` over the arrays `p1`, `p2` and `p3`. It returns `sum`, which is `total` after the
/// first iteration and has the type `ty`.
fn kernel(ty: &str, body: &str) -> String {
    let (start, result) = if ty == "f64" { ("0.5", "float_to_bits total") } else { ("3", "add total, 0") };
    format!(
        "graph with exit markers
         b0:
           jump b1
         b1: loop b0, b2
           i = phi.i64 p4, next
           sum = phi.{ty} {start}, total
           {body}
           more = lt i, p5
           branch more, b2, b3 p=0.99
         b2:
           next = add i, 1
           jump b1
         b3:
           result = {result}
           return result, 0"
    )
}

fn without_sum(body: &str) -> String {
    kernel("i64", &format!("{body}\ntotal = add 0, 0"))
}

/// Three arrays that are apart, equal or a few elements from each other, and loops of any length up to 50.
fn worlds(seed: u64) -> Vec<World> {
    let world = |index| {
        let mut random = Random::from_words(&[seed, index]);
        let mut world = World { seed: index, ..World::default() };
        world.objects.push(0x1000..0x9000);
        for array in 1..4 {
            let place = if index % 2 == 0 { array } else { random.pick(&[1, 1, 2]) };
            world.params[array as usize] = 0x2000 * place + 8 * random.pick(&[0, 0, 0, 1, 2, 3, 4, 5]);
        }
        world.params[4] = random.below(5) as i64;
        world.params[5] = random.below(50) as i64 - 1;
        world
    };
    (0..16).map(world).collect()
}

/// Returns the new graph and the remarks, once it has run like the old in every world.
fn transform(passes: &[&str], text: &str, seed: u64) -> (Graph, String) {
    let (original, mut result, mut options) = (graph(text), graph(text), Options::default());
    (options.verify, options.remarks) = (true, true);
    let report = run_passes(&mut result, passes, &options, None).unwrap();
    let worlds = worlds(seed);
    let runs = check_equivalent(&original, &result, &worlds)
        .unwrap_or_else(|error| panic!("{error}\n{text}\n{result}"));
    assert_eq!(runs.len(), worlds.len(), "{text}");
    assert_eq!(graph(&result.to_string()).to_string(), result.to_string());
    (result, report.remarks.iter().map(|remark| &remark.text[..]).collect::<Vec<_>>().join("; "))
}

fn check(passes: &[&str], text: &str, expected: Expect) {
    expected.assert_eq(&transform(passes, text, 0).0.to_string());
}

fn remarks(passes: &[&str], text: &str) -> String {
    transform(passes, text, 0).1
}

#[test]
fn a_map_is_vectorized_behind_a_test_of_its_arrays() {
    let body = "x = load.f64 1:0[p2 + i*8 + 0], b1\ny = fmul x, 2.5\nstore.f64 1:0[p1 + i*8 + 0], y";
    check(
        VECTORIZE,
        &without_sum(body),
        expect![[r#"
        graph with exit markers
        b0:
          v1 = lt p4, p5
          branch v1, b1, b9 p=0.95
        b1:
          v2 = sub p5, p4
          v3 = add v2, -4
          v4 = lt_u v3, 268435456
          branch v4, b2, b8 p=0.95
        b2:
          v5 = sub p1, p2
          v6 = add v5, -1
          v7 = le_u 31, v6
          branch v7, b3, b7 p=0.95
        b3:
          v8 = shl p4, 3
          v9 = add p2, v8
          v10 = add p1, v8
          v11 = pack 2.5, 2.5
          jump b4
        b4: loop b3, b5 marks=8 policy=plain
          v12 = phi.i64 0, v20
          m13 = phi.mem m0, m19
          v14 = vector_load.f64 1:0[v9 + v12*8 + 0]
          v15 = vector_load.f64 1:0[v9 + v12*8 + 16]
          v16 = vector.fmul v14, v11
          m17 = vector_store.f64 m13, 1:0[v10 + v12*8 + 0], v16
          v18 = vector.fmul v15, v11
          m19 = vector_store.f64 m17, 1:0[v10 + v12*8 + 16], v18
          v20 = add v12, 4
          v21 = le v20, v3
          branch v21, b5, b6 p=0.96
        b5:
          jump b4
        b6:
          c22 = loop_exit b4
          m23 = exit_effect c22, m19
          v24 = exit_value c22, v20
          v25 = add p4, v24
          jump b10
        b7:
          jump b10
        b8:
          jump b10
        b9:
          jump b10
        b10: merge b9, b8, b7, b6
          m26 = phi.mem m0, m0, m0, m23
          v27 = phi.i64 p4, p4, p4, v25
          jump b11
        b11: loop b10, b12 trips=3 marks=8
          v28 = phi.i64 v27, v34
          m29 = phi.mem m26, m32
          v30 = load.f64 m29, 1:0[p2 + v28*8 + 0], b11
          v31 = fmul v30, 2.5
          m32 = store.f64 m29, 1:0[p1 + v28*8 + 0], v31
          v33 = lt v28, p5
          v34 = add v28, 1
          branch v33, b12, b13 p=0.6667
        b12:
          jump b11
        b13:
          c35 = loop_exit b11
          m36 = exit_effect c35, m32
          return 0, 0
    "#]],
    );
}

#[test]
fn an_integer_sum_keeps_a_total_in_each_lane() {
    check(
        VECTORIZE,
        &kernel("i64", "x = load.i64 1:0[p1 + i*8 + 0], b1\ntotal = add sum, x"),
        expect![[r#"
        graph with exit markers
        b0:
          v1 = lt p4, p5
          branch v1, b1, b7 p=0.95
        b1:
          v2 = sub p5, p4
          v3 = add v2, -4
          v4 = lt_u v3, 268435456
          branch v4, b2, b6 p=0.95
        b2:
          v5 = pack 0, 0
          v6 = shl p4, 3
          v7 = add p1, v6
          jump b3
        b3: loop b2, b4 marks=8 policy=plain
          v8 = phi.i64 0, v15
          v9 = phi.v128 v5, v13
          v10 = phi.v128 v5, v14
          v11 = vector_load.i64 1:0[v7 + v8*8 + 0]
          v12 = vector_load.i64 1:0[v7 + v8*8 + 16]
          v13 = vector.add v9, v11
          v14 = vector.add v10, v12
          v15 = add v8, 4
          v16 = le v15, v3
          branch v16, b4, b5 p=0.96
        b4:
          jump b3
        b5:
          c17 = loop_exit b3
          m18 = exit_effect c17, m0
          v19 = exit_value c17, v13
          v20 = exit_value c17, v14
          v21 = exit_value c17, v15
          v22 = lane.0 v19
          v23 = add v22, 3
          v24 = lane.1 v19
          v25 = add v23, v24
          v26 = lane.0 v20
          v27 = add v25, v26
          v28 = lane.1 v20
          v29 = add v27, v28
          v30 = add p4, v21
          jump b8
        b6:
          jump b8
        b7:
          jump b8
        b8: merge b7, b6, b5
          v31 = phi.i64 3, 3, v29
          v32 = phi.i64 p4, p4, v30
          m33 = phi.mem m0, m0, m18
          jump b9
        b9: loop b8, b10 trips=3 marks=8
          v34 = phi.i64 v32, v38
          v35 = phi.i64 v31, v39
          v36 = load.i64 m0, 1:0[p1 + v34*8 + 0], b9
          v37 = lt v34, p5
          v38 = add v34, 1
          v39 = add v35, v36
          branch v37, b10, b11 p=0.6667
        b10:
          jump b9
        b11:
          c40 = loop_exit b9
          m41 = exit_effect c40, m33
          v42 = exit_value c40, v39
          return v42, 0
    "#]],
    );
}

#[test]
fn a_float_sum_keeps_its_order() {
    let body = "x = load.f64 1:0[p1 + i*8 + 0], b1\nq = fdiv 1.0, x\ntotal = fadd sum, q";
    check(
        VECTORIZE,
        &kernel("f64", body),
        expect![[r#"
        graph with exit markers
        b0:
          v1 = lt p4, p5
          branch v1, b1, b7 p=0.95
        b1:
          v2 = sub p5, p4
          v3 = add v2, -4
          v4 = lt_u v3, 268435456
          branch v4, b2, b6 p=0.95
        b2:
          v5 = pack 1.0, 1.0
          v6 = shl p4, 3
          v7 = add p1, v6
          jump b3
        b3: loop b2, b4 marks=8 policy=plain
          v8 = phi.i64 0, v22
          v9 = phi.f64 0.5, v21
          v10 = vector_load.f64 1:0[v7 + v8*8 + 0]
          v11 = vector_load.f64 1:0[v7 + v8*8 + 16]
          v12 = vector.fdiv v5, v10
          v13 = flane.0 v12
          v14 = fadd v9, v13
          v15 = flane.1 v12
          v16 = fadd v14, v15
          v17 = vector.fdiv v5, v11
          v18 = flane.0 v17
          v19 = fadd v16, v18
          v20 = flane.1 v17
          v21 = fadd v19, v20
          v22 = add v8, 4
          v23 = le v22, v3
          branch v23, b4, b5 p=0.96
        b4:
          jump b3
        b5:
          c24 = loop_exit b3
          m25 = exit_effect c24, m0
          v26 = exit_value c24, v21
          v27 = exit_value c24, v22
          v28 = add p4, v27
          jump b8
        b6:
          jump b8
        b7:
          jump b8
        b8: merge b7, b6, b5
          v29 = phi.f64 0.5, 0.5, v26
          v30 = phi.i64 p4, p4, v28
          m31 = phi.mem m0, m0, m25
          jump b9
        b9: loop b8, b10 trips=3 marks=8
          v32 = phi.i64 v30, v38
          v33 = phi.f64 v29, v36
          v34 = load.f64 m0, 1:0[p1 + v32*8 + 0], b9
          v35 = fdiv 1.0, v34
          v36 = fadd v33, v35
          v37 = lt v32, p5
          v38 = add v32, 1
          branch v37, b10, b11 p=0.6667
        b10:
          jump b9
        b11:
          c39 = loop_exit b9
          m40 = exit_effect c39, m31
          v41 = exit_value c39, v36
          v42 = float_to_bits v41
          return v42, 0
    "#]],
    );
}

#[test]
fn bytes_are_filled_and_copied_sixteen_at_a_time() {
    for body in
        ["store.u8 1:0[p1 + i*1 + 0], 2", "x = load.u8 1:0[p2 + i*1 + 0], b1\nstore.u8 1:0[p1 + i*1 + 0], x"]
    {
        assert_eq!(remarks(VECTORIZE, &without_sum(body)), "vectorized, 16 iterations at a time");
    }
}

#[test]
fn a_predictable_diamond_is_flattened_for_a_maximum() {
    let body = "x = load.i64 1:0[p1 + i*8 + 0], b1
          larger = lt sum, x
          branch larger, b4, b5 p=0.001
        b4:
          jump b6
        b5:
          jump b6
        b6: merge b4, b5
          total = phi.i64 x, sum";
    assert_eq!(remarks(VECTORIZE, &kernel("i64", body)), "vectorized, 4 iterations at a time");
}

#[test]
fn a_store_may_follow_a_load_but_not_closely_lead_it() {
    let shifted = |offset| {
        without_sum(&format!("x = load.i64 1:0[p1 + i*8 + 0], b1\nstore.i64 1:0[p1 + i*8 + {offset}], x"))
    };
    for offset in [-8, 32] {
        assert_eq!(remarks(VECTORIZE, &shifted(offset)), "vectorized, 4 iterations at a time");
    }
    for offset in [8, 24] {
        assert_eq!(
            remarks(VECTORIZE, &shifted(offset)),
            "not vectorized: neighbouring iterations use the same element"
        );
    }
}

#[test]
fn remarks_name_the_obstacle() {
    let load = "x = load.i64 1:0[p1 + i*8 + 0], b1";
    let cases = [
        ("call.runtime 0x100, i\ntotal = add sum, x", "it makes a call"),
        ("s = state i\nfits = lt x, 99\nguard fits, s\ntotal = add sum, x", "a check remains in it"),
        ("y = load.i64 1:0[p2 + x*8 + 0], b1\ntotal = add sum, y", "an address does not advance steadily"),
        (
            "j = mul i, 2\nstore.i64 2:0[p2 + j*8 + 0], x\ntotal = add 0, 0",
            "it stores to elements that are not consecutive and ascending",
        ),
        (
            "total = add sum, x\nstore.i64 2:0[p2 + i*8 + 0], total",
            "it stores a value that depends on the iteration before",
        ),
        ("y = mul sum, 31\ntotal = add y, x", "vectors would not be faster"),
    ];
    for (body, obstacle) in cases {
        assert_eq!(
            remarks(VECTORIZE, &kernel("i64", &format!("{load}\n{body}"))),
            format!("not vectorized: {obstacle}")
        );
    }
}

#[test]
fn a_loop_that_starts_far_past_its_limit_runs_once() {
    let text = kernel("i64", "y = int_to_float i\nq = fdiv 1.0, y\nz = float_to_bits q\ntotal = xor sum, z");
    let (result, remarks) = transform(VECTORIZE, &text, 0);
    assert_eq!(remarks, "vectorized, 4 iterations at a time");
    let world = World { params: [0, 0, 0, 0, i64::MAX - 9, i64::MIN + 9], ..World::default() };
    assert_eq!(check_equivalent(&graph(&text), &result, &[world]).unwrap().len(), 1);
}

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
        remarks(BOTH, &text),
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

/// Writes random loop bodies.
struct Writer {
    random: Random,
    lines: Vec<String>,
    /// The names of the integers and of the floats so far.
    values: [Vec<String>; 2],
}

impl Writer {
    fn value(&mut self, is_float: bool) -> String {
        let values = &self.values[usize::from(is_float)];
        let window = if self.random.chance(70) { values.len().min(2) } else { values.len() };
        values[values.len() - 1 - self.random.below(window)].clone()
    }

    fn define(&mut self, text: String) -> String {
        self.lines.push(format!("v{} = {text}", self.lines.len()));
        format!("v{}", self.lines.len() - 1)
    }

    fn address(&mut self, is_store: bool) -> String {
        let index = if self.random.chance(if is_store { 96 } else { 85 }) {
            "i"
        } else {
            self.random.pick(&["3", "twice"])
        };
        let offset = 8 * self.random.pick(&[0, 0, 0, 0, 0, 0, 1, -1, 3, 4]);
        format!("1:0[p{} + {index}*8 + {offset}]", 1 + self.random.below(3))
    }

    fn condition(&mut self) -> String {
        let op = self.random.pick(&["lt", "le", "eq", "ne", "lt_u", "flt", "fle", "feq"]);
        let [a, b] = [(); 2].map(|_| self.value(op.starts_with('f')));
        let test = self.define(format!("{op} {a}, {b}"));
        match self.random.pick(&["", "", "", "not", "bool_and", "bool_or"]) {
            "" => test,
            "not" => self.define(format!("not {test}")),
            op => {
                let other = self.condition();
                self.define(format!("{op} {test}, {other}"))
            }
        }
    }

    fn expression(&mut self, is_float: bool) {
        let [a, b, other] = [is_float, is_float, !is_float].map(|is_float| self.value(is_float));
        let text = match (self.random.below(10), is_float) {
            (0..3, _) => format!("load.{} {}, b1", if is_float { "f64" } else { "i64" }, self.address(false)),
            (3, _) => format!("select {}, {a}, {b}", self.condition()),
            (4, true) => format!("{} {other}", self.random.pick(&["int_to_float", "bits_to_float"])),
            (4, false) => format!("bool_to_int {}", self.condition()),
            // No operation can give a NaN, whose bits would depend on the order of operands.
            (5..8, true) => format!("fsqrt {}", self.define(format!("fabs {a}"))),
            (_, true) => format!(
                "{} {a}, {}",
                self.random.pick(&["fadd", "fsub", "fmul", "fdiv"]),
                self.random.pick(&["1.5", "3.0"])
            ),
            (5, false) => format!("{} {a}, 3", self.random.pick(&["shl", "shr_s", "floor_mod"])),
            (_, false) => {
                format!("{} {a}, {b}", self.random.pick(&["add", "sub", "xor", "and", "mul", "shr_u"]))
            }
        };
        let name = self.define(text);
        self.values[usize::from(is_float)].push(name);
    }

    fn kernel(seed: u64) -> String {
        let values =
            [["7", "p0", "i"], ["0.25", "real", "2.0"]].map(|names| names.map(String::from).to_vec());
        let lines = vec!["twice = mul i, 2".into(), "real = int_to_float i".into()];
        let mut writer = Writer { random: Random(seed), lines, values };
        for _ in 0..1 + writer.random.below(3) {
            let is_float = writer.random.chance(60);
            (0..1 + writer.random.below(4)).for_each(|_| writer.expression(is_float));
            if writer.random.chance(80) {
                let (address, value) = (writer.address(true), writer.value(is_float));
                writer
                    .lines
                    .push(format!("store.{} {address}, {value}", if is_float { "f64" } else { "i64" }));
            }
        }
        let (x, y, test) = (writer.value(false), writer.value(true), writer.condition());
        let (ty, total) = match writer.random.below(8) {
            0 => (
                "i64",
                format!("total = {} sum, {x}", writer.random.pick(&["add", "sub", "xor", "or", "and"])),
            ),
            1 => ("i64", format!("t = add sum, {x}\ntotal = select {test}, t, sum")),
            2 => (
                "i64",
                format!(
                    "t = lt sum, {x}\ntotal = select t, {}",
                    [format!("sum, {x}"), format!("{x}, sum")][seed as usize % 2]
                ),
            ),
            3 => ("i64", format!("total = sub {x}, sum")),
            4 => ("f64", format!("total = fadd sum, {y}")),
            5 => ("i64", format!("total = add sum, {x}\nstore.i64 {}, total", writer.address(true))),
            6 => ("i64", format!("total = add {x}, 0")),
            _ => ("i64", "total = add 0, 0".into()),
        };
        kernel(ty, &format!("{}\n{total}", writer.lines.join("\n")))
    }
}

#[test]
fn random_kernels_keep_their_meaning() {
    let (mut vectorized, mut distributed) = (0, 0);
    for seed in 0..600 {
        let (result, remarks) = transform(BOTH, &Writer::kernel(seed), seed);
        vectorized += usize::from(
            !result.nodes_where(|op| matches!(op, Op::VectorLoad(_) | Op::VectorStore(_))).is_empty(),
        );
        distributed += usize::from(remarks.contains("split off"));
    }
    assert!(vectorized > 100 && distributed > 10, "{vectorized} vectorized, {distributed} distributed");
}
