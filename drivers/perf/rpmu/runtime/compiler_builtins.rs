// SPDX-License-Identifier: GPL-2.0

//! The crate that rustc adds to every other, for operations that the processor lacks.
//!
//! It is empty. The kernel exports `memcpy()` and its kin, and floating point and 128-bit division
//! have no place in it. Only the parts of `core` that a module uses are linked, so a use of either
//! fails the build as an undefined symbol.

#![allow(internal_features)]
#![feature(compiler_builtins)]
#![compiler_builtins]
#![no_builtins]
