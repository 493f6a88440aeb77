// SPDX-License-Identifier: GPL-2.0

//! Finds pages, and moves them between NUMA nodes.

use super::{
    files,
    folios::{self, Folio},
    memory::Key,
    procfs::live_thread,
    room::Room,
    space::{Region, Space},
};
use anyhow::{ensure, Context, Result};
use rustix::io::Errno;
use std::{io, ops::Range, ptr};

/// The most pages in one system call, which fails as a whole.
const BATCH: usize = 512;
/// Moves only the pages that no other process maps.
const MPOL_MF_MOVE: libc::c_int = 1 << 1;
const MPOL_MF_MOVE_ALL: libc::c_int = 1 << 2;

/// The node that a page is on.
pub type Place = Result<u16, Errno>;

/// What the kernel says of memory, and does with it.
pub trait Numa {
    fn space(&mut self, pid: i32) -> Space;

    /// Those of `region` within `addresses`.
    fn folios(&mut self, pid: i32, region: &Region, addresses: Range<u64>) -> Vec<Folio>;

    fn room(&mut self, node: u16) -> Room;

    /// Moves one of the [`batches`] to `node`, or with none only finds them.
    fn move_pages(&mut self, pages: &[Key], node: Option<u16>) -> Vec<Place>;
}

/// Sorts `keys` into the batches that [`Numa::move_pages`] takes.
pub fn batches(keys: &mut [Key]) -> impl Iterator<Item = &[Key]> {
    keys.sort_unstable();
    keys.chunk_by(|a, b| a.pid == b.pid)
        .flat_map(|process| process.chunks(BATCH))
}

pub fn check_node(node: u16) -> Result<()> {
    let nodes: String = files::read("/sys/devices/system/node/has_memory")
        .context("this kernel has no NUMA nodes: leave out --promote")?;
    ensure!(
        files::expand_list(&nodes).is_some_and(|nodes| nodes.contains(&node.into())),
        "there is no node {node} with memory: give --promote one of {nodes}"
    );
    Ok(())
}

/// The running kernel.
#[derive(Default)]
pub struct Kernel {
    pub moves_shared_pages: bool,
}

impl Numa for Kernel {
    fn space(&mut self, pid: i32) -> Space {
        Space::of(pid)
    }

    fn folios(&mut self, pid: i32, region: &Region, addresses: Range<u64>) -> Vec<Folio> {
        folios::read(pid, region, addresses)
    }

    fn room(&mut self, node: u16) -> Room {
        Room::of(node)
    }

    #[allow(unsafe_code)]
    fn move_pages(&mut self, pages: &[Key], node: Option<u16>) -> Vec<Place> {
        let Some(&Key { pid, .. }) = pages.first() else {
            return Vec::new();
        };
        let addresses: Vec<u64> = pages.iter().map(|page| page.address).collect();
        let nodes = node.map(|node| vec![i32::from(node); pages.len()]);
        let nodes = nodes.as_ref().map_or(ptr::null(), Vec::as_ptr);
        // The kernel gives up at the first group of pages that it cannot move, and leaves the rest
        // of the statuses as they are.
        let mut statuses = vec![-libc::EBUSY; pages.len()];
        // SAFETY: The three arrays each have `pages.len()` elements and outlive the call, except
        // that `nodes` may be null. The kernel writes only to `statuses`. Moving a page changes
        // neither its address nor its contents.
        let result = unsafe {
            libc::syscall(
                libc::SYS_move_pages,
                live_thread(pid),
                pages.len(),
                addresses.as_ptr(),
                nodes,
                statuses.as_mut_ptr(),
                if self.moves_shared_pages {
                    MPOL_MF_MOVE_ALL
                } else {
                    MPOL_MF_MOVE
                },
            )
        };
        if let Some(error) =
            Errno::from_io_error(&io::Error::last_os_error()).filter(|_| result < 0)
        {
            return vec![Err(error); pages.len()];
        }
        let place =
            |status: i32| u16::try_from(status).map_err(|_| Errno::from_raw_os_error(-status));
        statuses.into_iter().map(place).collect()
    }
}
