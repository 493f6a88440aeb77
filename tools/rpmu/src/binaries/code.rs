// SPDX-License-Identifier: GPL-2.0

//! What the instructions of a block say about it.

use iced_x86::{Code, FlowControl, Instruction, Mnemonic, OpKind};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shape {
    pub instructions: u32,
    /// Those that may read or write memory.
    pub accesses: u32,
    /// The conditional branches that it runs past.
    pub untaken: Vec<u64>,
    /// Whether it ends in a branch, and was not cut short by an interrupt.
    pub ends_in_branch: bool,
    /// Where its last instruction returns to, if that is a call.
    pub return_address: Option<u64>,
}

impl Shape {
    /// Returns `None` unless the code can run straight through, and has an instruction at `end`.
    pub fn of(code: &[Instruction], end: u64) -> Option<Self> {
        let (last, before) = code.split_last().filter(|(last, _)| last.ip() == end)?;
        let mut untaken = Vec::new();
        for instruction in before {
            match instruction.flow_control() {
                FlowControl::ConditionalBranch => untaken.push(instruction.ip()),
                FlowControl::Next | FlowControl::XbeginXabortXend | FlowControl::Interrupt => {}
                // A recording of user code has no entry for it.
                _ if instruction.code() == Code::Syscall => {}
                _ => return None,
            }
        }
        Some(Self {
            instructions: code.len() as u32,
            accesses: code
                .iter()
                .filter(|instruction| may_access_memory(instruction))
                .count() as u32,
            untaken,
            ends_in_branch: last.flow_control() != FlowControl::Next,
            return_address: (last.is_call_near() || last.is_call_near_indirect())
                .then(|| last.next_ip()),
        })
    }

    pub fn branches(&self) -> u32 {
        self.untaken.len() as u32 + u32::from(self.ends_in_branch)
    }
}

fn may_access_memory(instruction: &Instruction) -> bool {
    let has_operand = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
    has_operand && !matches!(instruction.mnemonic(), Mnemonic::Lea | Mnemonic::Nop)
        || instruction.is_stack_instruction()
        || instruction.is_string_instruction()
}

#[cfg(test)]
mod tests {
    use super::*;
    use iced_x86::{Decoder, DecoderOptions};

    fn shape(bytes: &[u8], end: u64) -> Option<Shape> {
        let code = Decoder::with_ip(64, bytes, 0, DecoderOptions::NONE).into_iter();
        Shape::of(
            &code
                .take_while(|instruction| instruction.ip() <= end)
                .collect::<Vec<_>>(),
            end,
        )
    }

    #[test]
    fn only_code_that_can_run_straight_through_is_a_block() {
        // nop; js; call; ret
        let bytes = [0x90, 0x78, 0x10, 0xe8, 0, 0, 0, 0, 0xc3];
        let whole = Shape {
            instructions: 3,
            accesses: 1,
            untaken: vec![1],
            ends_in_branch: true,
            return_address: Some(8),
        };
        assert_eq!(
            [3, 4, 8].map(|end| shape(&bytes, end)),
            [Some(whole), None, None]
        );
    }
}
