//! The files that one VM has open: flushing them, and closing those that a script has dropped.
//!
//! Many programs leave files for the collector to close. The collector is paced by memory, of which
//! a file takes little, so the number of open files has to bring on collections too.

use std::cell::{RefCell, RefMut};
use std::io;
use std::rc::{Rc, Weak};

use moontide_vm::{Result, Userdata, Vm};

use super::stream::Stream;

/// So many files may be opened, beyond twice those in use, before the dropped ones are looked for.
const SLACK: usize = 64;
/// While dropped files pile up, opening one counts as allocating so many bytes.
const STEP_PER_FILE: usize = 1 << 20;

#[derive(Default)]
pub(super) struct OpenFiles {
    /// Every open file but standard input, and some that have been closed since.
    files: Vec<Weak<RefCell<Stream>>>,
    /// How many were open after the last search for dropped files, and after the last thorough one.
    survivors: usize,
    live: usize,
    /// Whether a write to standard output flushes it if it ends a line, for a host that prints too.
    pub flushes_lines: bool,
}

#[inline]
pub(super) fn open_files(vm: &Vm) -> RefMut<'_, OpenFiles> {
    vm.state::<RefCell<OpenFiles>>().borrow_mut()
}

/// Writes out what the `io` library has buffered, as dropping the VM does.
pub fn flush_output(vm: &Vm) {
    open_files(vm).flush();
}

/// Writes standard output line by line, whatever it leads to.
pub fn buffer_output_by_line(vm: &Vm) {
    open_files(vm).flushes_lines = true;
}

impl OpenFiles {
    pub(super) fn add(&mut self, file: Userdata<'_>) {
        self.files.extend(file.shared_data().as_ref().map(Rc::downgrade));
    }

    fn has_doubled(&self) -> bool {
        self.files.len() >= 2 * (self.survivors + SLACK)
    }

    /// Forgets the closed files, and counts the rest.
    fn count_open(&mut self) -> usize {
        self.files.retain(|file| file.upgrade().is_some_and(|file| file.borrow().is_open()));
        self.files.shrink_to(4 * self.files.len() + SLACK);
        self.live = self.live.min(self.files.len());
        self.files.len()
    }

    /// Unlike `fflush(NULL)`, this does not wait for a file that another thread is blocked on.
    /// A failure stays unreported, as it does at `exit`.
    fn flush(&self) {
        for file in self.files.iter().filter_map(Weak::upgrade) {
            if file.borrow().is_open() {
                let _ = file.borrow().flush();
            }
        }
    }
}

impl Drop for OpenFiles {
    fn drop(&mut self) {
        self.flush();
    }
}

/// Runs `open`, which needs a descriptor, and sees to it that dropped files are not in its way.
/// This may collect garbage and run finalizers.
pub(crate) fn with_descriptor<T>(
    vm: &mut Vm,
    mut open: impl FnMut() -> io::Result<T>,
) -> Result<io::Result<T>> {
    if open_files(vm).has_doubled() {
        close_dropped_files(vm)?;
    }
    match open() {
        Err(error) if moontide_platform::file::lacks_descriptors(&error) => {
            vm.collect_garbage(true)?;
            Ok(open())
        }
        outcome => Ok(outcome),
    }
}

/// Most dropped files are young, so a major collection is the last resort. It gets a step for each
/// further file that is opened, until it ends.
#[cold]
fn close_dropped_files(vm: &mut Vm) -> Result<()> {
    let are_piling_up = |vm: &Vm| {
        let mut files = open_files(vm);
        files.count_open() >= 2 * files.live + SLACK
    };
    if are_piling_up(vm) && vm.gc_parameters().is_running && !vm.is_finalizing() {
        vm.collect_garbage(false)?;
        if are_piling_up(vm) {
            if !vm.step_collector(STEP_PER_FILE)? {
                return Ok(());
            }
            let live = open_files(vm).count_open();
            open_files(vm).live = live;
        }
    }
    let mut files = open_files(vm);
    files.survivors = files.files.len();
    Ok(())
}
