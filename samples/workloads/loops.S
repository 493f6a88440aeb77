/* SPDX-License-Identifier: GPL-2.0 */
/* See loops.h. */

	.macro function name
	.globl \name
	.type \name, @function
	.p2align 6
\name:
	.endm

	.macro end name
	.size \name, . - \name
	.endm

	/* Exports an address as a constant. A label would split the function in perf. */
	.macro mark name
	.pushsection .data.rel.ro, "aw"
	.globl \name
	.p2align 3
\name:	.quad .Lmark_\name
	.popsection
.Lmark_\name:
	.endm

	/*
	 * Visits the lines of the buffer in the order of a full-period congruential generator,
	 * which no prefetcher follows.
	 */
	.macro loading_loop kind
	function \kind\()_loop
	sub	$64, %rdx
	xor	%eax, %eax
1:	imul	$1664525, %rax
	add	$64, %rax
	and	%rdx, %rax
	mark \kind\()_load
	mov	(%rsi,%rax), %rcx
	dec	%rdi
	jnz	1b
	ret
	mark \kind\()_loop_end
	end \kind\()_loop
	.endm

	.text
	loading_loop missing
	loading_loop hitting

	function counted_loop
	lea	4f(%rip), %rdx
0:	mov	(%rsi), %rax
	mark after_1_load
	jmp	1f
	ud2
1:	mov	(%rsi), %rax
	mov	(%rsi), %rax
	mov	%rax, (%rsi)
	mark after_2_loads
	jmp	2f
	ud2
2:	.rept 5
	mov	(%rsi), %rax
	.endr
	mark after_5_loads
	jmp	3f
	ud2
3:	mov	%rax, (%rsi)
	mov	%rax, (%rsi)
	mark after_2_stores
	notrack jmp *%rdx
	ud2
4:	dec	%rdi
	mark lap_end
	jnz	0b
	ret
	end counted_loop

	function calling_loop
	lea	2f(%rip), %rdx
1:	mark direct_call
	call	2f
	mark indirect_call
	notrack call *%rdx
	dec	%rdi
	jnz	1b
	ret
2:	mark leaf_return
	ret
	end calling_loop

	function guessing_loop
	mov	$1, %eax
1:	imul	$1664525, %eax
	add	$1013904223, %eax
	js	2f
	nop
2:	test	%rdi, %rdi
	jz	3f
	js	3f
	dec	%rdi
	jnz	1b
3:	ret
	end guessing_loop

	.section .note.GNU-stack, "", @progbits
