// SPDX-License-Identifier: GPL-2.0

//! Source lines and inlined functions, from DWARF.

use super::elf::Elf;
use crate::format::text::printable;
use addr2line::Context;
use gimli::{
    constants::{DW_AT_abstract_origin, DW_AT_decl_line, DW_AT_specification},
    AttributeValue, Dwarf, EndianRcSlice, LittleEndian, SectionId, UnitOffset, UnitRef,
};
use std::convert::Infallible;

type Reader = EndianRcSlice<LittleEndian>;

/// An inlined method takes two steps to its declaration. The limit is for damaged DWARF.
const MOST_STEPS: u32 = 4;

/// One function at an address.
#[derive(Clone, Default)]
pub struct Frame {
    /// As the linker has it.
    pub function: Option<String>,
    /// Not printable.
    pub file: String,
    pub line: u32,
    entry: Option<UnitOffset>,
}

impl Frame {
    /// Such as `file.c:12`.
    pub fn source(&self) -> Option<String> {
        let name = self
            .file
            .rsplit('/')
            .next()
            .filter(|name| !name.is_empty())?;
        Some(format!("{}:{}", printable(name.as_bytes()), self.line))
    }
}

pub struct Lines(Context<Reader>);

fn sections_of(elf: &Elf) -> impl Fn(SectionId) -> Result<Reader, Infallible> + '_ {
    |id| {
        let is_for_variables = matches!(
            id,
            SectionId::DebugLoc
                | SectionId::DebugLocLists
                | SectionId::DebugMacro
                | SectionId::DebugMacinfo
        );
        let bytes = (!is_for_variables)
            .then(|| elf.section(id.name()))
            .flatten();
        Ok(Reader::new(bytes.unwrap_or_default().into(), LittleEndian))
    }
}

impl Lines {
    pub(super) fn read(elf: &Elf, supplement: Option<&Elf>) -> Option<Self> {
        let Ok(mut dwarf) = Dwarf::load(sections_of(elf));
        if let Some(supplement) = supplement {
            let Ok(()) = dwarf.load_sup(sections_of(supplement));
        }
        Context::from_dwarf(dwarf).ok().map(Self)
    }

    /// The innermost first.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let Ok(mut frames) = self.0.find_frames(address).skip_all_loads() else {
            return Vec::new();
        };
        let convert = |frame: addr2line::Frame<'_, Reader>| Frame {
            function: frame
                .function
                .and_then(|name| Some(printable(name.raw_name().ok()?.as_bytes()))),
            file: frame
                .location
                .as_ref()
                .and_then(|at| at.file)
                .unwrap_or_default()
                .into(),
            line: frame.location.and_then(|at| at.line).unwrap_or(0),
            entry: frame.dw_die_offset,
        };
        std::iter::from_fn(|| frames.next().ok()?)
            .map(convert)
            .collect()
    }

    /// The line on which the function of `frame`, which is at `address`, begins.
    pub fn first_line(&self, address: u64, frame: &Frame) -> Option<u32> {
        declared_at(
            self.0.find_dwarf_and_unit(address).skip_all_loads()?,
            frame.entry?,
            MOST_STEPS,
        )
    }
}

fn declared_at(unit: UnitRef<'_, Reader>, offset: UnitOffset, steps: u32) -> Option<u32> {
    let entry = unit.entry(offset).ok()?;
    let value = |name| entry.attr_value(name).ok().flatten();
    if let Some(line) = value(DW_AT_decl_line) {
        return line.udata_value()?.try_into().ok();
    }
    let steps = steps.checked_sub(1)?;
    let (dwarf, offset) =
        match value(DW_AT_abstract_origin).or_else(|| value(DW_AT_specification))? {
            AttributeValue::UnitRef(offset) => return declared_at(unit, offset, steps),
            AttributeValue::DebugInfoRef(offset) => (unit.dwarf, offset),
            AttributeValue::DebugInfoRefSup(offset) => (unit.dwarf.sup()?, offset),
            _ => return None,
        };
    let mut headers = dwarf.units();
    let (offset, header) = std::iter::from_fn(|| headers.next().ok()?)
        .find_map(|header| Some((offset.to_unit_offset(&header)?, header)))?;
    declared_at(dwarf.unit(header).ok()?.unit_ref(dwarf), offset, steps)
}
