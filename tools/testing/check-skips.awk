# SPDX-License-Identifier: GPL-2.0
#
# gawk -v suite=NAME -f check-skips.awk tools/testing/skips LOG
#
# Prints a failed test, as KTAP, for each skip in LOG that the list does not allow the suite.

NR == FNR && /^(#|$)/ { next }
NR == FNR && /^\t/ { rules[++count]["suites"] = suites; rules[count]["tests"] = "^(" $1 ")$"; next }
NR == FNR { suites = "^(" $1 ")$"; next }

/^# Driver: / { half = "/" $3 }

/^ok [0-9]+ .*# SKIP/ {
	for (rule in rules)
		if (suite half ~ rules[rule]["suites"] && $3 ~ rules[rule]["tests"])
			next
	print "not ok", $2, $3, "# tools/testing/skips does not let", suite half, "skip it"
}
