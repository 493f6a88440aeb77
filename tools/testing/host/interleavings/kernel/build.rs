// SPDX-License-Identifier: GPL-2.0

//! Finds the kernel's own `#[vtable]`.

fn main() {
    println!("cargo:rustc-link-search={}/rust", env!("RPMU_KERNEL_TREE"));
}
