//! Shared libraries, and the other native code that the standard library has to reach.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::NonNull;

use moontide_stdlib::{FileKind, Linking, NativeCode, c_string, close_own_file, set_native_code};
use moontide_vm::{Result, Vm};

use crate::indices::Index;
use crate::state::{Global, State};

/// The libraries that a VM has loaded, by their paths. They stay until it has run its last finalizer.
#[derive(Default)]
pub(crate) struct Libraries(RefCell<HashMap<CString, NonNull<c_void>>>);

impl Drop for Libraries {
    fn drop(&mut self) {
        for library in self.0.get_mut().values() {
            // SAFETY: it is open, and the VM calls none of its code any more.
            unsafe { libc::dlclose(library.as_ptr()) };
        }
    }
}

pub(crate) fn allow_loading(vm: &Vm) {
    let push_function = |vm: &Vm, function| {
        let function = NonNull::new(function as *mut c_void).expect("a function has an address");
        Ok(vm.push(vm.state::<Global>().light_function(vm, function)))
    };
    set_native_code(vm, NativeCode { link, push_function, close_file });
}

/// The dynamic linker's message for the failure that has just happened on this thread.
fn linker_message() -> Vec<u8> {
    // SAFETY: the message, if there is one, ends in a zero and stays until the linker's next call.
    unsafe {
        NonNull::new(libc::dlerror()).map(|message| CStr::from_ptr(message.as_ptr()).to_bytes().to_vec())
    }
    .unwrap_or_default()
}

fn link(vm: &Vm, path: &[u8], symbol: &[u8]) -> Result<Linking> {
    let (global, path, shares_symbols) = (vm.state::<Global>(), c_string(path), symbol.starts_with(b"*"));
    let known = global.libraries.0.borrow().get(&path).copied();
    let flags = libc::RTLD_NOW | if shares_symbols { libc::RTLD_GLOBAL } else { libc::RTLD_LOCAL };
    // SAFETY: the host has allowed native code.
    let Some(library) = known.or_else(|| NonNull::new(unsafe { libc::dlopen(path.as_ptr(), flags) })) else {
        return Ok(Linking::NoLibrary(linker_message()));
    };
    global.libraries.0.borrow_mut().insert(path, library);
    if shares_symbols {
        vm.push(true);
        return Ok(Linking::Done);
    }
    // SAFETY: the library is open.
    let Some(function) = NonNull::new(unsafe { libc::dlsym(library.as_ptr(), c_string(symbol).as_ptr()) })
    else {
        return Ok(Linking::NoFunction(linker_message()));
    };
    vm.push(global.light_function(vm, function));
    Ok(Linking::Done)
}

/// # Safety
///
/// `state` is a `lua_State` whose first value is an open file of that kind.
unsafe fn close_file(state: *mut c_void, kind: FileKind) -> c_int {
    // SAFETY: the caller's contract.
    unsafe { &*state.cast::<State>() }.with(|vm| {
        let file =
            Index(1).get(vm).as_userdata().ok_or_else(|| vm.type_mismatch(1, b"FILE*", Index(1).find(vm)))?;
        // SAFETY: likewise.
        let first = unsafe { close_own_file(vm, file, kind) }?;
        Ok((vm.top() - first) as c_int)
    })
}
