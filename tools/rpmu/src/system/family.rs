// SPDX-License-Identifier: GPL-2.0

//! Some processes and their descendants.

use super::{
    files,
    procfs::{threads_of, Identity},
};
use std::collections::BTreeMap;

/// When each was started, by its number. We are never among them, though a target may be our shell.
#[derive(Default)]
pub struct Family(BTreeMap<i32, u64>);

impl Family {
    /// Returns whether `pid` is new, and running.
    pub fn adopt(&mut self, pid: i32) -> bool {
        let is_new = !self.0.contains_key(&pid) && pid != std::process::id() as i32;
        let identity = is_new.then(|| Identity::of(pid)).flatten();
        identity
            .map(|identity| self.0.insert(pid, identity.started))
            .is_some()
    }

    pub fn members(&self) -> impl Iterator<Item = i32> + '_ {
        self.0.keys().copied()
    }

    pub fn has_ended(&self) -> bool {
        !self
            .0
            .iter()
            .any(|(&pid, &started)| is_running(pid, started))
    }

    /// Lets go of those that have exited, and adopts the children. Returns every thread, in order.
    pub fn refresh(&mut self) -> Vec<i32> {
        self.0.retain(|&pid, &mut started| is_running(pid, started));
        let (mut waiting, mut threads): (Vec<_>, _) = (self.members().collect(), Vec::new());
        while let Some(pid) = waiting.pop() {
            for thread in threads_of(pid) {
                waiting.extend(
                    children_of(thread)
                        .into_iter()
                        .filter(|&child| self.adopt(child)),
                );
                threads.push(thread);
            }
        }
        threads.sort_unstable();
        threads
    }
}

fn is_running(pid: i32, started: u64) -> bool {
    Identity::of(pid).is_some_and(|now| now.started == started)
}

pub fn children_of(thread: i32) -> Vec<i32> {
    let list: Option<String> = files::read(format!("/proc/{thread}/task/{thread}/children"));
    list.unwrap_or_default()
        .split(' ')
        .flat_map(str::parse)
        .collect()
}
