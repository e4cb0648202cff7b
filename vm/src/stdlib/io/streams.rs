//! The streams of one VM, kept in one place so that every way out can flush them.

use std::cell::RefCell;
use std::io;
use std::rc::{Rc, Weak};

use super::stream::{Buffering, Stream};
use crate::stdlib::sys::Standard;

/// What a file's userdata holds.
pub(super) type Handle = Rc<RefCell<Stream>>;

pub(in crate::stdlib) struct Streams {
    pub(super) stdin: Handle,
    pub(super) stdout: Handle,
    opened: Vec<Weak<RefCell<Stream>>>,
}

impl Default for Streams {
    fn default() -> Self {
        let standard = |which| Rc::new(Stream::from_standard(which).into());
        Self { stdin: standard(Standard::Input), stdout: standard(Standard::Output), opened: Vec::new() }
    }
}

impl Streams {
    pub(super) fn add(&mut self, stream: Stream) -> Handle {
        if self.opened.len() == self.opened.capacity() {
            self.opened.retain(|stream| stream.upgrade().is_some_and(|stream| stream.borrow().is_open()));
            self.opened.reserve(self.opened.len());
        }
        let handle = Rc::new(stream.into());
        self.opened.push(Rc::downgrade(&handle));
        handle
    }

    pub(crate) fn write_stdout(&self, bytes: &[u8]) -> io::Result<()> {
        self.stdout.borrow_mut().write_bytes(bytes)
    }

    /// Comes before anything else that may reach the same reader, or wait for its answer.
    /// As with `print`, a failure goes unreported.
    pub(crate) fn flush_stdout(&self) {
        let _ = self.stdout.borrow_mut().flush();
    }

    pub(crate) fn buffer_stdout_by_line(&self) {
        let _ = self.stdout.borrow_mut().set_buffering(Buffering::Line);
    }

    pub(crate) fn flush_all(&self) {
        self.flush_stdout();
        for stream in self.opened.iter().filter_map(Weak::upgrade) {
            let _ = stream.borrow_mut().flush();
        }
    }
}
