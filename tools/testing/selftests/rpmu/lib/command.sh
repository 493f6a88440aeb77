# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Shared by the tests of the rpmu command.

# shellcheck source=tools/testing/selftests/rpmu/lib/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# holds FILE EXPRESSION...: each Python EXPRESSION must be true of the JSON object in FILE, whose
# members are its variables.
holds() {
	python3 -ISc 'import json, sys; v = json.load(open(sys.argv[1])); sys.exit("\n".join("false: " + e for e in sys.argv[2:] if not eval(e, v)) or 0)' "$@"
}

# says FILE PATTERN...: each PATTERN must match a line of FILE.
says() {
	local pattern
	for pattern in "${@:2}"; do
		grep -qE -- "$pattern" "$1" || { echo "no '$pattern' in:" && cat "$1" && return 1; }
	done
}

# eventually COMMAND...: waits for COMMAND to succeed. The limit is only for a test that has failed.
eventually() {
	for _ in {1..1500}; do
		"$@" && return
		sleep 0.2
	done
	return 1
}

as_nobody() {
	setpriv --reuid 65534 --regid 65534 --clear-groups env --chdir=/tmp HOME=/tmp "$@"
}

# with_paranoia LEVEL: until the test ends.
with_paranoia() {
	# shellcheck disable=SC2064 # The old value is wanted.
	trap "sysctl -q kernel.perf_event_paranoid=$(sysctl -n kernel.perf_event_paranoid)" EXIT
	sysctl -q kernel.perf_event_paranoid="$1"
}
