#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# run-clients.sh CACHE: the guest's half of tools/testing/guest/clients-test. Each function prints
# lines of a name and a number. Start with rpmu unloaded.
# shellcheck source=tools/testing/selftests/rpmu/lib/lib.sh
. "$(dirname "$0")/lib.sh"
set -eo pipefail

layer=$1/layers/clients/usr
PATH+=:$layer/bin
# The guest's root leaves out Clang's libraries.
export LD_LIBRARY_PATH=$layer/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:$1/root/usr/lib/x86_64-linux-gnu

# count_with_papi SETTING: with that in the rdpmc file.
count_with_papi() {
	echo "$1" >$PMUS/cpu/rdpmc
	papi_avail | sed -n 's/^Fast counter read (rdpmc): *yes/rdpmc 1/p'
	papi_command_line PAPI_TOT_INS PAPI_BR_INS PAPI_LD_INS | awk '/^PAPI_.* :/ { print $1, $3 }'
	echo 1 >$PMUS/cpu/rdpmc
}

# The user-mode samples in each 64 bytes of a page. The workload's loops are aligned to that.
sample_with_bpftrace() {
	taskset 1 bpftrace -c '/usr/local/bin/branches 60' -e '
		hardware:instructions:10007 /pid == cpid && reg("ip") >> 47 == 0/ {
			@[(reg("ip") & 0xfff) / 64] = count();
		}' | awk '/^@/ && $2 > 100'
}

# A replay stops unless its counter agrees with the recording's at each event.
record_with_rr() {
	export _RR_TRACE_DIR=/tmp/rr
	setarch --addr-no-randomize rr record --no-syscall-buffer branches 5 >&2
	rr replay --autopilot >&2
	rr dump | sed -nE 's/.*SYSCALL: exit_group.* ticks:([0-9]+).*/ticks \1/p' | head -n 1
}

# PAPI gives up at Debian's setting, even for root.
sysctl -q kernel.perf_event_paranoid=2
modprobe kvm_intel
for driver in builtin rpmu; do
	[ $driver = builtin ] || modprobe rpmu
	count_with_papi 1 >$driver.papi-rdpmc
	count_with_papi 0 >$driver.papi-read
	sample_with_bpftrace >$driver.bpftrace
	perf record --quiet --no-bpf-event -o $driver.data -b -e instructions:u -c 5003 branches 20
	record_with_rr >$driver.rr
done
