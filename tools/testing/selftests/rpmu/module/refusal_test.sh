#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# refusal_test.sh CASE: what rpmu does on hardware that it cannot drive, or only in part.
# Each case needs its own model; tools/testing/suites.sh has the options.
# shellcheck disable=SC2317 # run_tests calls these.
# shellcheck source=tools/testing/selftests/rpmu/lib/lib.sh
. "$(dirname "$0")/lib.sh"

no_ibs() {
	refuses_to_load 'No such device' 'has no IBS'
	modprobe rpmu ibs=0 intel=0
}

ibs_hidden_by_firmware() {
	refuses_to_load 'No such device' "enable IBS in the firmware's settings"
}

older_than_zen() {
	refuses_to_load 'No such device' 'family 16h is older than Zen'
	"$here/can_record" ibs_op
}

unknown_intel_model() {
	refuses_to_load 'No such device' 'does not support Intel family 0x6 model 0x'
	"$here/can_record" cpu
}

no_fetch_unit() {
	modprobe rpmu
	[ "$(driver_of ibs_op)" = rpmu ]
	[ ! -e "$PMUS/ibs_fetch" ]
	"$here/can_record" ibs_op
}

run_tests "$@"
