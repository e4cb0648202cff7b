//! The collector and the memory limit.

use std::time::Duration;

use moontide_vm::GcParameters;

use crate::error::Result;
use crate::lua::Lua;

impl Lua {
    /// The bytes that the VM's objects take, garbage included.
    pub fn used_memory(&self) -> usize {
        self.expect_vm(|vm| vm.used_memory())
    }

    /// Makes scripts fail with [`ErrorKind::Memory`](crate::ErrorKind::Memory), which they can
    /// catch, once so many bytes are live. What userdata and closures allocate in Rust does not count.
    /// `None` and zero mean no limit.
    pub fn set_memory_limit(&self, bytes: impl Into<Option<usize>>) {
        let bytes = bytes.into().filter(|&bytes| bytes > 0);
        self.expect_vm(|vm| vm.set_memory_limit(bytes));
    }

    /// Collects all garbage, and calls its finalizers.
    pub fn gc_collect(&self) -> Result<()> {
        self.operate((), |vm, slot| vm.collect_garbage(true).map(|()| slot))
    }

    /// Does what `collectgarbage("step")` does, and says whether that has finished a cycle.
    pub fn gc_step(&self) -> Result<bool> {
        self.operate((), |vm, _| vm.step_collector(0).map(|has_finished| vm.push(has_finished)))
    }

    /// Has the collector work for at most about `time`, such as what is left of a frame, so that it
    /// interrupts scripts less. It returns early, and says `true`, once nothing is worth doing.
    ///
    /// It always collects what has been allocated since the collector last ran, and does not cut a
    /// finalizer short. Either can take it past the time.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let lua = moontide::Lua::new();
    /// lua.load("for i = 1, 1000 do garbage = { i } end").exec()?;
    /// while !lua.gc_collect_for(Duration::from_millis(1))? {}
    /// # Ok::<(), moontide::Error>(())
    /// ```
    pub fn gc_collect_for(&self, time: Duration) -> Result<bool> {
        self.operate((), |vm, _| vm.collect_for(time).map(|is_done| vm.push(is_done)))
    }

    /// Stops collecting by itself, as `collectgarbage("stop")` does.
    pub fn gc_stop(&self) {
        self.set_gc_running(false);
    }

    /// Undoes [`Lua::gc_stop`].
    pub fn gc_restart(&self) {
        self.set_gc_running(true);
    }

    /// Whether the collector has not been stopped.
    pub fn gc_is_running(&self) -> bool {
        self.expect_vm(|vm| vm.gc_parameters().is_running)
    }

    fn set_gc_running(&self, is_running: bool) {
        self.expect_vm(|vm| vm.set_gc_parameters(GcParameters { is_running, ..vm.gc_parameters() }));
    }
}
