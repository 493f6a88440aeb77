#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# selftest_test.sh [TEST...]: "rpmu selftest". Start with rpmu unloaded.
# The whole run, passes_and_restores_the_machine, is slow and must be asked for.
# shellcheck disable=SC2317 # run_tests calls these.
# shellcheck source=tools/testing/selftests/rpmu/lib/command.sh
. "$(dirname "$0")/command.sh"

state() {
	cut -d' ' -f1 /proc/modules | sort
	sysctl kernel.{nmi_watchdog,perf_event_paranoid,perf_event_max_sample_rate,perf_cpu_time_max_percent}
	grep -sH . "$PMUS"/*/caps/driver /sys/devices/system/cpu/online | sort
}

# with_one_test COMMANDS: makes a directory of kselftests in which every test is COMMANDS.
with_one_test() {
	local program
	mkdir -p fake
	cat >fake/can_record <<-EOF
		#!/bin/bash
		[ "\$2" != --time ] || exec echo 100
		[ "\$1" != -l ] || exec printf '%-47s%s\n' ibs one lbr two >&2
		$1
	EOF
	chmod +x fake/can_record
	for program in ibs counters lbr pebs sampling; do
		ln -sf can_record "fake/${program}_test"
	done
}

passes_and_restores_the_machine() {
	local before
	trap 'sysctl -q kernel.nmi_watchdog=0' EXIT
	sysctl -q kernel.nmi_watchdog=1
	before=$(state)
	rpmu selftest --output report <<<y || { cat report && false; }
	[ "$(state)" = "$before" ]
	says report '^PASS' 'built-in +[1-9][0-9]+ passed \(0 at a later try' \
		'rpmu +[1-9][0-9]+ passed \(0 at a later try' '([0-9]+ \+- [0-9]+ ns +-?){2}([0-9.]+|noisy)$' \
		'skip +skip .*needs the model' 'rpmu: driving'
}

asks_first() {
	local before
	before=$(state)
	fails_with 'nothing was changed' rpmu selftest --output unasked </dev/null
	fails_with 'This will:' rpmu selftest --output unasked <<<n
	[ ! -e unasked ]
	[ "$(state)" = "$before" ]
}

bad_input_is_refused_before_anything_changes() {
	local before
	before=$(state)
	fails_with 'run it as root' as_nobody rpmu selftest --yes
	fails_with 'not a kernel module' rpmu selftest --yes --module /etc/passwd
	fails_with "does not hold rpmu's kselftests" rpmu selftest --yes --kselftests /tmp
	fails_with "no test's name contains" rpmu selftest --yes --only nonsense
	fails_with 'cannot write /absent/report' rpmu selftest --yes --output /absent/report
	[ "$(state)" = "$before" ]
}

blames_rpmu_and_names_no_host_or_address() {
	local before
	with_one_test "[ -e /sys/module/rpmu ] || exec echo ok 1
		echo '# on $(uname -n) at 192.0.2.7 saw 0xffff888012345678'; exit 1"
	modprobe rpmu ibs=0 intel=0
	before=$(state)
	fails_with '^FAIL: .* under rpmu alone' \
		rpmu selftest --yes --kselftests fake --output report --module "$(modinfo -n rpmu)"
	[ "$(state)" = "$before" ]
	rmmod rpmu
	says report 'pass +FAIL' 'on \[host\] at \[address\] saw \[address\]'
}

ctrl_c_restores_the_machine() {
	local before
	# shellcheck disable=SC2016 # The test expands it.
	with_one_test 'kill -INT $PPID; echo ok 1'
	modprobe rpmu
	before=$(state)
	fails_with '^INCOMPLETE: interrupted' rpmu selftest --yes --kselftests fake --output report
	[ "$(state)" = "$before" ]
	rmmod rpmu
}

[ $# = 0 ] || run_tests "$@"
run_tests \
	asks_first \
	bad_input_is_refused_before_anything_changes \
	blames_rpmu_and_names_no_host_or_address \
	ctrl_c_restores_the_machine
