// SPDX-License-Identifier: GPL-2.0

//! An open ELF file. Only the parts that are asked for are read.

use super::symbols::Symbol;
use crate::{format::text::printable, system::files};
use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, ReadCache, SymbolKind};
use std::{
    ffi::OsStr,
    fs::File,
    io::{Read, Seek},
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::{Path, PathBuf},
};

type Parsed<'a> = object::File<'a, &'a ReadCache<&'a File>>;

struct Segment {
    address: u64,
    offset: u64,
    size: u64,
}

pub struct Elf {
    pub build_id: Vec<u8>,
    pub bits: u32,
    file: File,
    segments: Vec<Segment>,
}

fn parse<T>(file: &File, read: impl FnOnce(&Parsed<'_>) -> Option<T>) -> Option<T> {
    read(&object::File::parse(&ReadCache::new(file)).ok()?)
}

impl Elf {
    pub fn open(path: &Path) -> Option<Self> {
        let file = files::open_regular(path)?;
        let (build_id, is_64, segments) = parse(&file, |elf| {
            let segments = elf.segments().map(|segment| {
                let (offset, size) = segment.file_range();
                Segment {
                    address: segment.address(),
                    offset,
                    size,
                }
            });
            Some((
                elf.build_id().ok().flatten().unwrap_or_default().into(),
                elf.is_64(),
                segments.collect(),
            ))
        })?;
        Some(Self {
            build_id,
            bits: if is_64 { 64 } else { 32 },
            file,
            segments,
        })
    }

    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let segment = self
            .segments
            .iter()
            .find(|segment| offset.wrapping_sub(segment.offset) < segment.size)?;
        segment
            .address
            .checked_add(offset.wrapping_sub(segment.offset))
    }

    /// At most `count` bytes from `address`.
    pub fn bytes(&self, address: u64, count: u64) -> Option<Vec<u8>> {
        let segment = self
            .segments
            .iter()
            .find(|segment| address.wrapping_sub(segment.address) < segment.size)?;
        let into = address.wrapping_sub(segment.address);
        let mut bytes = vec![0; count.min(segment.size - into) as usize];
        self.file
            .read_exact_at(&mut bytes, segment.offset.checked_add(into)?)
            .ok()?;
        Some(bytes)
    }

    pub fn section(&self, name: &str) -> Option<Vec<u8>> {
        parse(&self.file, |elf| {
            Some(elf.section_by_name(name)?.uncompressed_data().ok()?.into())
        })
    }

    pub fn has_section(&self, name: &str) -> bool {
        parse(&self.file, |elf| elf.section_by_name(name).map(drop)).is_some()
    }

    /// The name of its debug file, and that file's checksum.
    pub fn debug_link(&self) -> Option<(PathBuf, u32)> {
        parse(&self.file, |elf| {
            elf.gnu_debuglink()
                .ok()?
                .map(|(name, checksum)| (OsStr::from_bytes(name).into(), checksum))
        })
    }

    /// The path of its supplement, and that file's build id.
    pub fn supplement_link(&self) -> Option<(PathBuf, Vec<u8>)> {
        parse(&self.file, |elf| {
            elf.gnu_debugaltlink()
                .ok()?
                .map(|(path, id)| (OsStr::from_bytes(path).into(), id.into()))
        })
    }

    pub fn checksum(&self) -> Option<u32> {
        let (mut file, mut bytes) = (&self.file, Vec::new());
        file.rewind()
            .and_then(|()| file.read_to_end(&mut bytes))
            .ok()?;
        Some(crc32fast::hash(&bytes))
    }

    pub fn functions(&self) -> Vec<Symbol> {
        let functions = parse(&self.file, |elf| {
            let symbols = elf.symbols().chain(elf.dynamic_symbols());
            let functions = symbols.filter(|symbol| {
                symbol.kind() == SymbolKind::Text && symbol.size() > 0 && !symbol.is_undefined()
            });
            let function = |symbol: object::Symbol<'_, '_, _>| {
                let name = printable(symbol.name_bytes().ok()?);
                Some(Symbol {
                    addresses: symbol.address()..symbol.address().checked_add(symbol.size())?,
                    name: Some(name),
                })
            };
            Some(functions.filter_map(function).collect())
        });
        functions.unwrap_or_default()
    }

    /// Even a stripped binary says where its functions are, for the sake of exceptions.
    pub fn unnamed_functions(&self) -> Vec<Symbol> {
        let mut functions = Vec::new();
        parse(&self.file, |elf| {
            let section = elf.section_by_name(".eh_frame")?;
            let mut frames = EhFrame::new(section.data().ok()?, LittleEndian);
            frames.set_address_size(self.bits as u8 / 8);
            let bases = BaseAddresses::default().set_eh_frame(section.address());
            let mut entries = frames.entries(&bases);
            while let Some(entry) = entries.next().ok()? {
                if let CieOrFde::Fde(partial) = entry {
                    let frame = partial.parse(EhFrame::cie_from_offset).ok()?;
                    functions.push(Symbol {
                        addresses: frame.initial_address()..frame.end_address(),
                        name: None,
                    });
                }
            }
            Some(())
        });
        functions
    }
}
