//! Random loops over arrays evaluate alike before and after `distribute` and `vectorize`.

use moontide_ir::{Op, Random};

use crate::kernels::{DISTRIBUTE_AND_VECTORIZE, kernel, transform};

/// Writes random loop bodies.
struct Writer {
    random: Random,
    lines: Vec<String>,
    /// The names of the integers and of the floats so far.
    values: [Vec<String>; 2],
    /// The index of most accesses: `i`, or `back`, which counts down.
    index: &'static str,
    /// How many diamonds have been written.
    diamonds: usize,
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
            self.index
        } else {
            self.random.pick(&["3", "twice", "i", "back"])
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

    fn store(&mut self, is_float: bool) {
        let (address, value) = (self.address(true), self.value(is_float));
        self.lines.push(format!("store.{} {address}, {value}", if is_float { "f64" } else { "i64" }));
    }

    fn conditional_stores(&mut self, is_float: bool) {
        let (test, n) = (self.condition(), self.diamonds);
        self.diamonds += 1;
        self.lines.push(format!("branch {test}, then{n}, else{n} p=0.5"));
        for arm in ["then", "else"] {
            self.lines.push(format!("{arm}{n}:"));
            (0..self.random.pick(&[0, 1, 1, 2])).for_each(|_| self.store(is_float));
            self.lines.push(format!("jump join{n}"));
        }
        self.lines.push(format!("join{n}: merge then{n}, else{n}"));
    }

    fn kernel(seed: u64) -> String {
        let values =
            [["7", "p0", "i"], ["0.25", "real", "2.0"]].map(|names| names.map(String::from).to_vec());
        let lines =
            vec!["twice = mul i, 2".into(), "real = int_to_float i".into(), "back = sub 60, i".into()];
        let mut writer = Writer {
            random: Random(seed),
            lines,
            values,
            index: ["i", "i", "back"][seed as usize % 3],
            diamonds: 0,
        };
        for _ in 0..1 + writer.random.below(3) {
            let is_float = writer.random.chance(60);
            (0..1 + writer.random.below(4)).for_each(|_| writer.expression(is_float));
            if writer.random.chance(80) {
                if writer.random.chance(25) {
                    writer.conditional_stores(is_float)
                } else {
                    writer.store(is_float)
                }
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
    for seed in 0..900 {
        let (result, remarks) = transform(DISTRIBUTE_AND_VECTORIZE, &Writer::kernel(seed), seed);
        vectorized += usize::from(
            !result.nodes_where(|op| matches!(op, Op::VectorLoad(_) | Op::VectorStore(_))).is_empty(),
        );
        distributed += usize::from(remarks.contains("split off"));
    }
    assert!(vectorized > 100 && distributed > 10, "{vectorized} vectorized, {distributed} distributed");
}
