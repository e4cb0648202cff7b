//! moontide as a library with the C API of Lua 5.4.
