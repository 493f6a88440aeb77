// SPDX-License-Identifier: GPL-2.0

//! Fails the build if `perf_base::abi` or the bindings disagree with the kernel's headers.

use super::bindings::*;
use core::mem::offset_of;
use kernel::prelude::*;
use perf_base::abi::{
    branch::{self, select, Type},
    memory::{blocked, level, lock, op, snoop, tlb},
    sample,
};

macro_rules! same {
    ($($ours:expr => $($theirs:ident $(<< $shift:ident)?)|+,)+) => {
        $(static_assert!($ours as u64 == $((($theirs as u64) $(<< $shift)?))|+);)+
    };
}

same! {
    sample::IP => PERF_SAMPLE_IP,
    sample::TID => PERF_SAMPLE_TID,
    sample::TIME => PERF_SAMPLE_TIME,
    sample::ID => PERF_SAMPLE_ID,
    sample::CPU => PERF_SAMPLE_CPU,
    sample::PERIOD => PERF_SAMPLE_PERIOD,
    sample::STREAM_ID => PERF_SAMPLE_STREAM_ID,
    sample::REGS_USER => PERF_SAMPLE_REGS_USER,
    sample::IDENTIFIER => PERF_SAMPLE_IDENTIFIER,
    sample::TRANSACTION => PERF_SAMPLE_TRANSACTION,
    sample::REGS_INTR => PERF_SAMPLE_REGS_INTR,
    sample::DATA_PAGE_SIZE => PERF_SAMPLE_DATA_PAGE_SIZE,
    sample::CODE_PAGE_SIZE => PERF_SAMPLE_CODE_PAGE_SIZE,
    sample::ADDR => PERF_SAMPLE_ADDR,
    sample::READ => PERF_SAMPLE_READ,
    sample::RAW => PERF_SAMPLE_RAW,
    sample::BRANCH_STACK => PERF_SAMPLE_BRANCH_STACK,
    sample::WEIGHT => PERF_SAMPLE_WEIGHT,
    sample::DATA_SRC => PERF_SAMPLE_DATA_SRC,
    sample::PHYS_ADDR => PERF_SAMPLE_PHYS_ADDR,
    sample::WEIGHT_STRUCT => PERF_SAMPLE_WEIGHT_STRUCT,

    select::USER => PERF_SAMPLE_BRANCH_USER,
    select::KERNEL => PERF_SAMPLE_BRANCH_KERNEL,
    select::HV => PERF_SAMPLE_BRANCH_HV,
    select::ANY => PERF_SAMPLE_BRANCH_ANY,
    select::ANY_CALL => PERF_SAMPLE_BRANCH_ANY_CALL,
    select::ANY_RETURN => PERF_SAMPLE_BRANCH_ANY_RETURN,
    select::IND_CALL => PERF_SAMPLE_BRANCH_IND_CALL,
    select::ABORT_TX => PERF_SAMPLE_BRANCH_ABORT_TX,
    select::IN_TX => PERF_SAMPLE_BRANCH_IN_TX,
    select::NO_TX => PERF_SAMPLE_BRANCH_NO_TX,
    select::COND => PERF_SAMPLE_BRANCH_COND,
    select::CALL_STACK => PERF_SAMPLE_BRANCH_CALL_STACK,
    select::IND_JUMP => PERF_SAMPLE_BRANCH_IND_JUMP,
    select::CALL => PERF_SAMPLE_BRANCH_CALL,
    select::COUNTERS => PERF_SAMPLE_BRANCH_COUNTERS,
    select::MAX => PERF_SAMPLE_BRANCH_MAX,

    Type::Unknown => PERF_BR_UNKNOWN,
    Type::Conditional => PERF_BR_COND,
    Type::Jump => PERF_BR_UNCOND,
    Type::IndirectJump => PERF_BR_IND,
    Type::Call => PERF_BR_CALL,
    Type::IndirectCall => PERF_BR_IND_CALL,
    Type::Return => PERF_BR_RET,
    Type::Syscall => PERF_BR_SYSCALL,
    Type::Sysret => PERF_BR_SYSRET,
    Type::ExceptionReturn => PERF_BR_ERET,
    Type::Interrupt => PERF_BR_IRQ,

    op::LOAD => PERF_MEM_OP_LOAD,
    op::STORE => PERF_MEM_OP_STORE,
    level::UNKNOWN => PERF_MEM_LVL_NA << PERF_MEM_LVL_SHIFT | PERF_MEM_LVLNUM_NA << PERF_MEM_LVLNUM_SHIFT,
    level::OTHER_NODE => PERF_MEM_REMOTE_REMOTE << PERF_MEM_REMOTE_SHIFT | PERF_MEM_HOPS_1 << PERF_MEM_HOPS_SHIFT,
    snoop::HIT_MODIFIED => PERF_MEM_SNOOP_HITM << PERF_MEM_SNOOP_SHIFT,
    snoop::FORWARD => PERF_MEM_SNOOPX_FWD << PERF_MEM_SNOOPX_SHIFT,
    blocked::BY_ADDRESS => PERF_MEM_BLK_ADDR << PERF_MEM_BLK_SHIFT,
    lock::LOCKED => PERF_MEM_LOCK_LOCKED << PERF_MEM_LOCK_SHIFT,
    tlb::UNKNOWN => PERF_MEM_TLB_NA << PERF_MEM_TLB_SHIFT,
}

static_assert!(size_of::<branch::Entry>() == size_of::<perf_branch_entry>());
static_assert!(offset_of!(branch::Stack, len) == offset_of!(perf_branch_stack, nr));
static_assert!(offset_of!(branch::Stack, entries) == offset_of!(perf_branch_stack, entries));

same! {
    size_of::<device>() => RPMU_LAYOUT_DEVICE,
    size_of::<device_attribute>() => RPMU_LAYOUT_DEVICE_ATTRIBUTE,
    offset_of!(device, driver_data) => RPMU_LAYOUT_DRIVER_DATA,
    size_of::<perf_event>() => RPMU_LAYOUT_EVENT,
    offset_of!(perf_event, attr) => RPMU_LAYOUT_EVENT_ATTR,
    offset_of!(perf_event, destroy) => RPMU_LAYOUT_EVENT_DESTROY,
    offset_of!(perf_event, hw) => RPMU_LAYOUT_EVENT_HW,
    size_of::<rpmu_frame>() => RPMU_LAYOUT_FRAME,
    size_of::<hrtimer>() => RPMU_LAYOUT_HRTIMER,
    size_of::<kprobe>() => RPMU_LAYOUT_KPROBE,
    size_of::<mutex>() => RPMU_LAYOUT_MUTEX,
    size_of::<nmiaction>() => RPMU_LAYOUT_NMI_ACTION,
    size_of::<pmu>() => RPMU_LAYOUT_PMU,
    offset_of!(pmu, check_period) => RPMU_LAYOUT_PMU_CHECK_PERIOD,
    offset_of!(pmu, event_init) => RPMU_LAYOUT_PMU_EVENT_INIT,
}
