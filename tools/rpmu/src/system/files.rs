// SPDX-License-Identifier: GPL-2.0

//! Reading the kernel's small files, and finding our own.

use rustix::process::{getrlimit, setrlimit, Resource};
use std::{
    env, fs,
    path::{Path, PathBuf},
    str::FromStr,
};

/// The file's text, trimmed and parsed.
pub fn read<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// One of the `kernel.` sysctls.
pub fn sysctl<T: FromStr>(name: &str) -> Option<T> {
    read(Path::new("/proc/sys/kernel").join(name))
}

/// The names in a directory that parse, in order.
pub fn names<T: FromStr + Ord>(directory: impl AsRef<Path>) -> Vec<T> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut names: Vec<T> = entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    names.sort();
    names
}

/// Expands a list of CPUs, nodes or bits, such as `0-2,8`.
pub fn expand_list(text: &str) -> Option<Vec<u32>> {
    let mut numbers = Vec::new();
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        numbers.extend(first.parse::<u32>().ok()?..=last.parse().ok()?);
    }
    Some(numbers)
}

pub fn read_list(path: impl AsRef<Path>) -> Option<Vec<u32>> {
    expand_list(&read::<String>(path)?)
}

pub fn allow_many() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    _ = setrlimit(Resource::Nofile, limit);
}

/// Opens a file that a recording names. Opening a FIFO or a device could block, or do harm.
pub fn open_regular(path: &Path) -> Option<fs::File> {
    path.is_file().then(|| fs::File::open(path).ok())?
}

pub fn module_is_loaded(name: &str) -> bool {
    Path::new("/sys/module")
        .join(name)
        .join("initstate")
        .exists()
}

/// Finds what was installed with this program, or built beside it.
pub fn installed(name: &str) -> Option<PathBuf> {
    let program = env::current_exe().ok()?;
    ["../libexec/rpmu", "../lib", "."]
        .iter()
        .find_map(|place| program.parent()?.join(place).join(name).canonicalize().ok())
}

/// The path of one of kmod's programs, which Debian keeps off an ordinary user's PATH.
pub fn kmod(name: &str) -> PathBuf {
    let path = Path::new("/sbin").join(name);
    if path.exists() {
        path
    } else {
        name.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_have_ranges_and_single_numbers() {
        assert_eq!(expand_list("0-2,8,10-11"), Some(vec![0, 1, 2, 8, 10, 11]));
        assert_eq!(expand_list("0-"), None);
    }
}
