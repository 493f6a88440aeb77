// SPDX-License-Identifier: GPL-2.0

//! A PMU's `format`, `caps` and `events` directories.
//!
//! C header: `include/linux/sysfs.h`

use crate::ffi::bindings;
use core::ptr::{self, NonNull};
use kernel::{container_of, fmt, page::PAGE_SIZE, prelude::*, str::CString, types::Opaque};

struct File {
    attribute: Opaque<bindings::device_attribute>,
    name: &'static CStr,
    text: CString,
}

type Show = unsafe extern "C" fn(
    *mut bindings::device,
    *mut bindings::device_attribute,
    *mut c_char,
) -> isize;

/// The files of a PMU, each with one line of fixed text. Add those that the hardware warrants.
#[derive(Default)]
pub struct Files {
    directories: [KVec<File>; 4],
    borrowed: KVec<Borrowed>,
}

/// A built-in driver's file, for the PMU's own directory.
struct Borrowed(NonNull<bindings::attribute>);

// SAFETY: The file is static, and we never write to it.
unsafe impl Send for Borrowed {}
// SAFETY: The file is static, and we never write to it.
unsafe impl Sync for Borrowed {}

/// The last is the PMU's own.
const DIRECTORIES: [Option<&CStr>; 4] = [Some(c"format"), Some(c"caps"), Some(c"events"), None];

fn add(directory: &mut KVec<File>, name: &'static CStr, text: fmt::Arguments<'_>) -> Result {
    let text = CString::try_from_fmt(fmt!("{text}\n"))?;
    if text.to_bytes().len() >= PAGE_SIZE || directory.iter().any(|file| file.name == name) {
        return Err(EINVAL);
    }
    Ok(directory.push(
        File {
            attribute: Opaque::zeroed(),
            name,
            text,
        },
        GFP_KERNEL,
    )?)
}

impl Files {
    /// Adds a term that users can set, such as `config:0-7`.
    pub fn format(&mut self, name: &'static CStr, text: fmt::Arguments<'_>) -> Result {
        add(&mut self.directories[0], name, text)
    }

    /// Adds a capability.
    pub fn cap(&mut self, name: &'static CStr, text: fmt::Arguments<'_>) -> Result {
        add(&mut self.directories[1], name, text)
    }

    /// Adds a named event, such as `event=0x3c`.
    pub fn event(&mut self, name: &'static CStr, text: fmt::Arguments<'_>) -> Result {
        add(&mut self.directories[2], name, text)
    }

    /// Adds a file of another driver's, beside the directories.
    ///
    /// # Safety
    ///
    /// `attribute` is part of a static `device_attribute` that works with any device.
    pub(crate) unsafe fn borrow(&mut self, attribute: NonNull<bindings::attribute>) -> Result {
        if self.borrowed.iter().any(|file| file.0 == attribute) {
            return Err(EINVAL);
        }
        Ok(self.borrowed.push(Borrowed(attribute), GFP_KERNEL)?)
    }
}

/// [`Files`], in the form that the kernel takes.
///
/// # Invariants
///
/// The vectors never change, so the pointers among their contents stay valid when this moves.
pub(crate) struct Groups {
    _files: Files,
    _attributes: KVec<KVec<*mut bindings::attribute>>,
    _groups: KVec<Opaque<bindings::attribute_group>>,
    list: KVec<*const bindings::attribute_group>,
}

// SAFETY: It owns what it points to.
unsafe impl Send for Groups {}
// SAFETY: Nothing writes to any of it.
unsafe impl Sync for Groups {}

impl Groups {
    /// `cpus` shows a file of that name, beside the directories.
    pub(crate) fn new(mut files: Files, cpus: Option<Show>) -> Result<Self> {
        if cpus.is_some() {
            add(&mut files.directories[3], c"cpus", fmt!(""))?;
        }
        let mut lists = KVec::new();
        let mut groups = KVec::new();
        for (name, directory) in DIRECTORIES.iter().zip(&files.directories) {
            let borrowed = if name.is_none() {
                &*files.borrowed
            } else {
                &[]
            };
            if directory.is_empty() && borrowed.is_empty() {
                continue;
            }
            let show = if name.is_some() {
                Some(show as Show)
            } else {
                cpus
            };
            let name = name.map_or(ptr::null(), CStr::as_char_ptr);
            let mut list = KVec::new();
            for file in directory {
                let attribute = file.attribute.get();
                // SAFETY: The attribute is ours, and the name is static.
                unsafe {
                    bindings::rpmu_init_attribute(attribute, file.name.as_char_ptr(), show);
                    list.push(&raw mut (*attribute).attr, GFP_KERNEL)?;
                }
            }
            for file in borrowed {
                list.push(file.0.as_ptr(), GFP_KERNEL)?;
            }
            list.push(ptr::null_mut(), GFP_KERNEL)?;
            let group = Opaque::zeroed();
            // SAFETY: The group is ours, and nothing points to it yet.
            unsafe { bindings::rpmu_init_group(group.get(), name, list.as_mut_ptr()) };
            groups.push(group, GFP_KERNEL)?;
            lists.push(list, GFP_KERNEL)?;
        }

        let mut list = KVec::new();
        for group in &groups {
            list.push(group.get().cast_const(), GFP_KERNEL)?;
        }
        list.push(ptr::null(), GFP_KERNEL)?;
        Ok(Self {
            _files: files,
            _attributes: lists,
            _groups: groups,
            list,
        })
    }

    /// For `pmu.attr_groups`, which the kernel only reads.
    pub(crate) fn as_ptr(&self) -> *mut *const bindings::attribute_group {
        self.list.as_ptr().cast_mut()
    }
}

/// # Safety
///
/// `attribute` is part of a live [`File`], and `page` is a writable page.
unsafe extern "C" fn show(
    _: *mut bindings::device,
    attribute: *mut bindings::device_attribute,
    page: *mut c_char,
) -> isize {
    // SAFETY: Only a `File`'s attribute has this function, and the `File` outlives its entry in
    // sysfs. `add` checked that the text fits in a page.
    unsafe {
        let file = &*container_of!(Opaque::cast_from(attribute), File, attribute);
        let text = file.text.to_bytes();
        page.copy_from_nonoverlapping(text.as_ptr(), text.len());
        text.len() as isize
    }
}
