//! Tells the tests which platform to compile their C for. Cargo gives that to build scripts only.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    for name in ["HOST", "TARGET"] {
        println!("cargo::rustc-env={name}={}", std::env::var(name).unwrap());
    }
}
