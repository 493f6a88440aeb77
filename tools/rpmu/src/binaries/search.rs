// SPDX-License-Identifier: GPL-2.0

//! Finds the files of a binary. One is taken only if its build id is that of the recording.

use super::elf::Elf;
use std::{
    env,
    path::{Path, PathBuf},
};

const DEBUG_FILES: &str = "/usr/lib/debug";

#[derive(Clone, Default)]
pub struct Search {
    /// A copy of the recorded machine's files.
    pub symfs: Option<PathBuf>,
    /// Whether the processes are running here now.
    pub is_live: bool,
}

pub enum Missing {
    Absent,
    Changed,
}

/// Its place in a directory of build ids.
fn by_build_id(id: &[u8]) -> Option<String> {
    let (first, rest) = id.split_first()?;
    Some(format!(".build-id/{first:02x}/{}", hex::encode(rest)))
}

/// One of the copies that `perf record` keeps.
pub fn cached(id: &[u8], name: &str) -> Option<PathBuf> {
    let cache = env::var_os("PERF_BUILDID_DIR").map(PathBuf::from);
    let cache = cache.or_else(|| Some(Path::new(&env::var_os("HOME")?).join(".debug")))?;
    Some(cache.join(by_build_id(id)?).join(name))
}

fn beneath(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

impl Search {
    /// A process in a container has a root of its own.
    fn places<'a>(&'a self, path: &'a Path, pid: i32) -> impl Iterator<Item = PathBuf> + 'a {
        let roots = [
            self.symfs.clone(),
            self.is_live.then(|| format!("/proc/{pid}/root").into()),
            Some("/".into()),
        ];
        roots.into_iter().flatten().map(|root| beneath(&root, path))
    }

    /// `id` is empty if the recording has none.
    pub(super) fn binary(&self, path: &Path, id: &[u8], pid: i32) -> Result<Elf, Missing> {
        let beside = self
            .symfs
            .as_ref()
            .zip(path.file_name())
            .map(|(symfs, name)| symfs.join(name));
        let candidates = self.places(path, pid).chain(
            [beside, cached(id, "elf"), cached(id, "vdso")]
                .into_iter()
                .flatten(),
        );
        let mut missing = Missing::Absent;
        for elf in candidates.filter_map(|path| Elf::open(&path)) {
            // An old perf pads a short id with zeros.
            let padding = id
                .strip_prefix(&*elf.build_id)
                .filter(|_| !elf.build_id.is_empty());
            if id.is_empty() || padding.is_some_and(|padding| padding.iter().all(|&byte| byte == 0))
            {
                return Ok(elf);
            }
            missing = Missing::Changed;
        }
        Err(missing)
    }

    /// The separate debug file of `elf`, whose recorded name is `path`.
    pub(super) fn debug_file(&self, elf: &Elf, path: &Path, pid: i32) -> Option<Elf> {
        let link = elf.debug_link();
        let directory = path.parent().unwrap_or(path);
        let directories = [
            directory.into(),
            directory.join(".debug"),
            beneath(Path::new(DEBUG_FILES), directory),
        ];
        let linked = link.iter().flat_map(|(name, _)| {
            directories
                .iter()
                .map(move |directory| directory.join(name))
        });
        let is_ours = |debug: &Elf| match &link {
            Some((_, checksum)) if elf.build_id.is_empty() => debug.checksum() == Some(*checksum),
            _ => debug.build_id == elf.build_id,
        };
        self.first_of(&elf.build_id, linked.collect(), pid, is_ours)
    }

    /// The file to which `dwz` has moved what `debug` shares with others.
    pub(super) fn supplement(&self, debug: &Elf, pid: i32) -> Option<Elf> {
        let (path, id) = debug.supplement_link()?;
        self.first_of(&id, vec![path], pid, |elf| elf.build_id == id)
    }

    fn first_of(
        &self,
        id: &[u8],
        mut paths: Vec<PathBuf>,
        pid: i32,
        is_wanted: impl Fn(&Elf) -> bool,
    ) -> Option<Elf> {
        paths.extend(by_build_id(id).map(|name| Path::new(DEBUG_FILES).join(name + ".debug")));
        let candidates = paths
            .iter()
            .flat_map(|path| self.places(path, pid))
            .chain(cached(id, "debug"));
        candidates
            .filter_map(|path| Elf::open(&path))
            .find(is_wanted)
    }
}
