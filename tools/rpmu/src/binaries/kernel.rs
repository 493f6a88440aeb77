// SPDX-License-Identifier: GPL-2.0

//! The functions and the code of the recorded kernel.

use super::{elf::Elf, search, symbols::Symbol};
use crate::{format::text::printable, system::files};
use object::{
    elf::{FileHeader64, NT_GNU_BUILD_ID},
    read::elf::NoteIterator,
    LittleEndian,
};
use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
};

const RUNNING_SYMBOLS: &str = "/proc/kallsyms";
/// `kallsyms` gives no sizes, so a function is taken to reach the next, or to be this long.
const LONGEST_FUNCTION: u64 = 64 << 10;

#[derive(Default)]
pub struct Kernel {
    pub symbols: Vec<Symbol>,
    /// The kernel patches itself, so only its memory has the code that ran.
    pub memory: Option<Elf>,
}

impl Kernel {
    pub fn running() -> Self {
        Self {
            symbols: read(Path::new(RUNNING_SYMBOLS)),
            memory: Elf::open(Path::new("/proc/kcore")),
        }
    }

    /// The kernel with build id `id`, whose `_text` was at `text`.
    pub fn recorded(id: &[u8], text: u64) -> Self {
        let is_running = running_id().is_some_and(|running| id.is_empty() || running == id);
        let mut kernel = if is_running {
            Self::running()
        } else {
            Self::default()
        };
        if kernel.text() != Some(text) {
            kernel.memory = None;
            if let Some(symbols) = search::cached(id, "kallsyms")
                .map(|path| read(&path))
                .filter(|symbols| !symbols.is_empty())
            {
                kernel.symbols = symbols;
            }
        }
        match kernel.text() {
            Some(found) if found == text => {}
            // After another boot, the kernel is elsewhere as a whole, and its modules one by one.
            Some(found) if !id.is_empty() && text != 0 => {
                kernel.symbols.retain(|symbol| {
                    symbol
                        .name
                        .as_ref()
                        .is_some_and(|name| !name.ends_with(']'))
                });
                let shift = |address: u64| address.wrapping_sub(found).wrapping_add(text);
                for symbol in &mut kernel.symbols {
                    symbol.addresses = shift(symbol.addresses.start)..shift(symbol.addresses.end);
                }
            }
            _ => kernel.symbols.clear(),
        }
        kernel
    }

    fn text(&self) -> Option<u64> {
        let text = self
            .symbols
            .iter()
            .find(|symbol| symbol.name.as_deref() == Some("_text"));
        text.map(|symbol| symbol.addresses.start)
    }
}

fn running_id() -> Option<Vec<u8>> {
    let bytes = fs::read("/sys/kernel/notes").ok()?;
    let mut notes =
        NoteIterator::<FileHeader64<LittleEndian>>::new(LittleEndian, 4, &bytes).ok()?;
    while let Some(note) = notes.next().ok()? {
        if note.name() == b"GNU" && note.n_type(LittleEndian) == NT_GNU_BUILD_ID {
            return Some(note.desc().into());
        }
    }
    None
}

fn read(path: &Path) -> Vec<Symbol> {
    let lines = files::open_regular(path)
        .into_iter()
        .flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    let mut symbols: Vec<_> = lines.filter_map(|line| parse(&line)).collect();
    symbols.sort_by_key(|symbol| symbol.addresses.start);
    let mut next = u64::MAX;
    for aliases in symbols
        .chunk_by_mut(|a, b| a.addresses.start == b.addresses.start)
        .rev()
    {
        aliases
            .iter_mut()
            .for_each(|symbol| symbol.addresses.end = symbol.addresses.end.min(next));
        next = aliases[0].addresses.start;
    }
    symbols
}

/// A function of a module keeps the module's name after its own. A hidden address is zero.
fn parse(line: &str) -> Option<Symbol> {
    let mut fields = line.splitn(3, ' ');
    let address = u64::from_str_radix(fields.next()?, 16)
        .ok()
        .filter(|&address| address != 0)?;
    fields
        .next()
        .filter(|kind| matches!(*kind, "t" | "T" | "w" | "W"))?;
    Some(Symbol {
        addresses: address..address.checked_add(LONGEST_FUNCTION)?,
        name: Some(printable(fields.next()?.replace('\t', " ").as_bytes())),
    })
}
