// SPDX-License-Identifier: GPL-2.0

//! What became of each PMU's interrupts, in debugfs.

use crate::support::global::Global;
use core::{
    ptr,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};
use kernel::{
    debugfs::{Dir, File},
    fmt,
    prelude::*,
    sync::Arc,
};

/// The columns of the listing.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    /// A sample went to the core.
    Delivered,
    /// The driver discarded a sample.
    Filtered,
    /// An NMI came after its counter had been stopped.
    Late,
    /// The hardware misbehaved.
    Spurious,
}

/// One CPU's counts.
#[derive(Default)]
pub(crate) struct Stats([AtomicU64; 4]);

impl Stats {
    #[inline]
    pub(crate) fn count(&self, outcome: Outcome) {
        if let Some(count) = self.0.get(outcome as usize) {
            count.fetch_add(1, Relaxed);
        }
    }

    pub(crate) fn add_to(&self, totals: &mut [u64; 4]) {
        for (total, count) in totals.iter_mut().zip(&self.0) {
            *total = total.wrapping_add(count.load(Relaxed));
        }
    }
}

pub(crate) trait Totals: Send + Sync {
    fn totals(&self) -> [u64; 4];
}

static PMUS: Global<KVec<(&'static CStr, Arc<dyn Totals>)>> = Global::new(KVec::new());

/// A PMU is listed until this is dropped.
pub(crate) struct Row(Arc<dyn Totals>);

impl Row {
    pub(crate) fn new(name: &'static CStr, pmu: Arc<dyn Totals>) -> Result<Self> {
        PMUS.with(|pmus| pmus.push((name, pmu.clone()), GFP_KERNEL))?;
        Ok(Self(pmu))
    }
}

impl Drop for Row {
    fn drop(&mut self) {
        PMUS.with(|pmus| {
            pmus.retain(|(_, pmu)| !ptr::addr_eq(&**pmu, &*self.0));
            if pmus.is_empty() {
                // A static is never dropped.
                *pmus = KVec::new();
            }
        });
    }
}

fn list(_: &(), f: &mut fmt::Formatter<'_>) -> fmt::Result {
    writeln!(
        f,
        "pmu             delivered     filtered         late     spurious"
    )?;
    PMUS.with(|pmus| {
        pmus.iter().try_for_each(|(name, pmu)| {
            write!(f, "{:<12}", name.to_str().unwrap_or_default())?;
            pmu.totals()
                .iter()
                .try_for_each(|total| write!(f, " {total:>12}"))?;
            writeln!(f)
        })
    })
}

/// The file `stats`, for as long as this lives.
pub struct Listing {
    _file: Pin<KBox<File<()>>>,
}

impl Listing {
    /// Creates it in `debugfs`.
    pub fn new(debugfs: &Dir) -> Result<Self> {
        let file = debugfs.read_callback_file(c"stats", (), &list);
        Ok(Self {
            _file: KBox::pin_init(file, GFP_KERNEL)?,
        })
    }
}
