# SPDX-License-Identifier: GPL-2.0
#
# Walks the call graph of a module from all that an NMI can enter. Fails on a path to any function
# of the kernel that is not listed here, on recursion, and on too deep a stack in our own frames.
#
#	objdump --disassemble --reloc --demangle --no-show-raw-insn --wide rpmu.ko | gawk -f THIS

BEGIN {
	STACK_LIMIT = 1024
	ROOTS = "^perf::x86::nmi::(local|unknown)_nmi$| as perf::x86::nmi::Source>::" \
		"|^perf::pmu::callbacks::(start|stop|read|event_idx)::|^take_snapshot$"
	# Each of these is safe in an NMI.
	KERNEL = "^(mem(cpy|set|move)|(sched|local)_clock|copy_from_(user_nmi|kernel_nofault)" \
		"|irq_work_queue|perf_event_update_userpage|__SCT__rpmu_perf_(event_(overflow|account_interrupt)" \
		"|prepare_sample|sample_event_took)|__x86_return_thunk|__fentry__" \
		"|__SCT__rpmu_intel_((pt|bts)_interrupt|bts_(dis|en)able_local)" \
		"|__task_pid_nr_ns|__stack_chk_fail|__x86_indirect_thunk_.*)$"
	# The calls through a pointer: to the sources above, the APIC, the paravirtual interrupt flag, and
	# an event's own handler.
	INDIRECT = "^perf::x86::nmi::(local|unknown)_nmi$|^rpmu_apic_(read|write)$|^take_snapshot$|pebs::emit_by_event$|snapshots::replay$|::emit_batch$"
}

function complain(message) {
	print message
	failed = 1
}

# A target that is given as a section and an offset.
function function_at(section, offset,    start, best) {
	best = -1
	for (start in starts[section])
		if (start + 0 <= offset && start + 0 > best)
			best = start + 0
	return starts[section][best]
}

function walk(name, path,    callee, deepest, depth) {
	if (name in depth_of)
		return depth_of[name]
	path = path "\n\t" name
	if (!(name in frame)) {
		if (name !~ KERNEL)
			complain("an NMI can reach a function that is not known to be safe there:" path)
		return 0
	}
	if (name in walking) {
		complain("recursion:" path)
		return 0
	}
	walking[name]
	if (name in is_indirect && name !~ INDIRECT)
		complain("a call through a pointer:" path)
	if (name in calls)
		for (callee in calls[name])
			if ((depth = walk(callee, path)) > deepest) {
				deepest = depth
				deepest_callee[name] = callee
			}
	delete walking[name]
	return depth_of[name] = frame[name] + deepest
}

/^Disassembly of section/ { section = substr($4, 1, length($4) - 1) }

/^[0-9a-f]+ <.*>:$/ {
	current = substr($0, index($0, "<") + 1)
	sub(/>:$/, "", current)
	starts[section][strtonum("0x" $1)] = current
	# The return address.
	frame[current] += 8
	next
}

$2 == "push" { frame[current] += 8 }
$2 == "sub" && match($3, /^\$(0x[0-9a-f]+),%rsp$/, m) { frame[current] += strtonum(m[1]) }
$2 == "and" && match($3, /^\$0xffffffffffffff(..),%rsp$/, m) { frame[current] += 256 - strtonum("0x" m[1]) }

/^ *[0-9a-f]+:\t(cs |notrack )?(call|j[a-z]+) / {
	if (/R_X86_64_[A-Z0-9]+\t__x86_indirect_thunk/ || $3 ~ /^\*/)
		is_indirect[current]
	if (match($0, /R_X86_64_[A-Z0-9]+\t(\.[^-+]*)([-+]0x[0-9a-f]+)?$/, m)) {
		offset = m[2] ~ /^-/ ? -strtonum(substr(m[2], 2)) : strtonum(substr(m[2], 2))
		by_offset[current, m[1], offset + 4]
	} else if (match($0, /R_X86_64_[A-Z0-9]+\t(.*)-0x4$/, m)) {
		calls[current][m[1]]
	} else if (match($0, /(call|j[a-z]+) +([0-9a-f]+) </, m)) {
		by_offset[current, section, strtonum("0x" m[2])]
	}
}

END {
	for (key in by_offset) {
		split(key, part, SUBSEP)
		if ((callee = function_at(part[2], part[3] + 0)) != part[1])
			calls[part[1]][callee]
	}
	for (name in frame) {
		if (name !~ ROOTS)
			continue
		roots++
		# The dispatcher is below every source.
		depth = walk(name, "") + (name ~ /Source/ ? frame["perf::x86::nmi::local_nmi"] : 0)
		if (depth > most)
			most = depth
		if (depth > STACK_LIMIT) {
			complain(depth " bytes of stack:")
			for (step = name; step; step = deepest_callee[step])
				print "\t" frame[step], step
		}
	}
	if (roots < 17)
		complain("found only " roots " entry points")
	print roots, "entry points reach", length(depth_of), "functions, and use at most", most, "bytes of stack"
	exit failed
}
