//! Sets the linker flags that preloading and linking need.

use std::{env, io::ErrorKind, os::unix::fs::symlink, path::PathBuf};

/// The C API only grows, so the number stays.
const SONAME: &str = "libh5tame.so.0";

fn main() {
    let target = env::var("TARGET").expect("cargo sets TARGET");
    if !(["x86_64-", "aarch64-"].iter().any(|cpu| target.starts_with(cpu)) && target.ends_with("-linux-gnu")) {
        return println!(
            "cargo::error=h5tame needs Linux with glibc on x86-64 or AArch64, and cannot be built for {target}"
        );
    }
    println!("cargo::rerun-if-changed=build.rs");
    // Loaded copies of libhdf5 point into this library, so it must never be unloaded.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{SONAME}");
    // A program that is linked in the build tree looks there for the SONAME. OUT_DIR is PROFILE/build/PACKAGE/out.
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    match symlink("libh5tame.so", out.join("../../..").join(SONAME)) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => println!("cargo::warning=no {SONAME} link: {error}"),
        _ => {}
    }
}
