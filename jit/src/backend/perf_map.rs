//! The symbol map through which Linux `perf` names generated code.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

/// An open symbol map. Several may append to one file.
#[derive(Debug)]
pub(crate) struct PerfMap(File);

impl PerfMap {
    /// Opens the map that `perf` looks for when it reports on this process.
    pub(crate) fn for_this_process() -> io::Result<PerfMap> {
        PerfMap::open(Path::new(&format!("/tmp/perf-{}.map", std::process::id())))
    }

    pub(super) fn open(path: &Path) -> io::Result<PerfMap> {
        OpenOptions::new().create(true).append(true).open(path).map(PerfMap)
    }

    /// Names a range of code.
    pub(crate) fn record(&self, code: Range<usize>, name: &str) -> io::Result<()> {
        // One write per line, so that the lines of different threads do not interleave.
        let line = format!("{:x} {:x} {}\n", code.start, code.len(), name.replace('\n', " "));
        (&self.0).write_all(line.as_bytes())
    }
}
