//! The host interface, with no library above it.

use moontide_vm::{Call, HostFn, Result, Return, Vm};

fn new_vm(functions: &[(&str, HostFn)]) -> Box<Vm> {
    // SAFETY: no test gives one a value of another.
    let vm = unsafe { Vm::new(Some(0)) };
    for &(name, function) in functions {
        vm.set_named(vm.globals(), name, vm.new_function(function)).unwrap();
    }
    vm
}

fn load(vm: &Vm, source: &str) -> usize {
    vm.load(source.as_bytes(), b"=test", b"t", vm.globals().into()).unwrap().unwrap()
}

/// Resumes the coroutine in slot 0 with `argument`, and gives the integers that come back.
fn resume(vm: &mut Vm, argument: i64) -> Vec<i64> {
    let slot = vm.push_all(&[vm.slot(0), argument.into()]);
    vm.resume(slot).unwrap();
    vm.collect_garbage(true).unwrap();
    let results = (slot..vm.top()).map(|slot| vm.slot(slot).as_int().unwrap()).collect();
    vm.truncate(slot);
    results
}

fn start_coroutine(vm: &Vm, source: &str) {
    let function = vm.take_slot(load(vm, source));
    vm.push(vm.new_thread(function));
}

/// A continuation that returns the sum of its first argument's first element and its first result.
fn add_kept(call: &mut Call<'_>) -> Result<Return> {
    let kept = call.get_int(call.table(1)?, 1).as_int().unwrap();
    call.ret(kept + call.slot(call.args_end()).as_int().unwrap())
}

#[test]
fn a_host_function_yields_and_goes_on_with_what_it_kept() {
    let mut vm = new_vm(&[("ask", |call| call.yield_then(call.push_all(&[7.into(), 8.into()]), add_kept))]);
    start_coroutine(&vm, "return ask({...}) * 2");
    assert_eq!(resume(&mut vm, 100), [7, 8]);
    assert_eq!(resume(&mut vm, 5), [210]);
}

#[test]
fn a_callee_yields_across_a_host_function() {
    let mut vm = new_vm(&[
        ("apply", |call| call.call_then(call.arg_slot(2), add_kept)),
        ("pause", |call| call.yield_arguments()),
    ]);
    start_coroutine(&vm, "return apply({...}, function(n) return pause(n) + pause() end, 3)");
    assert_eq!(resume(&mut vm, 100), [3]);
    assert_eq!(resume(&mut vm, 20), []);
    assert_eq!(resume(&mut vm, 1), [121]);
}

#[test]
fn arguments_and_kept_values_cannot_be_dropped() {
    let mut vm = new_vm(&[("join", |call| {
        let argument = call.bytes(1)?;
        let kept = call.keep(call.push(call.new_string([b'y'; 100])?)).as_str().unwrap();
        call.truncate(0);
        call.collect_garbage(true)?;
        (0..100).for_each(|_| _ = call.new_string([b'z'; 100]));
        call.ret(call.join_strings(&[argument, kept.as_bytes()])?)
    })]);
    let slot = load(&vm, "return join(...)");
    vm.push(vm.new_string([b'x'; 100]).unwrap());
    vm.call(slot).unwrap();
    assert_eq!(vm.slot(slot).as_str().unwrap().as_bytes(), [[b'x'; 100], [b'y'; 100]].concat());
}

#[test]
fn a_root_gives_its_value_only_to_its_own_vm() {
    let (mut vm, other) = (new_vm(&[]), new_vm(&[]));
    let root = vm.root(vm.new_string([b'x'; 100]).unwrap());
    vm.collect_garbage(true).unwrap();
    assert_eq!(root.get(&vm).unwrap().as_str().unwrap().as_bytes(), [b'x'; 100]);
    drop(vm);
    assert!(root.get(&other).is_none());
}

#[test]
#[should_panic = "ignored an error"]
fn a_host_function_that_ignores_an_error_is_stopped() {
    let mut vm = new_vm(&[("careless", |call| {
        let _ = call.prepare_call(call.arg(1), &[]).run(call);
        call.ret_none()
    })]);
    let slot = load(&vm, "careless(function() return {} + 1 end)");
    let _ = vm.call(slot);
}
