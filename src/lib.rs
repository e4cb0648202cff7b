//! Lua 5.4 with an optimizing JIT.
