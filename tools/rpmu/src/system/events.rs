// SPDX-License-Identifier: GPL-2.0

//! The perf events that other processes have open, and the period of our own.

use procfs::process::{FDInfo, FDTarget, Process};
use rustix::{
    io::Errno,
    process::{pidfd_getfd, pidfd_open, Pid, PidfdFlags, PidfdGetfdFlags},
};
use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
};

/// `PERF_EVENT_IOC_MODIFY_ATTRIBUTES`.
const MODIFY_ATTRIBUTES: libc::Ioctl = 0x4008_240b;
/// `PERF_EVENT_IOC_PERIOD`.
const PERIOD: libc::Ioctl = 0x4008_2404;

/// Changes the period of `event`, though not of those that have inherited it.
#[allow(unsafe_code)]
pub fn set_period(event: &perf_event::Counter, period: u64) -> io::Result<()> {
    // SAFETY: The descriptor is a perf event's, and the kernel only reads the eight bytes.
    match unsafe { libc::ioctl(event.as_raw_fd(), PERIOD, &raw const period) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Asks the kernel to modify the event. It refuses attributes of another type with `EINVAL`, and
/// then any event but a breakpoint with `EOPNOTSUPP`. Before Linux 7.3 nothing else tells the type.
#[allow(unsafe_code)]
fn has_type(event: &OwnedFd, type_number: u32) -> bool {
    // The shortest `perf_event_attr`: the type, the size, and zeros.
    let mut attributes = [0u32; 16];
    (attributes[0], attributes[1]) = (type_number, size_of_val(&attributes) as u32);
    // SAFETY: The kernel reads as many bytes as the attributes give for their size. No caller
    // passes the type of breakpoints, so nothing is modified.
    unsafe {
        libc::ioctl(
            event.as_raw_fd(),
            MODIFY_ATTRIBUTES,
            attributes.as_mut_ptr(),
        )
    };
    Errno::from_io_error(&io::Error::last_os_error()) != Some(Errno::INVAL)
}

/// How many of the process's descriptors are for events of these hardware types. One that we may
/// not examine is counted.
pub fn count(process: &Process, types: &[u32]) -> Option<usize> {
    let is_event =
        |file: &FDInfo| matches!(&file.target, FDTarget::AnonInode(kind) if kind == "[perf_event]");
    let pid = Pid::from_raw(process.pid)?;
    let is_of_a_type = |file: &FDInfo| {
        pidfd_open(pid, PidfdFlags::empty())
            .and_then(|process| pidfd_getfd(process, file.fd, PidfdGetfdFlags::empty()))
            .map_or(true, |event| {
                types.iter().any(|&number| has_type(&event, number))
            })
    };
    Some(
        process
            .fd()
            .ok()?
            .flatten()
            .filter(is_event)
            .filter(is_of_a_type)
            .count(),
    )
}
