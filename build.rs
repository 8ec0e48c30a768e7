//! Links the binary at a fixed address on Linux.
//!
//! A position-independent one has over 100,000 pointers that the loader must correct, which takes 4 ms of every start:
//! half of a `check`, and a fifth of a small query. The heap, the stacks and the libraries still get random addresses.

fn main() {
    let is = |key: &str, value: &str| std::env::var(key).is_ok_and(|found| found == value);
    let is_static = std::env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|all| all.contains("crt-static"));
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") && !is_static {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
