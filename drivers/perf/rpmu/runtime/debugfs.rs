// SPDX-License-Identifier: GPL-2.0

//! Directories and read-only files in debugfs. One that cannot be made is silently missing.
//!
//! C header: `include/linux/debugfs.h`

use crate::{
    alloc::GFP_KERNEL,
    bindings, container_of,
    init::{PinInit, Then},
    str::CStrExt,
    sync::Arc,
    types::Opaque,
};
use core::{ffi::CStr, fmt};

/// # Invariants
///
/// It is what debugfs returned for a new directory or file, which may be an `ERR_PTR()`.
struct Entry(*mut bindings::dentry);

// SAFETY: Any task may remove an entry.
unsafe impl Send for Entry {}
// SAFETY: debugfs has its own locks.
unsafe impl Sync for Entry {}

impl Drop for Entry {
    fn drop(&mut self) {
        // SAFETY: By the type's invariant debugfs takes it. The call waits for every reader.
        unsafe { bindings::rpmu_runtime_debugfs_remove(self.0) };
    }
}

/// A directory, which stays until this and the files in it are dropped.
pub struct Dir(Option<Arc<Entry>>);

impl Dir {
    /// Makes one at the top of debugfs.
    pub fn new(name: &CStr) -> Self {
        // SAFETY: `name` is a C string, which debugfs copies.
        let entry = Entry(unsafe { bindings::rpmu_runtime_debugfs_create_dir(name.as_char_ptr()) });
        Self(Arc::new(entry, GFP_KERNEL).ok())
    }

    /// Adds a file that shows what `format` writes about `data`.
    pub fn read_callback_file<'a, T, F>(
        &'a self,
        name: &'a CStr,
        data: T,
        format: &'static F,
    ) -> impl PinInit<File<T>> + 'a
    where
        T: Send + Sync + 'static,
        F: Fn(&T, &mut fmt::Formatter<'_>) -> fmt::Result + Sync,
    {
        let file = File {
            entry: None,
            directory: self.0.clone(),
            text: Opaque::new(bindings::rpmu_runtime_text {
                show: Some(show::<T>),
            }),
            format,
            data,
        };
        Then(file, move |file: &mut File<T>| {
            file.entry = file.directory.as_ref().map(|directory| {
                let (name, text) = (name.as_char_ptr(), file.text.get());
                // SAFETY: `name` is a C string. The file is in its final place, and it removes
                // its entry before it drops the directory or what `show` reads.
                Entry(unsafe {
                    bindings::rpmu_runtime_debugfs_create_file(name, directory.0, text)
                })
            });
        })
    }
}

/// A file, which stays until this is dropped.
pub struct File<T: 'static> {
    // First, so that it is dropped first.
    entry: Option<Entry>,
    directory: Option<Arc<Entry>>,
    text: Opaque<bindings::rpmu_runtime_text>,
    format: &'static (dyn Fn(&T, &mut fmt::Formatter<'_>) -> fmt::Result + Sync),
    data: T,
}

// SAFETY: `text` never changes, and the other fields are `Sync`.
unsafe impl<T: Sync> Sync for File<T> {}

/// A `seq_file` within its `show` function.
struct Output(*mut bindings::seq_file);

impl fmt::Write for Output {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        // SAFETY: The file is being shown. If it is full, the kernel starts again with more room.
        unsafe { bindings::seq_write(self.0, piece.as_ptr().cast(), piece.len()) };
        Ok(())
    }
}

/// # Safety
///
/// `text` is part of a live `File<T>`, and `output` is being shown.
unsafe extern "C" fn show<T: 'static>(
    text: *const bindings::rpmu_runtime_text,
    output: *mut bindings::seq_file,
) {
    struct Contents<'a, T>(
        &'a dyn Fn(&T, &mut fmt::Formatter<'_>) -> fmt::Result,
        &'a T,
    );

    impl<T> fmt::Display for Contents<'_, T> {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            self.0(self.1, f)
        }
    }

    // SAFETY: `text` is part of a live `File<T>`, and these two fields never change.
    let contents = unsafe {
        let file = container_of!(text, File<T>, text);
        Contents((*file).format, &(*file).data)
    };
    // A reader gets what was written before an error.
    let _ = fmt::write(&mut Output(output), format_args!("{contents}"));
}
