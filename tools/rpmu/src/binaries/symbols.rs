// SPDX-License-Identifier: GPL-2.0

//! The functions of a binary.

use crate::format::text::printable;
use std::{cmp::Reverse, ops::Range};

#[derive(Clone, Debug, PartialEq)]
pub struct Symbol {
    pub addresses: Range<u64>,
    /// As the linker has it.
    pub name: Option<String>,
}

pub fn demangle(name: &str) -> String {
    printable(addr2line::demangle_auto(name.into(), None).as_bytes())
}

impl Symbol {
    /// A function with no name goes by its address.
    pub fn title(&self) -> String {
        self.name
            .as_deref()
            .map_or_else(|| format!("sub_{:x}", self.addresses.start), demangle)
    }
}

#[derive(Default)]
pub struct Symbols(Vec<Symbol>);

impl Symbols {
    pub fn new(mut symbols: Vec<Symbol>) -> Self {
        // Of the names of one function, the public one has the fewest underscores before it.
        symbols.sort_by_key(|symbol| {
            let underscores = symbol
                .name
                .as_ref()
                .map(|name| name.len() - name.trim_start_matches('_').len());
            (
                symbol.addresses.start,
                underscores.unwrap_or(usize::MAX),
                Reverse(symbol.addresses.end),
                symbol.name.as_ref().map(String::len),
            )
        });
        // What starts within a function is a part of it.
        symbols.dedup_by(|later, kept| kept.addresses.contains(&later.addresses.start));
        Self(symbols)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn at(&self, address: u64) -> Option<&Symbol> {
        let after = self
            .0
            .partition_point(|symbol| symbol.addresses.start <= address);
        self.0[..after]
            .last()
            .filter(|symbol| symbol.addresses.contains(&address))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_the_best_name_of_its_own_function_or_none() {
        let symbol = |addresses, name: Option<&str>| Symbol {
            addresses,
            name: name.map(Into::into),
        };
        let symbols = Symbols::new(vec![
            symbol(0x10..0x20, None),
            symbol(0x10..0x20, Some("__libc_malloc")),
            symbol(0x10..0x20, Some("malloc")),
            symbol(0x30..0x40, None),
            symbol(0x40..0x50, Some("_ZN3foo3barEi")),
        ]);
        let titles = [0x1f, 0x20, 0x35, 0x40].map(|address| symbols.at(address).map(Symbol::title));
        assert_eq!(
            titles.each_ref().map(Option::as_deref),
            [Some("malloc"), None, Some("sub_30"), Some("foo::bar(int)")]
        );
    }
}
