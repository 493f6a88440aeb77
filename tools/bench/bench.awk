# SPDX-License-Identifier: GPL-2.0
#
# Turns the totals, functions and profile that tools/bench/bench collects into a report. The rows of its
# table start with "|".

BEGIN {
	SHOWN = 12
	# The instructions that a register access is weighted as.
	ACCESS = 100
	# The built-in drivers' functions, and the helpers that they call out of line.
	BUILTIN = "^_*(intel_|x86_p|perf_ibs_|handle_pmi|perf_event_nmi_handler|setup_pebs|amd_" \
		"|native_(read|write|apic)|branch_type|common_branch_type|get_data_src|adaptive_pebs)"
}

ARGIND == 1 {
	runs++
	driver[runs] = $1
	name[runs] = $2
	times[runs] = $3
	if ($1 == "builtin")
		cases[++case_count] = $2
	all[$1, $2] = $4 / $3
	accesses[$1, $2] = $5 / $3
	if ($2 !~ /switch/)
		profiled[++profiled_count] = runs
}

ARGIND == 2 {
	start[++functions] = $1 ""
	is_ours[functions] = $NF == "[rpmu]"
	sub(/^[^ ]+ [^ ]+ /, "")
	gsub(/\t.*|\[[0-9a-f]+\]/, "")
	title[functions] = $0
}

function function_at(address,    low, high, middle) {
	for (low = 1; low < (high = high ? high : functions);) {
		middle = int((low + high + 1) / 2)
		if (start[middle] <= address)
			low = middle
		else
			high = middle - 1
	}
	return low
}

function weighted(under, c) {
	return all[under, c] + ACCESS * accesses[under, c]
}

# Each case has three parts, of which the last is the one measured.
ARGIND == 3 && !NF { parts++ }

ARGIND == 3 && NF && parts % 3 == 2 {
	run = profiled[int(parts / 3) + 1]
	at = function_at($1 "")
	cost[run][title[at]] += $2 / times[run]
	if (driver[run] == "rpmu" ? is_ours[at] : title[at] ~ BUILTIN)
		own[driver[run], name[run]] += $2 / times[run]
}

END {
	PROCINFO["sorted_in"] = "@val_num_desc"
	for (i = 1; i <= profiled_count; i++) {
		run = profiled[i]
		printf "\n%s on %s under %s: instructions for each of %d samples\n", name[run], machine,
			driver[run], times[run]
		shown = 0
		for (at in cost[run])
			if (shown++ < SHOWN)
				printf "%8.0f  %.110s\n", cost[run][at], at
	}
	for (i = 1; i <= case_count; i++) {
		c = cases[i]
		printf "|%-20s %-12s %9.0f %8.0f %7.3f %13s %8s %10.1f %7.1f %9.3f\n", machine, c,
			all["builtin", c], all["rpmu", c], all["rpmu", c] / all["builtin", c],
			c ~ /switch/ ? "-" : int(own["builtin", c]), c ~ /switch/ ? "-" : int(own["rpmu", c]),
			accesses["builtin", c], accesses["rpmu", c], weighted("rpmu", c) / weighted("builtin", c)
	}
}
