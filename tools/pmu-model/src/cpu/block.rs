// SPDX-License-Identifier: GPL-2.0

//! What the model needs to know about a block of guest code, decoded once.

use yaxpeax_x86::long_mode::{InstDecoder, Instruction, Opcode, Operand, RegSpec};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BranchKind {
    Conditional,
    Jump,
    IndirectJump,
    Call,
    IndirectCall,
    Return,
    /// Far transfers, system calls and interrupts.
    Far,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    Branch(BranchKind),
    Iret,
    Cpuid,
    Rdmsr,
    Wrmsr,
    Rdpmc,
    Rdtsc,
    /// Only of 64-bit state, at RDI.
    Xsaves,
    Halt,
}

impl Kind {
    fn of(insn: &Instruction) -> Self {
        use {BranchKind::*, Opcode::*};

        let direct = || {
            matches!(
                insn.operand(0),
                Operand::ImmediateI8 { .. } | Operand::ImmediateI32 { .. }
            )
        };
        match insn.opcode() {
            JMP => Self::Branch(if direct() { Jump } else { IndirectJump }),
            CALL => Self::Branch(if direct() { Call } else { IndirectCall }),
            RETURN => Self::Branch(Return),
            LOOP | LOOPZ | LOOPNZ | JRCXZ => Self::Branch(Conditional),
            JMPF | CALLF | RETF | SYSCALL | SYSRET | SYSENTER | SYSEXIT => Self::Branch(Far),
            IRET | IRETD | IRETQ => Self::Iret,
            CPUID => Self::Cpuid,
            RDMSR => Self::Rdmsr,
            WRMSR => Self::Wrmsr,
            HLT => Self::Halt,
            XSAVES64
                if insn.operand(0)
                    == (Operand::MemDeref {
                        base: RegSpec::rdi(),
                    }) =>
            {
                Self::Xsaves
            }
            RDPMC => Self::Rdpmc,
            RDTSC | RDTSCP => Self::Rdtsc,
            other if other.is_jcc() => Self::Branch(Conditional),
            _ => Self::Plain,
        }
    }

    /// Whether the model steps in. In user mode most register instructions fault, as they should.
    pub fn is_intercepted(self, user: bool) -> bool {
        matches!(self, Self::Cpuid | Self::Rdpmc)
            || !user && matches!(self, Self::Rdmsr | Self::Wrmsr | Self::Rdtsc | Self::Xsaves)
    }

    pub fn branch(self) -> Option<BranchKind> {
        match self {
            Self::Branch(kind) => Some(kind),
            Self::Iret => Some(BranchKind::Far),
            _ => None,
        }
    }
}

pub struct Insn {
    pub offset: u16,
    pub len: u8,
    pub kind: Kind,
    pub locked: bool,
}

/// QEMU shares a block between mappings, so it has no virtual address of its own.
pub struct Block {
    pub user: bool,
    /// `None` if the block does not report its progress and memory accesses.
    pub physical: Option<u64>,
    pub insns: Vec<Insn>,
}

impl Block {
    pub fn new(user: bool, physical: Option<u64>) -> Self {
        Self {
            user,
            physical,
            insns: Vec::new(),
        }
    }

    pub fn ends_with(&self, kind: Kind) -> bool {
        self.insns.last().is_some_and(|last| last.kind == kind)
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let decoded = InstDecoder::default().decode_slice(bytes).ok();
        self.insns.push(Insn {
            offset: self
                .insns
                .last()
                .map_or(0, |last| last.offset + u16::from(last.len)),
            len: bytes.len() as u8,
            kind: decoded.as_ref().map_or(Kind::Plain, Kind::of),
            locked: decoded.is_some_and(|insn| insn.prefixes.lock()),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::{BranchKind::*, *};

    #[test]
    fn classifies_instructions() {
        let cases: [(&[u8], Kind); 12] = [
            (&[0x48, 0x0f, 0xc7, 0x2f], Kind::Xsaves),
            (&[0x75, 0xfe], Kind::Branch(Conditional)),
            (&[0xeb, 0x00], Kind::Branch(Jump)),
            (&[0x2e, 0xe9, 0, 0, 0, 0], Kind::Branch(Jump)),
            (&[0x3e, 0xff, 0xe0], Kind::Branch(IndirectJump)),
            (&[0xe8, 0, 0, 0, 0], Kind::Branch(Call)),
            (&[0x41, 0xff, 0x13], Kind::Branch(IndirectCall)),
            (&[0xc3], Kind::Branch(Return)),
            (&[0x48, 0x0f, 0x07], Kind::Branch(Far)),
            (&[0x48, 0xcf], Kind::Iret),
            (&[0x3e, 0x0f, 0x30], Kind::Wrmsr),
            (&[0x48, 0x8b, 0x07], Kind::Plain),
        ];
        for (bytes, kind) in cases {
            let mut block = Block::new(false, None);
            block.push(bytes);
            assert_eq!(block.insns[0].kind, kind, "{bytes:x?}");
        }
    }
}
