// SPDX-License-Identifier: GPL-2.0

//! Gives a built-in PMU back the sysfs files that it had when it was set aside.
//!
//! The driver decides again which files to show when its PMU is registered again. A hybrid's then
//! hides `ldlat` and its kin if no core of its kind is online, and never looks a second time.
//!
//! C header: `include/linux/sysfs.h`

use crate::ffi::bindings;
use core::ptr::NonNull;
use kernel::{error::to_result, prelude::*};

struct File {
    /// Null for the PMU's own directory.
    directory: *const c_char,
    attribute: *const bindings::attribute,
}

impl File {
    /// # Safety
    ///
    /// `pmu` is registered and has a device, and the file is from its `attr_update`.
    unsafe fn exists(&self, pmu: *mut bindings::pmu) -> bool {
        // SAFETY: `pmu` is registered and has a device. The directory's name and the attribute are
        // static.
        unsafe { bindings::rpmu_device_has_file((*pmu).dev, self.directory, self.attribute) }
    }
}

/// The optional files that a built-in PMU shows.
pub(crate) struct BuiltinFiles(KVec<File>);

impl BuiltinFiles {
    /// # Safety
    ///
    /// `pmu` is registered, has a device, and has static attributes.
    pub(crate) unsafe fn of(pmu: *mut bindings::pmu) -> Result<Self> {
        let mut files = KVec::new();
        // SAFETY: `pmu` is registered and has a device. Its groups and their attributes are static,
        // and both kinds of list end with a null pointer.
        unsafe {
            for group in until_null((*pmu).attr_update) {
                for attribute in until_null(bindings::rpmu_group_attributes(group)) {
                    let file = File {
                        directory: (*group).name,
                        attribute,
                    };
                    if file.exists(pmu) {
                        files.push(file, GFP_KERNEL)?;
                    }
                }
            }
        }
        Ok(Self(files))
    }

    /// Adds those that are missing.
    ///
    /// # Safety
    ///
    /// `pmu` is the PMU that they were found in, and has been registered again.
    pub(crate) unsafe fn restore(&self, pmu: *mut bindings::pmu) -> Result {
        for file in &self.0 {
            // SAFETY: `pmu` is registered again, so it has a device. The attribute is static, and
            // its file is removed with the device.
            unsafe {
                if !file.exists(pmu) {
                    let object = &raw mut (*(*pmu).dev).kobj;
                    to_result(bindings::sysfs_add_file_to_group(
                        object,
                        file.attribute,
                        file.directory,
                    ))?;
                }
            }
        }
        Ok(())
    }
}

/// The file called `name` that `pmu` has beside its directories.
///
/// # Safety
///
/// `pmu` is valid, and has static attributes.
pub(super) unsafe fn setting(
    pmu: *mut bindings::pmu,
    name: &CStr,
) -> Option<NonNull<bindings::attribute>> {
    // SAFETY: `pmu` is valid. Its groups, their attributes and their names are static, and both
    // kinds of list end with a null pointer.
    unsafe {
        for groups in [(*pmu).attr_groups, (*pmu).attr_update] {
            for group in until_null(groups) {
                for attribute in until_null(bindings::rpmu_group_attributes(group)) {
                    let is_named = CStr::from_char_ptr((*attribute).name.cast()) == name;
                    if is_named && (*group).name.is_null() {
                        return NonNull::new(attribute.cast_mut());
                    }
                }
            }
        }
    }
    None
}

/// # Safety
///
/// `list` is null, or a static array that ends with a null pointer.
unsafe fn until_null<T>(list: *const *const T) -> impl Iterator<Item = *const T> {
    (0..).map_while(move |index| {
        // SAFETY: No earlier element was null, so this one is within the array.
        let element = (!list.is_null()).then(|| unsafe { list.add(index).read() })?;
        (!element.is_null()).then_some(element)
    })
}
