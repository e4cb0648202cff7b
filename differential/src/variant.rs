//! The ways to run a program in moontide.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::str::FromStr;

use moontide::jit::{Config, Mode, Stats, Stress};
use moontide::{Lua, StdLib, Value, Variadic};
use moontide_ir::{Options, Random};

use crate::transcript::{Printed, Transcript};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Variant {
    mode: Mode,
    /// Compiles on another thread, as by default. Only such runs do not repeat exactly.
    is_threaded: bool,
    stress: Stress,
    /// A pass or switch.
    disabled: Option<&'static str>,
}

const OFF: Variant = Variant {
    mode: Mode::Off,
    is_threaded: false,
    stress: Stress { deopt: false, gc: false, panic: false },
    disabled: None,
};
const ON: Variant = Variant { mode: Mode::On, ..OFF };
const EAGER: Variant = Variant { mode: Mode::Eager, ..OFF };

impl Variant {
    pub(crate) const PLAIN: [Variant; 3] = [OFF, ON, EAGER];

    fn stressed() -> Vec<Variant> {
        let stresses = [(true, false), (false, true), (true, true)].map(|(deopt, gc)| Stress {
            deopt,
            gc,
            ..OFF.stress
        });
        let compiled =
            [ON, EAGER].into_iter().flat_map(|base| stresses.map(|stress| Variant { stress, ..base }));
        compiled
            .chain([Variant { stress: stresses[1], ..OFF }, Variant { is_threaded: true, ..ON }])
            .collect()
    }

    fn with_a_pass_disabled() -> Vec<Variant> {
        Options::names()
            .flat_map(|name| [ON, EAGER].map(|base| Variant { disabled: Some(name), ..base }))
            .collect()
    }

    pub(crate) fn all() -> Vec<Variant> {
        [Variant::PLAIN.into(), Variant::stressed(), Variant::with_a_pass_disabled()].concat()
    }

    /// The plain modes, and one more variant that depends on the seed.
    pub(crate) fn sample(seed: u64) -> Vec<Variant> {
        let mut random = Random::from_words(&[seed, 1]);
        let others = if random.chance(60) { Variant::stressed() } else { Variant::with_a_pass_disabled() };
        Variant::PLAIN.into_iter().chain([random.pick(&others)]).collect()
    }

    fn config(self) -> Config {
        let Variant { mode, is_threaded, stress, disabled } = self;
        let mut config = Config { mode, synchronous: !is_threaded, stress, ..Config::default() };
        disabled.into_iter().for_each(|name| config.passes.disable(name).expect("it is one of the names"));
        config
    }

    /// The program's transcript, and what the JIT did.
    pub(crate) fn run(self, program: &str, seed: u64) -> moontide::Result<(String, Stats)> {
        let lua =
            Lua::builder().libraries(StdLib::SAFE | StdLib::DEBUG).seed(seed).jit(self.config()).build()?;
        let transcript = Rc::new(RefCell::new(Transcript::default()));
        let shared = Rc::clone(&transcript);
        let print = lua.create_function(move |_, values: Variadic<Value>| {
            let transcript = &mut *shared.borrow_mut();
            values.iter().for_each(|value| add(transcript, value));
            transcript.end_line();
            Ok(())
        })?;
        lua.globals().set("print", print)?;
        if let Err(error) = lua.load(program).set_name("=case").exec() {
            transcript.borrow_mut().add_error(error.message_bytes());
        }
        Ok((transcript.take().0, lua.jit_stats()))
    }
}

fn add(transcript: &mut Transcript, value: &Value) {
    match value {
        Value::Integer(integer) => transcript.add(Printed::Integer(*integer)),
        Value::Number(float) => transcript.add(Printed::Float(*float)),
        Value::String(string) => transcript.add(Printed::String(&string.as_bytes())),
        Value::Boolean(boolean) => transcript.add(Printed::Word(&boolean.to_string())),
        other => transcript.add(Printed::Word(other.type_name())),
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{:?}", self.mode).to_lowercase())?;
        let flags = [(self.is_threaded, "thread"), (self.stress.deopt, "deopt"), (self.stress.gc, "gc")];
        flags.iter().filter(|flag| flag.0).try_for_each(|flag| write!(f, "+{}", flag.1))?;
        self.disabled.map_or(Ok(()), |name| write!(f, "+no-{name}"))
    }
}

impl FromStr for Variant {
    type Err = String;

    fn from_str(name: &str) -> Result<Variant, String> {
        let names: Vec<_> = Variant::all().iter().map(Variant::to_string).collect();
        let index = names.iter().position(|known| known == name);
        index.map(|index| Variant::all()[index]).ok_or_else(|| format!("not one of {}", names.join(", ")))
    }
}
