//! What `to_value` writes, `from_value` reads back equal: a property of random nested values.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;

use fastrand::Rng;
use moontide::{ErrorKind, Lua};
use serde::{Deserialize, Serialize};

/// Every form of serde's data model, inside every representation of an enum. The last four
/// variants make serde buffer their contents, which it then reads without knowing their types.
#[derive(Debug, Serialize, Deserialize)]
enum Data {
    Nothing,
    Unit(()),
    UnitStruct(UnitStruct),
    Scalars(bool, i8, i64, u64, f32, f64, char),
    Wide(i128, u128),
    Text(String),
    Bytes(CString),
    EmptyTuple(),
    EmptyStruct {},
    Maybe(Option<Box<Data>>),
    MaybeTwice(Option<Option<u8>>),
    Defaulted {
        #[serde(default = "seven")]
        number: Option<u8>,
    },
    Pair((Option<u8>, Option<u8>)),
    List(Vec<Option<Data>>),
    Set(BTreeSet<i8>),
    ByName(BTreeMap<String, Option<Data>>),
    ByNumber(BTreeMap<i8, Data>),
    ByAnything(BTreeMap<Option<(bool, u8)>, ()>),
    Json(serde_json::Value),
    Internal(Box<Internal>),
    Adjacent(Box<Adjacent>),
    Untagged(Box<Untagged>),
    Flattened(Box<Flattened>),
}

fn seven() -> Option<u8> {
    Some(7)
}

#[derive(Debug, Serialize, Deserialize)]
struct UnitStruct;

#[derive(Debug, Serialize, Deserialize)]
struct Record {
    list: Vec<Data>,
    maybe: Option<Data>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Internal {
    Unit,
    Newtype(Record),
    Struct { data: Data },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", content = "content")]
enum Adjacent {
    Unit,
    Newtype(Option<Data>),
    Tuple(Data, ()),
    Struct { data: Data },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Absent(()),
    List(Vec<Data>),
    Map(BTreeMap<i8, Data>),
    Struct { data: Data },
}

#[derive(Debug, Serialize, Deserialize)]
struct Flattened {
    #[serde(flatten)]
    record: Record,
    #[serde(flatten)]
    rest: BTreeMap<String, Data>,
}

struct Generator {
    random: Rng,
    /// Whether the value has a part that Lua cannot hold.
    has_misfit: bool,
    /// Whether serde will buffer what is being made. Its buffer has no 128-bit integers.
    is_buffered: bool,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.random.bool().then(|| make(self))
    }

    fn several<T, C: FromIterator<T>>(&mut self, mut make: impl FnMut(&mut Self, i8) -> T) -> C {
        (0..self.random.i8(0..4)).map(|index| make(self, index)).collect()
    }

    /// Now and then, `misfit` in place of `usual`.
    fn rarely<T>(&mut self, misfit: T, usual: T) -> T {
        let is_chosen = self.random.u8(..10) == 0;
        self.has_misfit |= is_chosen;
        if is_chosen { misfit } else { usual }
    }

    fn float(&mut self) -> f64 {
        let any = f64::from_bits(self.random.u64(..));
        self.pick(&[any, 0.0, -0.0, 1.0, 0.1, 2f64.powi(63), f64::NAN, f64::INFINITY])
    }

    fn text(&mut self) -> String {
        self.several(|this, _| {
            this.pick(&["1", "a", "\0", "é", "🌙", "so long that Lua does not intern this string"])
        })
    }

    fn by_number(&mut self, depth: u32) -> BTreeMap<i8, Data> {
        // Keys that start at 1 and have no gaps make the table look like a list.
        let (first, step) = (self.pick(&[-1, 0, 1, 1]), self.pick(&[1, 1, 2]));
        self.several(|this, index| (first + index * step, this.data(depth)))
    }

    fn record(&mut self, depth: u32) -> Record {
        Record { list: self.several(|this, _| this.data(depth)), maybe: self.maybe(|this| this.data(depth)) }
    }

    fn json(&mut self, depth: u32) -> serde_json::Value {
        use serde_json::Value;
        match self.random.u8(..if depth == 0 { 4 } else { 7 }) {
            0 => Value::Null,
            1 => self.random.i64(..).into(),
            2 => self.float().into(),
            3 => self.text().into(),
            4 | 5 => Value::Array(self.several(|this, _| this.json(depth - 1))),
            _ => Value::Object(self.several(|this, _| (this.text(), this.json(depth - 1)))),
        }
    }

    fn leaf(&mut self) -> Data {
        let byte = |this: &mut Self| this.random.u8(..);
        match self.random.u8(..15) {
            0 => Data::Unit(()),
            1 => Data::UnitStruct(UnitStruct),
            2 => Data::Scalars(
                self.random.bool(),
                self.random.i8(..),
                self.pick(&[i64::MIN, 0, i64::MAX]),
                self.rarely(1 << 63, (1 << 63) - 1),
                self.float() as f32,
                self.float(),
                self.random.char(..),
            ),
            3 if !self.is_buffered => {
                Data::Wide(self.rarely(i128::from(i64::MIN) - 1, i64::MIN.into()), self.rarely(u128::MAX, 5))
            }
            4 => Data::Text(self.text()),
            5 => {
                Data::Bytes(CString::new(self.several::<_, Vec<u8>>(|this, _| this.random.u8(1..))).unwrap())
            }
            6 => Data::EmptyTuple(),
            7 => Data::EmptyStruct {},
            8 => Data::MaybeTwice(self.maybe(|this| this.rarely(None, Some(1)))),
            9 => Data::Defaulted { number: self.maybe(byte) },
            10 => Data::Pair((self.maybe(byte), self.maybe(byte))),
            11 => Data::Set(self.several(|this, _| this.random.i8(0..4))),
            12 => Data::ByAnything(self.several(|this, _| (this.maybe(|this| (true, byte(this))), ()))),
            13 => Data::Json(self.json(3)),
            _ => Data::Nothing,
        }
    }

    fn data(&mut self, depth: u32) -> Data {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf() };
        match self.random.u8(..10) {
            0 => Data::Maybe(self.maybe(|this| this.data(depth).into())),
            1 => Data::List(self.several(|this, _| this.maybe(|this| this.data(depth)))),
            2 => Data::ByName(
                self.several(|this, index| (index.to_string(), this.maybe(|this| this.data(depth)))),
            ),
            3 => Data::ByNumber(self.by_number(depth)),
            4 => self.leaf(),
            _ => {
                let was_buffered = std::mem::replace(&mut self.is_buffered, true);
                let data = self.buffered(depth);
                self.is_buffered = was_buffered;
                data
            }
        }
    }

    fn buffered(&mut self, depth: u32) -> Data {
        match self.random.u8(..13) {
            0 => Data::Internal(Internal::Unit.into()),
            1 => Data::Internal(Internal::Newtype(self.record(depth)).into()),
            2 => Data::Internal(Internal::Struct { data: self.data(depth) }.into()),
            3 => Data::Adjacent(Adjacent::Unit.into()),
            4 => Data::Adjacent(Adjacent::Newtype(self.maybe(|this| this.data(depth))).into()),
            5 => Data::Adjacent(Adjacent::Tuple(self.data(depth), ()).into()),
            6 => Data::Adjacent(Adjacent::Struct { data: self.data(depth) }.into()),
            7 => Data::Untagged(Untagged::Absent(()).into()),
            8 => Data::Untagged(Untagged::List(self.several(|this, _| this.data(depth))).into()),
            9 => Data::Untagged(Untagged::Map(self.by_number(depth)).into()),
            10 => Data::Untagged(Untagged::Struct { data: self.data(depth) }.into()),
            _ => {
                // The record has a field `list` too.
                let mut rest: BTreeMap<_, _> =
                    self.several(|this, index| (index.to_string(), this.data(depth)));
                rest.insert(self.rarely("list", "other").into(), Data::Nothing);
                Data::Flattened(Flattened { record: self.record(depth), rest }.into())
            }
        }
    }
}

#[test]
fn a_value_comes_back_equal_or_is_refused_at_once() {
    const SEEDS: u64 = 5000;
    let (lua, mut refused) = (Lua::new(), 0);
    for seed in 0..SEEDS {
        let mut generator = Generator { random: Rng::with_seed(seed), has_misfit: false, is_buffered: false };
        let data = generator.data(seed as u32 % 5);
        let written = lua.to_value(&data);
        if generator.has_misfit {
            assert_eq!(
                written.err().map(|error| error.kind()),
                Some(ErrorKind::Conversion),
                "{seed}: {data:?}"
            );
            refused += 1;
        } else {
            let read = written.and_then(|value| lua.from_value::<Data>(value));
            // As text, where NaN equals itself and zeros have signs.
            assert_eq!(format!("{read:?}"), format!("Ok({data:?})"), "seed {seed}");
        }
    }
    assert!((SEEDS / 100..SEEDS / 4).contains(&refused), "{refused}");
}
