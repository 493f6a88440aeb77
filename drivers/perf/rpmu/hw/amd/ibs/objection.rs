// SPDX-License-Identifier: GPL-2.0

//! Why an event is refused, in words for the kernel's log.

use perf_base::abi::Refusal;

/// A [`Refusal`], with a reason if the event's terms are to blame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Objection {
    /// What the caller of `perf_event_open` is told.
    pub refusal: Refusal,
    /// What is wrong with the terms.
    pub reason: Option<&'static str>,
}

impl From<Refusal> for Objection {
    fn from(refusal: Refusal) -> Self {
        Self {
            refusal,
            reason: None,
        }
    }
}

/// Refuses the terms as invalid if `condition` holds.
pub(super) fn object(condition: bool, reason: &'static str) -> Result<(), Objection> {
    Refusal::Invalid
        .when(condition)
        .map_err(|refusal| Objection {
            refusal,
            reason: Some(reason),
        })
}
