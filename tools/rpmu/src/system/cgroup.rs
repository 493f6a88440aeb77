// SPDX-License-Identifier: GPL-2.0

//! Control groups, of the unified hierarchy.

use super::files;
use crate::format::text::printable_path;
use anyhow::{Context, Result};
use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

const ROOT: &str = "/sys/fs/cgroup";

pub struct Cgroup {
    path: PathBuf,
    pub directory: File,
}

impl Cgroup {
    /// Each of `names` is a directory, or a name as `/proc/PID/cgroup` gives it. One that lies within
    /// another is left out.
    pub fn open_all(names: &[PathBuf]) -> Result<Vec<Self>> {
        let mut paths = names
            .iter()
            .map(|name| locate(name))
            .collect::<Result<Vec<_>>>()?;
        paths.sort();
        paths.dedup_by(|inner, outer| inner.starts_with(outer));
        let open = |path: PathBuf| {
            let directory = File::open(&path).context("cannot open a cgroup")?;
            Ok(Self { path, directory })
        };
        paths.into_iter().map(open).collect()
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    /// Whether it, or a cgroup below it, has a process. The root has no such file, and always does.
    pub fn is_populated(&self) -> bool {
        let events: Option<String> = files::read(self.path.join("cgroup.events"));
        events.map_or(self.exists(), |events| events.contains("populated 1"))
    }

    /// Its processes, with those of the cgroups below it.
    pub fn processes(&self) -> Vec<i32> {
        let (mut waiting, mut processes) = (vec![self.path.clone()], Vec::new());
        while let Some(path) = waiting.pop() {
            let list: String = files::read(path.join("cgroup.procs")).unwrap_or_default();
            // A process outside our PID namespace is listed as 0.
            processes.extend(
                list.lines()
                    .flat_map(str::parse::<i32>)
                    .filter(|&pid| pid > 0),
            );
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            waiting.extend(below.map(|entry| entry.path()));
        }
        processes
    }
}

fn locate(name: &Path) -> Result<PathBuf> {
    let below_root = Path::new(ROOT).join(name.strip_prefix("/").unwrap_or(name));
    [name.to_owned(), below_root]
        .into_iter()
        .find(|path| path.join("cgroup.controllers").exists())
        .and_then(|path| path.canonicalize().ok())
        .with_context(|| {
            let name = printable_path(name);
            format!("there is no cgroup {name}: give a directory of cgroup v2, as under {ROOT}")
        })
}
