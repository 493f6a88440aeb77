// SPDX-License-Identifier: GPL-2.0

//! One binary of a recording. Each part of it is read when it is first needed.

use super::{
    elf::Elf,
    kernel::Kernel,
    lines::{Frame, Lines},
    search::{Missing, Search},
    symbols::{Symbol, Symbols},
};
use crate::format::text::printable;
use iced_x86::{Decoder, DecoderOptions, Instruction};
use std::{
    cell::OnceCell, ffi::OsStr, ops::RangeInclusive, os::unix::ffi::OsStrExt, path::Path, rc::Rc,
};

pub const KERNEL: &[u8] = b"[kernel.kallsyms]";
const LONGEST_INSTRUCTION: u64 = 15;
/// No more of a function is decoded.
const MOST_CODE: u64 = 1 << 20;

pub struct Binary {
    pub path: Vec<u8>,
    /// Empty if the recording has none.
    pub build_id: Vec<u8>,
    /// For the kernel, where `_text` was.
    pub text: u64,
    /// A process that has mapped it.
    pid: i32,
    search: Rc<Search>,
    elf: OnceCell<Result<Elf, Missing>>,
    debug_file: OnceCell<Option<Elf>>,
    symbols: OnceCell<Symbols>,
    lines: OnceCell<Option<Lines>>,
}

impl Binary {
    pub fn new(path: &[u8], build_id: &[u8], pid: i32, search: &Rc<Search>) -> Self {
        Self {
            path: path.into(),
            build_id: build_id.into(),
            text: 0,
            pid,
            search: search.clone(),
            elf: OnceCell::new(),
            debug_file: OnceCell::new(),
            symbols: OnceCell::new(),
            lines: OnceCell::new(),
        }
    }

    /// The last part of its path.
    pub fn name(&self) -> String {
        printable(
            self.path
                .rsplit(|&byte| byte == b'/')
                .next()
                .unwrap_or_default(),
        )
    }

    fn file_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }

    fn is_kernel(&self) -> bool {
        self.path == KERNEL
    }

    fn elf(&self) -> &Result<Elf, Missing> {
        self.elf.get_or_init(|| {
            if !self.is_kernel() {
                return self
                    .search
                    .binary(self.file_path(), &self.build_id, self.pid);
            }
            let kernel = if self.search.is_live {
                Kernel::running()
            } else {
                Kernel::recorded(&self.build_id, self.text)
            };
            self.symbols.get_or_init(|| Symbols::new(kernel.symbols));
            kernel.memory.ok_or(Missing::Absent)
        })
    }

    pub fn is_readable(&self) -> bool {
        self.elf().is_ok()
    }

    /// Why its blocks have no names, if the user can mend that.
    pub fn complaint(&self) -> Option<String> {
        let path = printable(&self.path);
        match self.elf() {
            _ if self.symbols.get().is_some_and(|symbols| self.is_kernel() && symbols.is_empty()) => Some(
                "The kernel's blocks have no names: that needs root on the recorded kernel, or perf's copy of its symbols in ~/.debug.".into(),
            ),
            Err(Missing::Changed) => Some(format!("{path} has changed since the recording, so its blocks have no names: --symfs can name a copy of the old one.")),
            Err(Missing::Absent) if is_a_file(&self.path) => Some(format!("{path} cannot be read, so its blocks have no names: --symfs can name a copy.")),
            _ => None,
        }
    }

    /// The address that its own file gives to `offset`. The kernel's offsets are addresses already.
    pub fn address_of(&self, offset: u64) -> u64 {
        let elf = self.elf().as_ref().ok().filter(|_| !self.is_kernel());
        elf.and_then(|elf| elf.address_of(offset)).unwrap_or(offset)
    }

    /// The instructions that start in `addresses`.
    pub fn instructions(&self, addresses: RangeInclusive<u64>) -> Option<Vec<Instruction>> {
        let (elf, (start, end)) = (self.elf().as_ref().ok()?, addresses.into_inner());
        let bytes = elf.bytes(
            start,
            end.checked_sub(start)?.min(MOST_CODE) + LONGEST_INSTRUCTION,
        )?;
        let code = Decoder::with_ip(elf.bits, &bytes, start, DecoderOptions::NONE).into_iter();
        Some(
            code.take_while(|instruction| instruction.ip() <= end)
                .collect(),
        )
    }

    fn debug_file(&self) -> Option<&Elf> {
        let elf = self.elf().as_ref().ok().filter(|_| !self.is_kernel())?;
        if elf.has_section(".debug_info") {
            return Some(elf);
        }
        self.debug_file
            .get_or_init(|| self.search.debug_file(elf, self.file_path(), self.pid))
            .as_ref()
    }

    pub fn symbol_at(&self, address: u64) -> Option<&Symbol> {
        let elf = self.elf().as_ref().ok();
        let symbols = self.symbols.get_or_init(|| {
            let named = [elf, self.debug_file()]
                .into_iter()
                .flatten()
                .flat_map(Elf::functions);
            Symbols::new(
                named
                    .chain(elf.into_iter().flat_map(Elf::unnamed_functions))
                    .collect(),
            )
        });
        symbols.at(address)
    }

    pub fn lines(&self) -> Option<&Lines> {
        let read = || {
            let debug = self.debug_file()?;
            Lines::read(debug, self.search.supplement(debug, self.pid).as_ref())
        };
        self.lines.get_or_init(read).as_ref()
    }

    /// The innermost first.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        self.lines()
            .map_or(Vec::new(), |lines| lines.frames(address))
    }

    pub fn source(&self, address: u64) -> Option<String> {
        self.frames(address).first()?.source()
    }
}

/// perf calls anonymous memory `//anon`.
pub fn is_a_file(path: &[u8]) -> bool {
    path.starts_with(b"/") && !path.starts_with(b"//")
}
