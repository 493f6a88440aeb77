# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Runs shell functions as tests, and reports them as KTAP. The kselftests install a copy.

# shellcheck source=/dev/null
. "${KTAP_HELPERS:-$(dirname "$(realpath "${BASH_SOURCE[0]}")")/ktap_helpers.sh}"

# skip WHY: ends the current test.
skip() {
	echo "$*"
	exit 4
}

# run_tests FUNCTION...: runs each in a subshell, where any failing command fails it.
run_tests() {
	local test output status
	ktap_print_header
	ktap_set_plan $#
	for test; do
		output=$(
			exec 2>&1
			set -eE
			trap 'echo "failed: $BASH_COMMAND"' ERR
			"$test"
		)
		status=$?
		[ $status = 4 ] && ktap_test_skip "$test # $output" && continue
		[ -z "$output" ] || while read -r line; do echo "# $line"; done <<<"$output"
		if [ $status = 0 ]; then ktap_test_pass "$test"; else ktap_test_fail "$test"; fi
	done
	ktap_finished
}

# fails_with PATTERN COMMAND...: COMMAND must fail, and say something that matches.
fails_with() {
	local output
	if output=$("${@:2}" 2>&1); then
		echo "succeeded: ${*:2}"
		return 1
	fi
	grep -qE -- "$1" <<<"$output" || { echo "$output" && return 1; }
}
