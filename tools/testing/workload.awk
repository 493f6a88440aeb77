# SPDX-License-Identifier: GPL-2.0
#
# Adds up how much the suites' logs say that they did.

match($0, /[ :]([0-9]+) (load|hotplug|sleep) cycles/, m) { cycles[m[2]] += m[1] }

match($0, /^# seed [0-9]+: ([0-9]+) calls, ([0-9]+) events/, m) {
	calls += m[1]
	events += m[2]
}

match($0, /([0-9]+) NMIs: ([0-9]+) samples, ([0-9]+) late/, m) {
	nmis += m[1]
	samples += m[2]
	late += m[3]
}

match($0, /([0-9]+) allocations, of which/, m) { allocations += m[1] }
match($0, /^# ([0-9]+) interleavings/, m) { interleavings += m[1] }

END {
	printf "%d load, %d hotplug and %d sleep cycles\n", cycles["load"], cycles["hotplug"], cycles["sleep"]
	printf "%d fuzzed calls, on %d events\n", calls, events
	printf "%d NMIs in storms: %d samples, %d late\n", nmis, samples, late
	printf "%d allocations made to fail, %d interleavings\n", allocations, interleavings
}
