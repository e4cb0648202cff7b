//! A pseudo-terminal, for what the command does only for a person.

use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::ptr::null_mut;

/// The controlling end of a new pseudo-terminal, and the end for a program.
pub(crate) fn terminal() -> (File, File) {
    let (mut controller, mut device) = (0, 0);
    // SAFETY: the optional arguments are null, and on success both descriptors are new.
    unsafe {
        assert_eq!(libc::openpty(&mut controller, &mut device, null_mut(), null_mut(), null_mut()), 0);
        (File::from_raw_fd(controller), File::from_raw_fd(device))
    }
}

/// Panics if the program ends before it has written `awaited`.
pub(crate) fn read_until(screen: &mut File, awaited: &str) {
    let (mut seen, mut byte) = (Vec::new(), [0]);
    while !seen.ends_with(awaited.as_bytes()) {
        assert!(
            screen.read_exact(&mut byte).is_ok(),
            "no {awaited:?} in {:?}",
            String::from_utf8_lossy(&seen)
        );
        seen.extend(byte);
    }
}
