// SPDX-License-Identifier: GPL-2.0

//! Turns blocks and memory accesses into retired operations.
//!
//! A block retires when the next one starts, for only then is its branch's target known.

use crate::{
    cpu::{
        block::{Block, BranchKind, Kind},
        memory::{Access, Hierarchy, Request, Side},
        predictor::Predictor,
    },
    pmu::{Branch, Op, MISPREDICT_CYCLES},
};

/// Where execution went.
#[derive(Clone, Copy)]
pub struct Target {
    pub address: u64,
    pub user: bool,
}

struct InFlight {
    block: &'static Block,
    address: u64,
    retired: usize,
}

pub struct Pipeline {
    current: Option<InFlight>,
    /// The current block's accesses, each with its instruction's position.
    accesses: Vec<(usize, Access)>,
    latest: Option<(usize, Request)>,
    pub memory: Hierarchy,
    predictor: Predictor,
}

impl Pipeline {
    pub fn new(far_memory: u64) -> Self {
        Self {
            current: None,
            accesses: Vec::new(),
            latest: None,
            memory: Hierarchy::new(far_memory),
            predictor: Predictor::new(),
        }
    }

    /// Starts a block and returns its fetch.
    pub fn begin(&mut self, block: &'static Block, address: u64) -> Option<Access> {
        self.abandon();
        let physical = block.physical?;
        self.current = Some(InFlight {
            block,
            address,
            retired: 0,
        });
        let request = Request {
            address,
            store: false,
            size_shift: 0,
        };
        Some(self.memory.access(Side::Code, request, Some(physical)))
    }

    pub fn abandon(&mut self) {
        self.current = None;
        self.latest = None;
        self.accesses.clear();
    }

    /// `resolve` gives the physical address, or `None` for device memory.
    pub fn access(
        &mut self,
        position: usize,
        request: Request,
        resolve: impl FnOnce() -> Option<u64>,
    ) {
        // String instructions touch each line many times over.
        let repeats =
            |(at, latest): (usize, Request)| at == position && latest.shares_line_with(&request);
        if self.current.is_none()
            || self
                .latest
                .replace((position, request))
                .is_some_and(repeats)
        {
            return;
        }
        let access = self.memory.access(Side::Data, request, resolve());
        let mut same_insn = self
            .accesses
            .iter_mut()
            .rev()
            .take_while(|(at, _)| *at == position);
        match same_insn.find(|(_, kept)| kept.request.store == request.store) {
            Some((_, kept)) if access.level > kept.level => *kept = access,
            Some(_) => {}
            None => self.accesses.push((position, access)),
        }
    }

    /// Retires the instructions before position `end`. A branch among them went to `target`.
    pub fn retire_before(&mut self, end: usize, target: Option<Target>, mut sink: impl FnMut(&Op)) {
        let Some(current) = &mut self.current else {
            return;
        };
        let first = current.retired;
        let mut accesses = self
            .accesses
            .iter()
            .skip_while(|(at, _)| *at < first)
            .peekable();
        for (position, insn) in current.block.insns.iter().enumerate().take(end).skip(first) {
            let mut op = Op {
                address: current.address + u64::from(insn.offset),
                len: insn.len.into(),
                user: current.block.user,
                locked: insn.locked,
                cycles: 1,
                ..Op::default()
            };
            while let Some((_, access)) = accesses.next_if(|(at, _)| *at == position) {
                if access.request.store {
                    op.store = Some(access);
                } else {
                    op.cycles += access.miss_latency() + access.tlb_latency();
                    op.load = Some(access);
                }
            }
            if let (Some(kind), Some(target)) = (insn.kind.branch(), target) {
                let next = op.address + op.len;
                let mispredicted = self.predictor.mispredicts(kind, next, target.address);
                op.cycles += u64::from(mispredicted) * MISPREDICT_CYCLES;
                op.branch = Some(Branch {
                    kind,
                    to: target.address,
                    to_user: target.user,
                    taken: kind != BranchKind::Conditional || target.address != next,
                    mispredicted,
                });
            }
            sink(&op);
        }
        current.retired = first.max(end);
    }

    /// Ends the current block, whose instruction at `position` was the last to start.
    pub fn finish(&mut self, position: usize, target: Target, sink: impl FnMut(&Op)) {
        let Some(current) = &self.current else {
            return;
        };
        let last = &current.block.insns[position];
        // A fault, device access or unfinished string instruction starts again from itself.
        let restarts = target.address == current.address + u64::from(last.offset)
            && !matches!(
                last.kind,
                Kind::Branch(BranchKind::Conditional | BranchKind::Jump)
            );
        self.retire_before(position + usize::from(!restarts), Some(target), sink);
        self.abandon();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs `nop; mov (%rdi),%rax; jne .-4` at 0x1000. Returns whether each retired op loads, and its branch.
    fn run(last_started: usize, next: u64) -> Vec<(bool, Option<Branch>)> {
        let mut block = Block::new(true, Some(0));
        for bytes in [&[0x90][..], &[0x48, 0x8b, 0x07], &[0x75, 0xfa]] {
            block.push(bytes);
        }
        let mut pipeline = Pipeline::new(u64::MAX);
        pipeline.begin(Box::leak(Box::new(block)), 0x1000);
        let request = Request {
            address: 0x8000,
            store: false,
            size_shift: 3,
        };
        pipeline.access(1, request, || Some(0x8000));
        let mut ops = Vec::new();
        pipeline.finish(
            last_started,
            Target {
                address: next,
                user: true,
            },
            |op| ops.push((op.load.is_some(), op.branch)),
        );
        ops
    }

    #[test]
    fn a_whole_block_retires_with_its_load_and_branch() {
        for (next, taken) in [(0x1000, true), (0x1006, false)] {
            let ops = run(2, next);
            let loads: Vec<_> = ops.iter().map(|op| op.0).collect();
            assert_eq!(loads, [false, true, false]);
            assert_eq!(ops[2].1.unwrap().taken, taken);
        }
    }

    #[test]
    fn a_faulting_instruction_does_not_retire() {
        assert_eq!(run(1, 0x1001).len(), 1);
    }
}
