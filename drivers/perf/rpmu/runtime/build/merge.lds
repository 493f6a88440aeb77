/* SPDX-License-Identifier: GPL-2.0 */
/* Joins the sections of single functions again, once the linker has dropped the unused ones. */
SECTIONS {
	.text 0 : { *(.text .text.*) }
	.rodata 0 : { *(.rodata .rodata.*) }
	.data 0 : { *(.data .data.*) }
	.bss 0 : { *(.bss .bss.*) }
}
