// SPDX-License-Identifier: GPL-2.0

//! Turns Ctrl-C and its kin into a request that the work looks at when it can stop cleanly.

use procfs::process::Process;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use std::{
    io,
    sync::{
        atomic::{AtomicUsize, Ordering},
        Arc,
    },
};

pub struct Stop(Arc<AtomicUsize>);

impl Stop {
    pub fn on_signals() -> io::Result<Self> {
        let status = Process::myself().and_then(|ourselves| ourselves.status());
        let is_under_nohup = status.is_ok_and(|status| status.sigign & (1 << (SIGHUP - 1)) != 0);
        let received = Arc::default();
        for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
            if signal != SIGHUP || !is_under_nohup {
                signal_hook::flag::register_usize(signal, Arc::clone(&received), signal as usize)?;
            }
        }
        Ok(Self(received))
    }

    pub fn signal(&self) -> Option<u8> {
        Some(self.0.load(Ordering::Relaxed) as u8).filter(|&signal| signal != 0)
    }

    pub fn requested(&self) -> bool {
        self.signal().is_some()
    }
}
