// SPDX-License-Identifier: GPL-2.0

//! What CPUID does not say about each core.

use crate::cpu::Signature;

pub(super) struct Model {
    pub(super) name: &'static str,
    /// Events that do nothing useful unless another register is set up for them.
    pub(super) need_extra_register: &'static [u16],
}

const CRESTMONT: Model = Model {
    name: "crestmont",
    // Offcore response, twice, and load latency.
    need_extra_register: &[0x01b7, 0x02b7, 0x05d0],
};

pub(super) fn find(signature: Signature) -> Option<&'static Model> {
    match (signature.family, signature.model) {
        // Sierra Forest and Grand Ridge.
        (6, 0xaf | 0xb6) => Some(&CRESTMONT),
        _ => None,
    }
}
