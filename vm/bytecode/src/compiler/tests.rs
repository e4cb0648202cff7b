//! Tests of the code, the messages and the limits of the compiler.

use super::compile;
use crate::{Chunk, Constant, Function, Instr, verify};

fn chunk(source: &str) -> Chunk {
    let chunk = compile(source.as_bytes(), b"=test").unwrap();
    assert_eq!(verify(&chunk), Ok(()), "{chunk}");
    chunk
}

fn main_function(source: &str) -> Function {
    chunk(source).functions.pop().unwrap()
}

/// Compares the code of a function of `a`, `b` and `c`, up to its final `Return`. An instruction
/// is written as its name and its operands in the order of `Instr`.
#[track_caller]
fn check_code(body: &str, expected: &str) {
    let functions = chunk(&format!("return function(a, b, c, ...) {body} end")).functions;
    let (_, code) = functions[functions.len() - 2].code.split_last().unwrap();
    let brief = |instr: &Instr| {
        let text = format!("{instr:?}").replace([',', '{', '}'], "");
        text.split_whitespace().filter(|word| !word.ends_with(':')).collect::<Vec<_>>().join(" ")
    };
    let expected = expected.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(code.iter().map(brief).collect::<Vec<_>>().join("; "), expected);
}

fn error(source: &str) -> String {
    compile(source.as_bytes(), b"=test").unwrap_err().to_string()
}

#[test]
fn results_go_straight_to_their_local() {
    check_code("a = b * c + a", "Mul 3 1 2; Add 0 3 0");
    check_code("a = b.x[1][c]", "GetField 3 1 0; GetItem 3 3 1; GetIndex 0 3 2");
    check_code("a = {a}", "NewTable 3 0; Move 4 0; SetList 3 1 1; Move 0 3");
    check_code("a = a .. b .. c", "Move 3 0; Move 4 1; Move 5 2; Concat 3 3; Move 0 3");
    check_code("return b, c", "Return 1 2");
    check_code("return c, b", "Move 3 2; Move 4 1; Return 3 2");
}

#[test]
fn constants_fold_unless_that_would_hide_an_error() {
    check_code("local k <const> = 2 * 3; a = -k + 1", "LoadInt 0 -5");
    check_code("a = 1 // 0", "LoadInt 3 1; IDivK 0 3 0");
    check_code("a = 2 * b; a = 2 - b", "MulK 0 1 true 0; LoadInt 3 2; Sub 0 3 1");
    assert_eq!(main_function("return 0.0, -0.0, 1 << 40, 2.0^40, 0.0").constants.len(), 4);
}

#[test]
fn conditions_are_single_jumps() {
    check_code(
        "if a ~= nil and 1 < b then c() end",
        "JumpNil 0 true 3; JumpGtK 1 0 false 2; Move 3 2; Call 3 0 0",
    );
    check_code("while a > b do if not c then break end end", "JumpLt 1 0 false 2; JumpIf 2 false 1; Loop -3");
    check_code("repeat until a == 'x'", "JumpEqK 0 0 true 1; Loop -2");
    check_code("::top:: if a then goto top end", "JumpIf 0 false 1; Loop -2");
}

#[test]
fn jumps_are_threaded_but_not_into_loops() {
    check_code(
        "if a then if b then c = 1 end else c = 2 end",
        "JumpIf 0 false 3; JumpIf 1 false 3; LoadInt 2 1; Jump 1; LoadInt 2 2",
    );
    check_code("if a then end while true do goto x; ::x:: end", "JumpIf 0 false 0; Jump 0; Loop -2");
}

#[test]
fn short_circuits_write_their_local_only_at_the_end() {
    check_code("a = a or b", "JumpIf 0 true 1; Move 0 1");
    check_code("a = b and c or a", "JumpIf 1 false 1; JumpIfSet 0 2 true 0");
    check_code("a = b < c and 1 or 2", "JumpLt 1 2 false 2; LoadInt 0 1; Jump 1; LoadInt 0 2");
    check_code("a = b < c or c", "JumpLt 1 2 false 2; LoadBool 0 true; Jump 1; Move 0 2");
}

#[test]
fn assignment_copies_a_variable_that_it_also_overwrites() {
    check_code("a[b], b = 1, 2", "Move 3 1; LoadInt 4 1; LoadInt 1 2; SetIndex 0 3 4");
    check_code("a, b = ...", "Vararg 3 2; Move 1 4; Move 0 3");
}

#[test]
fn a_cell_is_read_as_late_as_a_register() {
    check_code(
        "b = a + (function() a = 1 end)()",
        "NewCell 0; Closure 3 0; Call 3 0 1; GetCell 4 0; Add 1 4 3",
    );
    check_code("local function f() f() end", "LoadNil 3 1; NewCell 3; Closure 4 0; SetCell 3 4");
    check_code(
        "for i = a, b, c do a = function() return i end end",
        "Move 3 0; Move 4 1; Move 5 2; ForPrep 3 3; NewCell 6; Closure 0 0; ForLoop 3 -3",
    );
}

#[test]
fn every_way_out_closes() {
    check_code(
        "do local x <close> = a; local y <close> = b; return c(x) end",
        "Move 3 0; CheckClosable 3; Move 4 1; CheckClosable 4; Move 5 2; Move 6 3; Call 5 1 255;
         Close 4; Close 3; Return 5 255",
    );
    check_code(
        "repeat local x <close> = a until x",
        "Move 3 0; CheckClosable 3; JumpIf 3 true 2; Close 3; Loop -5; Close 3",
    );
    check_code(
        "for k in a do if k then break end end",
        "Move 3 0; LoadNil 4 3; CheckClosable 6; ForInCall 3 1; ForInTest 3 2; JumpIf 7 true 1; Loop -4; Close 6",
    );
    check_code("do goto out; local x <close> = a; ::out:: end", "Jump 3; Move 3 0; CheckClosable 3; Close 3");
}

#[test]
fn constructors_announce_their_keys_and_store_in_batches() {
    let function =
        main_function(&format!("return {{x = 1, y = 2, x = 3, [1] = 4, {} ...}}", "0,".repeat(60)));
    assert_eq!((&function.templates[0].keys[..], function.templates[0].items), (&[0, 1][..], 61));
    let batches = function.code.iter().filter_map(|instr| match *instr {
        Instr::SetList { count, first, .. } => Some((count, first)),
        _ => None,
    });
    assert_eq!(batches.collect::<Vec<_>>(), [(50, 1), (255, 51)]);
}

#[test]
fn instructions_take_the_lines_that_hooks_expect() {
    let lines = |source| main_function(source).lines;
    assert_eq!(lines("x = a\n+\nb"), [2, 3, 2, 3, 3]);
    assert_eq!(lines("if\nf()\nthen\nend"), [2, 2, 3, 4]);
    assert_eq!(lines("f\n(\nx\n)"), [1, 4, 2, 4]);
    assert_eq!(lines("\r\n\n\r\r--[[\n]] return"), [5, 5]);
    assert_eq!(chunk("function f(a)\n\nreturn function() return a end end").functions[1].lines, [3; 4]);
}

#[test]
fn string_literals_are_decoded() {
    for (literal, expected) in [
        (r#"'\a\x41\65\0659\"\z   b'"#, &b"\x07AAA9\"b"[..]),
        (r"'\u{7f}\u{80}\u{800}\u{7fffffff}'", b"\x7f\xc2\x80\xe0\xa0\x80\xfd\xbf\xbf\xbf\xbf\xbf"),
        ("'a\\\r\nb'", b"a\nb"),
        ("[==[\r\na]]\r]=]]==]", b"a]]\n]=]"),
    ] {
        let chunk = chunk(&format!("return {literal}"));
        let [Constant::Str(string)] = chunk.functions[0].constants[..] else { panic!("{chunk}") };
        assert_eq!(&chunk.strings[string as usize], expected);
    }
}

#[test]
fn errors_read_as_in_puc_lua() {
    for (source, expected) in [
        ("x", "1: syntax error near <eof>"),
        ("(a.b) = 1", "1: syntax error near '='"),
        ("x = }", "1: unexpected symbol near '}'"),
        ("x = 1 'a\\65'", "1: unexpected symbol near ''aA''"),
        ("x = \u{1}", "1: unexpected symbol near '<\\1>'"),
        ("return 1 2", "1: <eof> expected near '2'"),
        ("if x then\n\nelse", "3: 'end' expected (to close 'if' at line 1) near <eof>"),
        ("for x y", "1: '=' or 'in' expected near 'y'"),
        ("x:y 1", "1: function arguments expected near '1'"),
        ("function f(a, 1) end", "1: <name> or '...' expected near '1'"),
        ("function f() return ... end", "1: cannot use '...' outside a vararg function near '...'"),
        ("x = 3..2", "1: malformed number near '3..2'"),
        ("x = 'a\nb'", "1: unfinished string near ''a'"),
        ("x = 'a\\qb'", "1: invalid escape sequence near ''a\\q'"),
        ("x = '\\400a'", "1: decimal escape too large near ''\\400a'"),
        ("x = '\\u{110000000}'", "1: UTF-8 value too large near ''\\u{110000000'"),
        ("x = [=a", "1: invalid long string delimiter near '[='"),
        ("--[[a\n", "2: unfinished long comment (starting at line 1) near <eof>"),
        ("x = 1\nbreak\n\n", "4: break outside loop at line 2"),
        ("goto a; do ::a:: end", "1: no visible label 'a' for <goto> at line 1"),
        ("::a::\ndo ::a:: end", "2: label 'a' already defined on line 1"),
        ("goto a; local x; ::a:: x = 1", "1: <goto a> at line 1 jumps into the scope of local 'x'"),
        ("local x <const> = 1; function f() x = 2 end", "1: attempt to assign to const variable 'x'"),
        ("local x <open>", "1: unknown attribute 'open'"),
        ("local x <close>, y <close>", "1: multiple to-be-closed variables in local list"),
    ] {
        assert_eq!(error(source), format!("test:{expected}"));
    }
}

#[test]
fn limits_are_errors() {
    let names = |prefix, count| (0..count).map(|n| format!("{prefix}{n}")).collect::<Vec<_>>().join(",");
    let (a, b) = (names("a", 200), names("b", 56));
    assert_eq!(
        error(&format!("local {a}, x")),
        "test:1: too many local variables (limit is 200) in main function near <eof>"
    );
    assert_eq!(
        error(&format!("local {a} function f() local {b}\nfunction g() return {{{a},{b}}} end end")),
        "test:2: too many upvalues (limit is 255) in function at line 2 near '}'"
    );
    assert_eq!(main_function(&format!("f({})", names("x", 253))).registers, 254);
    assert_eq!(
        error(&format!("f({})", names("x", 254))),
        "test:1: function or expression needs too many registers"
    );
}

#[test]
fn nesting_is_limited_and_fits_a_small_stack() {
    let nest = || {
        for (open, close) in
            [("(", ")"), ("{x=", "}"), ("-", ""), ("a^", ""), ("(a or ", ")"), ("function() return ", " end")]
        {
            chunk(&format!("return {} a {}", format!("{open} ").repeat(98), close.repeat(98)));
            assert_eq!(error(&format!("return {}", format!("{open} ").repeat(100_000))), "C stack overflow");
        }
        chunk(&format!("{}{}", "if a then ".repeat(198), "end ".repeat(198)));
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(nest).unwrap().join().unwrap();
}

#[test]
fn chains_have_no_limit() {
    for link in ["+ a", ".b", "()", ":m()", "== a", "and a", "or a and a", "then elseif a"] {
        assert!(
            main_function(&format!("if a {} then end", format!(" {link}").repeat(20_000))).registers <= 3
        );
    }
}
