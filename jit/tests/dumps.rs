//! Bytecode that verifies but that the compiler never writes must be compiled correctly, or declined.
//!
//! Each seed mutates one function of `dump_subjects.lua`. If the result loads, it must give the same
//! in eager mode as in the interpreter. `MOONTIDE_SEEDS=100000..200000` picks other seeds, and prints each.

use std::ops::Range;

use moontide_bytecode::compiler::compile;
use moontide_bytecode::dump::{dump, undump};
use moontide_bytecode::{Capture, Chunk, Function, Instr};
use moontide_ir::Random;
use moontide_jit::{Config, Mode, Stats, Stress};
use moontide_stdlib::Library;
use moontide_vm::{Call, Result, Return, Signal, Vm};

/// Calls the dumped function until it is compiled, and describes all that it returns or raises. Given
/// `stop`, it calls that if the function seems endless.
const DRIVER: &str = r#"
    local bytes, stop = ...
    if stop then debug.sethook(stop, "", 300000) end
    local environment = setmetatable({}, { __index = _G })
    local subject, transcript = load(bytes, "=subject", "b", environment), {}
    for round = 1, 8 do
      local results = table.pack(pcall(subject, 4 + round, { 3, 1, 4, 1, 5, 9, 2 }, round, "x"))
      for i = 1, results.n do
        local kind = type(results[i])
        local is_printable = kind ~= "table" and kind ~= "function" and results[i] == results[i]
        transcript[#transcript + 1] = is_printable and tostring(results[i]) or kind
      end
    end
    error(table.concat(transcript, " "), 0)
"#;

fn stop(call: &mut Call<'_>) -> Result<Return> {
    call.signals().raise(Signal::Interrupt);
    call.ret(false)
}

/// The driver's transcript, unless the function reached a limit.
fn run(bytes: &[u8], config: Config) -> Option<(String, Stats)> {
    // SAFETY: only text leaves this function.
    let mut vm = unsafe { Vm::new(Some(0)) };
    for library in [Library::Base, Library::String, Library::Table, Library::Math, Library::Debug] {
        library.open(&vm).unwrap();
    }
    vm.set_memory_limit(Some(32 << 20));
    let is_interpreted = config.mode == Mode::Off;
    let jit = moontide_jit::attach(&mut vm, config);
    let slot = vm.load(DRIVER.as_bytes(), b"=driver", b"t", vm.globals().into()).ok()?.ok()?;
    let bytes = vm.new_string(bytes).unwrap();
    vm.push(bytes);
    // A hook would keep the code from being compiled.
    if is_interpreted {
        let stop = vm.new_function(stop);
        vm.push(stop);
    }
    vm.protected_call(slot, None).expect_err("the driver raises its transcript");
    let transcript = String::from_utf8_lossy(vm.slot(slot).as_str()?.as_bytes()).into_owned();
    let is_limited = ["not enough memory", "overflow"].iter().any(|limit| transcript.contains(limit));
    (!vm.is_interrupted() && !is_limited).then(|| (transcript, jit.stats()))
}

/// Changes an instruction, a scope or a capture.
fn mutate_function(function: &mut Function, random: &mut Random) {
    let length = function.code.len();
    let (pc, other) = (random.below(length), random.below(length));
    let [dst, src] = [(); 2].map(|()| random.below(function.registers.max(1).into()) as u8);
    let (offset, when) = (other as i32 - pc as i32 - 1, random.chance(50));
    let (locals, upvalues) = (function.locals.len(), function.upvalues.len());
    match random.below(13) {
        0 => function.code.swap(pc, (pc + 1).min(length - 1)),
        1 => function.code[pc] = function.code[other],
        2 => function.code[pc] = Instr::Jump { offset: 0 },
        3 => function.code[pc] = Instr::Move { dst, src },
        4 => function.code[pc] = Instr::LoadInt { dst, value: offset },
        5 => function.code[pc] = if other > pc { Instr::Jump { offset } } else { Instr::Loop { offset } },
        6 => function.code[pc] = Instr::JumpIf { src, when, offset },
        7 | 8 => {
            if let Some(offset) = function.code[pc].offset_mut() {
                *offset += random.pick(&[-3, -2, -1, 1, 2, 3]);
            }
        }
        9 if locals > 0 => drop(function.locals.remove(other % locals)),
        10 if locals > 0 => function.locals[pc % locals].name = function.locals[other % locals].name,
        11 if upvalues > 0 => function.upvalues[pc % upvalues].capture = Capture::Local(src),
        _ => function.locals.retain(|local| local.reg < src),
    }
}

/// Nudges one byte, which most often is an operand, and repairs the checksum.
fn mutate_byte(bytes: &mut [u8], random: &mut Random) {
    /// The fixed header and the body's length come before the checksum.
    const CHECKSUM: Range<usize> = 48..52;
    let body = &mut bytes[CHECKSUM.end..];
    let byte = &mut body[random.below(body.len())];
    *byte = byte.wrapping_add_signed(random.pick(&[-4, -2, -1, 1, 2, 4]));
    let checksum = crc32fast::hash(body);
    bytes[CHECKSUM].copy_from_slice(&checksum.to_le_bytes());
}

/// A dump that loads, after a few mutations.
fn mutant(subjects: &[Vec<u8>], random: &mut Random) -> Vec<u8> {
    let mut bytes = subjects[random.below(subjects.len())].clone();
    let mut mutations_left = 1 + random.below(4);
    while mutations_left > 0 {
        let mut candidate = bytes.clone();
        if random.chance(40) {
            mutate_byte(&mut candidate, random);
        } else {
            let mut chunk: Chunk = undump(&bytes, b"=subject").unwrap();
            let entry = chunk.functions.len() - 1;
            let index = if random.chance(60) { entry } else { random.below(entry + 1) };
            mutate_function(&mut chunk.functions[index], random);
            candidate = dump(&chunk, entry as u32, false);
        }
        if candidate != bytes && undump(&candidate, b"=subject").is_ok() {
            (bytes, mutations_left) = (candidate, mutations_left - 1);
        }
    }
    bytes
}

#[test]
fn mutated_dumps_give_the_same_when_compiled() {
    let chunk = compile(include_bytes!("dump_subjects.lua"), b"=subjects").unwrap();
    let main = chunk.functions.last().unwrap();
    let subjects: Vec<_> = main.functions.iter().map(|&index| dump(&chunk, index, false)).collect();
    let chosen = std::env::var("MOONTIDE_SEEDS").ok().map(|seeds| {
        let (first, end) = seeds.split_once("..").expect("MOONTIDE_SEEDS is a range");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let seeds = chosen.clone().unwrap_or(0..300);
    let (mut compiled, mut declined) = (0, 0);
    for seed in seeds.clone() {
        let mut random = Random::from_words(&[seed]);
        let bytes = mutant(&subjects, &mut random);
        if chosen.is_some() {
            println!("seed {seed}");
        }
        let Some((expected, _)) = run(&bytes, Config { mode: Mode::Off, ..Config::default() }) else {
            continue;
        };
        let stress = Stress { deopt: random.chance(30), gc: random.chance(10), panic: false };
        let outcome = run(&bytes, Config { mode: Mode::Eager, stress, ..Config::default() });
        let listing = || undump(&bytes, b"=subject").unwrap().functions;
        assert_eq!(
            outcome.as_ref().map(|outcome| &outcome.0),
            Some(&expected),
            "seed {seed}: {:?}",
            listing()
        );
        let (_, stats) = outcome.unwrap();
        // The driver's own loops account for a few compilations.
        compiled += usize::from(stats.compilations > 2);
        declined += usize::from(stats.declined > 0);
    }
    assert!(compiled > seeds.count() / 2 && declined > 0, "{compiled} compiled, {declined} declined");
}
