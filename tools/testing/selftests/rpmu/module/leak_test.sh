#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# What a debug kernel has to say of the tests before this one. It unloads rpmu.
# shellcheck disable=SC2317 # run_tests calls these.
# shellcheck source=tools/testing/selftests/rpmu/lib/lib.sh
. "$(dirname "$0")/lib.sh"

no_memory_is_leaked() {
	local kmemleak=/sys/kernel/debug/kmemleak
	[ -e $kmemleak ] || skip "needs CONFIG_DEBUG_KMEMLEAK"
	[ ! -e /sys/module/rpmu ] || rmmod rpmu
	# An object must be five seconds old, and unchanged since the scan before.
	echo scan >$kmemleak
	sleep 6
	echo scan >$kmemleak
	diff /dev/null - <$kmemleak
}

# It switches itself off at its first complaint, or when it runs out of room.
lockdep_has_watched_to_the_end() {
	[ -e /proc/lockdep_stats ] || skip "needs CONFIG_PROVE_LOCKING"
	grep -E 'debug_locks: +1' /proc/lockdep_stats
}

run_tests no_memory_is_leaked lockdep_has_watched_to_the_end
