//! Sets `cfg(unoptimized)` at `opt-level = 0`.
//!
//! Such a build gives the locals of every inlined call stack slots of their own. The dispatch loop
//! forces the inlining of hundreds of calls, so the largest of those ask for it only when optimized.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(unoptimized)");
    if std::env::var("OPT_LEVEL").is_ok_and(|level| level == "0") {
        println!("cargo::rustc-cfg=unoptimized");
    }
}
