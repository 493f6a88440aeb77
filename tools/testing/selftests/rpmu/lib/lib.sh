# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Shared by the kselftests that are shell scripts.

here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck source=tools/testing/harness.sh
. "$here/harness.sh"

readonly PMUS=/sys/bus/event_source/devices

# logs PATTERN COMMAND...: COMMAND must succeed, and make the kernel say something that matches.
# All that it said is left in $log.
logs() {
	local mark="rpmu test $RANDOM$RANDOM"
	echo "$mark" >/dev/kmsg
	"${@:2}"
	log=$(dmesg | sed -n "/$mark/,\$p")
	grep -E -- "$1" <<<"$log"
}

# refuses_to_load ERROR PATTERN [PARAMETER...]: rpmu must log exactly one line, which matches.
refuses_to_load() {
	logs "$2" fails_with "$1" modprobe rpmu "${@:3}"
	[ "$(grep 'rpmu:' <<<"$log" | grep -vc taint)" = 1 ]
	[ ! -e /sys/module/rpmu ]
}

# hold_event PMU: keeps an event open, until drop_event. That fails unless it still records.
hold_event() {
	coproc holder { "$here/can_record" "$1" --hold; }
	read -r _ <&"${holder[0]}"
}

drop_event() {
	echo >&"${holder[1]}"
	wait $!
}

record() {
	perf record --quiet --no-bpf-event --no-buildid --output perf.data "$@"
}

driver_of() {
	cat "$PMUS/$1/caps/driver" 2>/dev/null || echo builtin
}

# The core PMU, or on a hybrid that of the big cores.
core_pmu() {
	if [ -e "$PMUS/cpu_core" ]; then echo cpu_core; else echo cpu; fi
}

# The first of the PMUs that rpmu would drive.
main_pmu() {
	if grep -qw ibs /proc/cpuinfo; then echo ibs_op; else core_pmu; fi
}

pmu_types() {
	(cd "$PMUS" && grep . ./*/type)
}

# set_sample_rate RATE. It cannot be changed while the kernel's own tuning of it is off.
set_sample_rate() {
	local percent
	percent=$(</proc/sys/kernel/perf_cpu_time_max_percent)
	echo 25 >/proc/sys/kernel/perf_cpu_time_max_percent
	echo "$1" >/proc/sys/kernel/perf_event_max_sample_rate
	echo "$percent" >/proc/sys/kernel/perf_cpu_time_max_percent
}

# with_sample_rate RATE COMMAND...
with_sample_rate() {
	local before status=0
	before=$(</proc/sys/kernel/perf_event_max_sample_rate)
	set_sample_rate "$1"
	"${@:2}" || status=$?
	set_sample_rate "$before"
	return $status
}
