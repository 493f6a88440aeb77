#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# status_test.sh TEST...: "rpmu status". Start with rpmu unloaded. Each obstacle is made for real,
# and most need their own guest; tools/testing/suites.sh has the options.
# shellcheck disable=SC2317 # run_tests calls these.
# shellcheck source=tools/testing/selftests/rpmu/lib/command.sh
. "$(dirname "$0")/command.sh"

# status [RUNNER]: leaves both forms.
status() {
	"$@" rpmu status >status.txt
	"$@" rpmu status --json >status.json
}

# shows ID REMEDY [RUNNER]
shows() {
	status "${@:3}"
	says status.json "\"id\": \"$1\""
	says status.txt "Remedy: .*$2"
}

lacks() {
	rpmu status --json >status.json
	fails_with '^0$' grep -c "\"id\": \"$1\"" status.json
}

# its_line_records [RUNNER]: runs the last line of status.txt as it stands.
its_line_records() {
	"$@" sh -c "rm -f perf.data; $(tail -n 1 status.txt)" >record.log 2>&1 || true
	says record.log '\([1-9][0-9]* samples\)'
}

describes_zen4_under_each_driver() {
	status
	says status.txt 'family 0x19' 'L3 miss filter' 'ibs_op: the built-in driver' 'rpmu is not loaded' \
		"Nothing is in the way of 'modprobe rpmu'"
	holds status.json "'load latency filter' not in cpu['ibs_features']" 'statistics is None'
	modprobe rpmu
	status
	its_line_records
	status
	says status.txt 'ibs_op: rpmu' 'cpu: the built-in driver' 'ibs_op: [1-9][0-9]* delivered' 'All are free'
	holds status.json "statistics['ibs_op']['delivered'] > 0 == statistics['ibs_fetch']['delivered']"
	rmmod rpmu
}

describes_lunarlake_under_each_driver() {
	status
	says status.txt 'cpu_core: 10 general .* LBR of 32, 4 branch counters, PEBS' 'cpu_atom: 8 general' \
		'cpu_atom: the built-in driver' 'j any,counter'
	modprobe rpmu
	status
	says status.txt 'cpu_core: rpmu' 'cpu_atom: rpmu'
	its_line_records
	rmmod rpmu
}

open_events() {
	local named pmu
	# On AMD the core PMU stays with the built-in driver.
	for pmu in software cpu; do
		[ $pmu = software ] || [ "$(main_pmu)" = ibs_op ] || continue
		perf stat -e $pmu/config=0/ -- rpmu status --json 2>/dev/null >status.json
		holds status.json 'open_events == []'
	done
	hold_event "$(main_pmu)"
	named="can_record \(pid $(pgrep can_record)\)"
	shows open_events 'Stop them'
	says status.txt "Loading: .*$named"
	fails_with busy modprobe rpmu
	drop_event

	modprobe -a rpmu rpmu_clock
	hold_event "$(main_pmu)"
	named="can_record \(pid $(pgrep can_record)\)"
	shows dependent_modules 'rmmod rpmu_clock'
	fails_with "Unloading: .*$named" modprobe -r rpmu
	drop_event
	rmmod rpmu_clock
	modprobe -r rpmu
	[ ! -e /sys/module/rpmu ]
	modprobe -r rpmu
}

owners_of_registers() {
	modprobe rpmu
	hold_event ibs_fetch
	modprobe rpmu_claim first=0xc0011033 count=1
	shows registers 'rmmod rpmu_claim'
	says status.txt '\(ibs_fetch\): rpmu$' '0xc0011033 \(ibs_op\): rpmu_claim$' 'record .*-e cycles'
	drop_event
	rmmod rpmu_claim rpmu
}

parameters() {
	modprobe rpmu ibs=0 intel=0
	shows parameters 'rmmod rpmu; modprobe rpmu'
	rmmod rpmu
}

paranoia() {
	modprobe rpmu
	with_paranoia 3
	shows perf_event_paranoid 'perf_event_paranoid=2' as_nobody
	says status.txt '^  sudo perf record' 'Only root can see'
	sysctl -q kernel.perf_event_paranoid=2
	lacks perf_event_paranoid
	shows perf_event_paranoid 'perf_event_paranoid=0' as_nobody
	its_line_records as_nobody
	rmmod rpmu
}

# The kernel's configuration says whether rpmu can find the variables that it needs for these.
a_default_host_matters_only_without_all_symbols() {
	local config
	config=/boot/config-$(uname -r)
	trap 'sysctl -q kernel.nmi_watchdog=0; rmmod kvm_intel' EXIT
	modprobe kvm_intel
	sysctl -q kernel.nmi_watchdog=1
	status
	says status.txt "Nothing is in the way of 'modprobe rpmu'"
	lacks kvm
	printf '\nCONFIG_%s=y' PERF_EVENTS KPROBES >"$config"
	shows nmi_watchdog 'sysctl kernel.nmi_watchdog=0'
	shows kvm 'rmmod kvm_intel'
	rm "$config"
}

virtual_machine() {
	shows virtual_machine 'on the host'
	its_line_records
	fails_with 'no IBS: run rpmu on the host' rpmu hot
	fails_with 'virtual machine.*on the host' rpmu selftest --yes
}

firmware() {
	shows firmware "Enable IBS in the firmware's settings"
	fails_with "enable it in the firmware's settings" rpmu hot
}

unsupported_cpu() {
	shows unsupported_cpu 'built-in driver'
}

# Nothing undoes these, so this test comes last.
lockdown() {
	mountpoint -q /sys/kernel/security || mount -t securityfs none /sys/kernel/security
	lacks lockdown
	echo integrity >/sys/kernel/security/lockdown
	shows lockdown mokutil
	fails_with 'not permitted|rejected' modprobe rpmu
	echo confidentiality >/sys/kernel/security/lockdown
	shows lockdown mokutil
	sysctl -q kernel.modules_disabled=1
	shows modules_disabled Reboot
}

run_tests "$@"
