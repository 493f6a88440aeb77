# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Shared by the tests of the commands that move pages. Node 1 is the slow one.

# shellcheck source=tools/testing/selftests/rpmu/lib/command.sh
. "$(dirname "${BASH_SOURCE[0]}")/command.sh"

readonly FAST_POOL=/sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages
undo=:

# afterwards COMMAND: runs it when the test ends, once its jobs have.
afterwards() {
	undo="$1; $undo"
	trap 'kill $(jobs -p) 2>/dev/null || true; wait; eval "$undo"' EXIT
}

# with_setting FILE VALUE: until the test ends.
with_setting() {
	afterwards "echo $(sed -E 's/.*\[(.*)\].*/\1/' "$1") >$1"
	echo "$2" >"$1"
}

needs_two_nodes() {
	[ -e /sys/devices/system/node/node1 ] || skip "needs a second node"
	with_setting /proc/sys/kernel/numa_balancing 0
}

# start COMMAND...: runs it as $workload until the test ends.
start() {
	rm -f workload.out
	"$@" >workload.out 2>&1 &
	workload=$!
	afterwards :
}

# For a workload that says when it is.
start_until_ready() {
	start "$@"
	eventually grep -qs ready workload.out
}

# Leaves the workload's own account of its pages in workload.out.
finish() {
	kill "$workload"
	wait "$workload"
	says workload.out 'the data is intact'
}

# Until the test ends, or $FAST_POOL is emptied. New huge pages then come from the slow node.
fill_the_fast_node() {
	needs_two_nodes
	echo 3 >/proc/sys/vm/drop_caches
	with_setting $FAST_POOL 1000
}

# pages_on NODE: the workload's anonymous small pages there, in mappings of 16 MiB or more.
pages_on() {
	cat /proc/"$workload"/task/*/numa_maps | sort -u | awk -v field="^N$1=" '
		match($0, / anon=[0-9]+/) && substr($0, RSTART + 6, RLENGTH - 6) + 0 >= 4096 {
			for (i = 3; i <= NF; i++) if (sub(field, "", $i)) pages += $i
		}
		END { print pages + 0 }'
}

vmstat_of() {
	awk -v name="$1" '$1 == name { print $2 }' /proc/vmstat
}
