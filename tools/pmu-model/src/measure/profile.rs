// SPDX-License-Identifier: GPL-2.0

//! Where the instructions of NMI handlers are.

use std::{collections::BTreeMap, fs::OpenOptions, io::Write, sync::Mutex};

pub struct Profile {
    path: String,
    /// By the address of their block.
    instructions: Mutex<BTreeMap<u64, u64>>,
}

impl Profile {
    pub fn new(path: &str) -> Result<Self, String> {
        std::fs::write(path, "").map_err(|error| format!("{path}: {error}"))?;
        Ok(Self {
            path: path.into(),
            instructions: Mutex::default(),
        })
    }

    pub fn add(&self, address: u64, instructions: usize) {
        *self
            .instructions
            .lock()
            .unwrap()
            .entry(address)
            .or_default() += instructions as u64;
    }

    /// Appends a line for each block since the last call, and then an empty one.
    pub fn flush(&self) {
        let blocks = std::mem::take(&mut *self.instructions.lock().unwrap());
        let lines = blocks
            .iter()
            .map(|(address, count)| format!("{address:016x} {count}\n"));
        let text: String = lines.chain(["\n".into()]).collect();
        let file = OpenOptions::new().append(true).open(&self.path);
        if let Err(error) = file.and_then(|mut file| file.write_all(text.as_bytes())) {
            eprintln!("pmu-model: {}: {error}", self.path);
        }
    }
}
