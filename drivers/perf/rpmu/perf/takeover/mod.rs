// SPDX-License-Identifier: GPL-2.0

//! Sets the kernel's own PMUs aside, so that ours can have their names, and hands them back.
//!
//! C header: `include/linux/perf_event.h`

mod gate;
mod nmi_handler;
mod sysfs_files;

use crate::arch::is_in_kernel_image;
use crate::compat::versions::HAS_SAFE_UNREGISTER;
use crate::ffi::bindings;
use crate::pmu::{
    registration::TypeNumber,
    type_numbers::{self, Hold},
};
use core::{
    mem::offset_of,
    ptr::{self, NonNull},
};
use kernel::{
    bindings::{bus_find_device, bus_type, device_match_name, put_device},
    error::from_err_ptr,
    prelude::*,
};
use nmi_handler::SetAsideHandler;
use sysfs_files::BuiltinFiles;

/// Any PMU leads to the bus that they are all on, and any event to a PMU.
fn event_source_bus() -> Result<*const bus_type> {
    let mut attr = bindings::perf_event_attr {
        type_: bindings::PERF_TYPE_SOFTWARE,
        size: size_of::<bindings::perf_event_attr>() as u32,
        config: bindings::PERF_COUNT_SW_DUMMY.into(),
        ..Default::default()
    };
    attr.set_disabled(1);
    // SAFETY: The attributes and the task are valid. The software PMU, its device and the bus
    // are never freed.
    unsafe {
        let task = current!().as_ptr();
        let event = from_err_ptr(bindings::perf_event_create_kernel_counter(
            &mut attr,
            -1,
            task,
            None,
            ptr::null_mut(),
        ))?;
        let device = (*(*event).pmu).dev;
        bindings::perf_event_release_kernel(event);
        NonNull::new(device)
            .map(|device| (*device.as_ptr()).bus)
            .ok_or(ENODEV)
    }
}

/// The PMUs of `arch/x86/events` that the kernel registers as it boots, and never removes. Being
/// built in is not enough: the PMU of a device is freed when the device goes.
const PERMANENT_PMUS: [&CStr; 8] = [
    c"cpu",
    c"cpu_core",
    c"cpu_atom",
    c"cpu_lowpower",
    c"intel_pt",
    c"intel_bts",
    c"ibs_op",
    c"ibs_fetch",
];
/// Their NMI handlers, which are as permanent.
const PERMANENT_HANDLERS: [&CStr; 2] = [c"PMI", c"perf_ibs"];

/// Finds the kernel's own PMU called `name`, which is one of [`PERMANENT_PMUS`].
fn find(bus: *const bus_type, name: &CStr) -> Result<Option<NonNull<bindings::pmu>>> {
    // SAFETY: The bus is valid, and the data of each of its devices is the `struct pmu`. A module's
    // PMU may be freed at any moment, so that is read in a way that survives a fault.
    let (pmu, code) = unsafe {
        let device = bus_find_device(
            bus,
            ptr::null_mut(),
            name.as_char_ptr().cast(),
            Some(device_match_name),
        );
        if device.is_null() {
            return Ok(None);
        }
        let pmu = (*device).driver_data.cast::<bindings::pmu>();
        // A hybrid's PMUs are on the heap, so it is their code that tells.
        let mut code = 0usize;
        bindings::copy_from_kernel_nofault(
            (&raw mut code).cast(),
            pmu.wrapping_byte_add(offset_of!(bindings::pmu, event_init))
                .cast(),
            size_of::<usize>(),
        );
        put_device(device);
        (pmu, code)
    };
    if !is_in_kernel_image(code) {
        pr_err!("another module provides {name}: remove it first\n");
        return Err(EBUSY);
    }
    Ok(NonNull::new(pmu))
}

/// Finds one of the PMUs that the kernel never frees.
pub(crate) fn find_permanent(name: &CStr) -> Result<Option<NonNull<bindings::pmu>>> {
    if !PERMANENT_PMUS.contains(&name) {
        return Err(EINVAL);
    }
    find(event_source_bus()?, name)
}

/// Logs who has events of `pmu`, and returns `EBUSY`.
fn refuse(pmu: NonNull<bindings::pmu>, name: &CStr, advice: &CStr) -> Error {
    let mut text = [0u8; 256];
    // SAFETY: The PMU is only compared with those of events. `text` has that size.
    unsafe { bindings::rpmu_name_holders(pmu.as_ptr(), text.as_mut_ptr(), text.len()) };
    let holders = CStr::from_bytes_until_nul(&text)
        .ok()
        .filter(|holders| !holders.is_empty());
    let holders = holders.unwrap_or(c"the kernel, a BPF map or a mapping");
    pr_err!("{name} is in use by {holders}: {advice}\n");
    EBUSY
}

/// Fails with `EBUSY`, and changes nothing, if the PMU has an event.
///
/// # Safety
///
/// `pmu` is registered and is never freed, and nothing else unregisters it meanwhile.
unsafe fn unregister_if_idle(pmu: *mut bindings::pmu) -> Result {
    extern "C" fn ignore(_: *mut bindings::perf_event, _: *mut bindings::mm_struct) {}

    if !HAS_SAFE_UNREGISTER {
        // SAFETY: The PMU is registered, is never freed, and is ours to unregister.
        return unsafe { gate::unregister_if_idle(pmu) };
    }
    // Unregistering revokes live events, unless the PMU has this hook: then it refuses, and decides
    // when no event can be half open. So we lend it one.
    // SAFETY: The PMU is never freed, and the core reads the hook once for each use.
    unsafe {
        let hook = &raw mut (*pmu).event_unmapped;
        let own = hook.read();
        hook.write_volatile(own.or(Some(ignore)));
        let result = type_numbers::unregister(pmu);
        hook.write_volatile(own);
        if result.is_err() && own.is_none() {
            // A task may be inside `ignore`, and this module may be about to go.
            bindings::rpmu_synchronize_rcu_tasks();
        }
        result
    }
}

/// # Invariants
///
/// The PMU is permanent, and we have unregistered it.
struct SetAside {
    pmu: NonNull<bindings::pmu>,
    name: &'static CStr,
    files: BuiltinFiles,
    _number: Hold,
}

impl SetAside {
    /// Fails with `EBUSY`, and changes nothing, if the PMU has an event.
    fn new(pmu: NonNull<bindings::pmu>, name: &'static CStr) -> Result<Self> {
        let raw = pmu.as_ptr();
        // SAFETY: The PMU is never freed, and its number never changes.
        let number = Hold::new(unsafe { (*raw).type_ })?;
        // SAFETY: We have the only hold, so no other takeover has the PMU. One that could not hand
        // it back has left it without a device.
        if unsafe { (*raw).dev }.is_null() {
            return Err(ENODEV);
        }
        // SAFETY: It has a device, so it is registered. The attributes of a permanent PMU are
        // static.
        let files = unsafe { BuiltinFiles::of(raw) }?;
        // SAFETY: It is registered and permanent, and we have the only hold on its number.
        unsafe { unregister_if_idle(raw) }?;
        Ok(Self {
            pmu,
            name,
            files,
            _number: number,
        })
    }

    /// Whether this is the core PMU, and its driver has an event that the gate could not find. The
    /// task of such an event has exited, so it uses nothing that unregistering has freed.
    fn has_hidden_events(&self) -> bool {
        !HAS_SAFE_UNREGISTER
            && self.type_number() == bindings::PERF_TYPE_RAW as c_int
            // SAFETY: It takes no arguments, and its one read survives a fault.
            && unsafe { bindings::rpmu_builtin_has_pebs_buffers() }
    }

    fn type_number(&self) -> c_int {
        // SAFETY: By the type's invariant nothing else uses the PMU.
        unsafe { (*self.pmu.as_ptr()).type_ }
    }
}

impl Drop for SetAside {
    fn drop(&mut self) {
        let (pmu, name) = (self.pmu.as_ptr(), self.name);
        // SAFETY: By the type's invariant nothing else uses the PMU. Unregistering freed what
        // these two fields point to. Its own name is part of the kernel's image, unlike ours.
        let result = unsafe {
            (*pmu).dev = ptr::null_mut();
            (*pmu).cpu_pmu_context = ptr::null_mut();
            type_numbers::register(pmu, CStr::from_char_ptr((*pmu).name), (*pmu).type_)
                // An older core leaves a pointer to the device that it has freed.
                .inspect_err(|_| (*pmu).dev = ptr::null_mut())
                .and_then(|()| self.files.restore(pmu))
        };
        if let Err(error) = result {
            pr_err!("cannot hand {name} back ({error:?}): it is missing until the next boot\n");
        }
    }
}

/// A built-in driver.
pub struct Builtin {
    /// The PMUs that share its registers. Those that are not registered are passed over.
    pub pmus: &'static [&'static CStr],
    /// The name of its NMI handler, which would otherwise go on acting on our interrupts.
    pub nmi_handler: &'static CStr,
    /// What the log advises when one of the PMUs is in use.
    pub if_busy: &'static CStr,
}

/// A built-in driver that is out of service until this is dropped.
///
/// Drop the registrations that use its names first.
pub struct Takeover {
    // The handler must be back before an event can be opened.
    _handler: Option<SetAsideHandler>,
    pmus: KVec<SetAside>,
}

// SAFETY: PMUs and handlers may be registered from any task.
unsafe impl Send for Takeover {}
// SAFETY: Shared references only read fields that nothing writes.
unsafe impl Sync for Takeover {}

impl Takeover {
    /// Sets all of `builtin` aside, or none of it. A PMU that is in use gives `EBUSY`.
    ///
    /// Only the core PMUs, Intel's PT and BTS, and AMD's IBS can be taken; others give `EINVAL`.
    pub fn new(builtin: &Builtin) -> Result<Self> {
        if !builtin
            .pmus
            .iter()
            .all(|name| PERMANENT_PMUS.contains(name))
            || !PERMANENT_HANDLERS.contains(&builtin.nmi_handler)
        {
            return Err(EINVAL);
        }
        let bus = event_source_bus()?;
        let mut pmus = KVec::with_capacity(builtin.pmus.len(), GFP_KERNEL)?;
        for &name in builtin.pmus {
            if let Some(pmu) = find(bus, name)? {
                match SetAside::new(pmu, name) {
                    Err(error) if error == EBUSY => return Err(refuse(pmu, name, builtin.if_busy)),
                    other => pmus.push(other?, GFP_KERNEL)?,
                }
            }
        }
        // This comes last, since it cannot tell which of the PMUs has the event.
        if let Some(core) = pmus.iter().find(|pmu| pmu.has_hidden_events()) {
            return Err(refuse(core.pmu, core.name, builtin.if_busy));
        }
        Ok(Self {
            _handler: SetAsideHandler::new(builtin.nmi_handler)?,
            pmus,
        })
    }

    pub(crate) fn has_taken(&self, name: &CStr) -> bool {
        self.pmus.iter().any(|pmu| pmu.name == name)
    }

    /// The PMU that had perf's generic events, if it is among ours. It is never freed.
    pub(crate) fn core_pmu(&self) -> Option<NonNull<bindings::pmu>> {
        let is_core = |pmu: &&SetAside| pmu.type_number() == TypeNumber::CORE.0;
        self.pmus.iter().find(is_core).map(|core| core.pmu)
    }

    /// The file called `name` beside that PMU's directories.
    pub(crate) fn core_setting(&self, name: &CStr) -> Option<NonNull<bindings::attribute>> {
        // SAFETY: The PMU is permanent, and so are its attributes.
        unsafe { sysfs_files::setting(self.core_pmu()?.as_ptr(), name) }
    }

    /// The number under which to register a replacement for the PMU called `name`.
    pub fn type_number(&self, name: &CStr) -> TypeNumber {
        let pmu = self.pmus.iter().find(|pmu| pmu.name == name);
        pmu.map_or(TypeNumber::ANY, |pmu| TypeNumber(pmu.type_number()))
    }
}
