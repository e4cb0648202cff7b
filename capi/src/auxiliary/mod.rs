//! The functions of `lauxlib.h` and `lualib.h` (manual §5 and §6), by subject.

mod arguments;
mod buffer;
mod errors;
mod loading;
mod metatables;
mod modules;
mod references;
