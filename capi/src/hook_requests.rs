//! Setting a hook from a signal handler.
//!
//! `lua_sethook` cannot know whether it has interrupted the VM. So it only writes to atomics, and
//! raises a signal of the VM's. The hook is installed at the next safepoint or call.

use std::cell::OnceCell;
use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr};

use moontide_vm::{Signal, Signals, Vm};

use crate::api::hooks::{CHook, install};
use crate::state::{Global, State};

/// The hook that one state is to get.
#[derive(Default)]
pub(crate) struct HookRequest {
    function: AtomicPtr<c_void>,
    mask: AtomicI32,
    count: AtomicI32,
    is_queued: AtomicBool,
    next: AtomicPtr<State>,
}

impl HookRequest {
    fn hook(&self) -> CHook {
        CHook {
            function: NonNull::new(self.function.load(SeqCst)),
            mask: self.mask.load(SeqCst),
            count: self.count.load(SeqCst),
        }
    }

    pub(crate) fn pending(&self) -> Option<CHook> {
        self.is_queued.load(SeqCst).then(|| self.hook())
    }
}

/// The states that have a request, as a list. The VM empties it before every collection.
#[derive(Default)]
pub(crate) struct HookRequests {
    first: AtomicPtr<State>,
    signals: OnceCell<Arc<Signals>>,
}

impl HookRequests {
    pub(crate) fn attach(&self, vm: &Vm) {
        self.signals.get_or_init(|| Arc::clone(vm.signals()));
        vm.set_request_handler(|vm| vm.state::<Global>().hook_requests.answer(vm));
    }

    /// Safe in a signal handler, and on any thread.
    pub(crate) fn submit(&self, state: &State, hook: CHook) {
        let request = &state.hook_request;
        request.function.store(hook.function.map_or(ptr::null_mut(), NonNull::as_ptr), SeqCst);
        request.mask.store(hook.mask, SeqCst);
        request.count.store(hook.count, SeqCst);
        if !request.is_queued.swap(true, SeqCst) {
            self.first.update(SeqCst, SeqCst, |first| {
                request.next.store(first, SeqCst);
                ptr::from_ref(state).cast_mut()
            });
        }
        self.signals.get().expect("a state is made only after `attach`").raise(Signal::Host);
    }

    /// Installs the hooks that have been asked for.
    #[inline(always)]
    pub(crate) fn answer(&self, vm: &Vm) {
        if !self.first.load(Relaxed).is_null() {
            self.answer_all(vm);
        }
    }

    #[cold]
    fn answer_all(&self, vm: &Vm) {
        let mut next = self.first.swap(ptr::null_mut(), SeqCst);
        // SAFETY: the states were alive when they were queued, and nothing has been collected since.
        while let Some(state) = unsafe { next.as_ref() } {
            next = state.hook_request.next.load(SeqCst);
            // A request that overtakes this one is queued again.
            state.hook_request.is_queued.store(false, SeqCst);
            install(vm, state.thread(), state.hook_request.hook());
        }
    }
}
