# SPDX-License-Identifier: GPL-2.0
#
# Reads nm's list of the symbols that our crates define, and prints "NAME SHORT_NAME" for each.
#
# With MODVERSIONS, a kernel before 6.14 lets a module import no name of more than 55 characters.
# The short name has a hash of the whole, and the end, which is the part that says most in an oops.

BEGIN {
	for (code = 32; code < 127; code++)
		value[sprintf("%c", code)] = code
}

$2 ~ /^[TRDB]$/ && $3 ~ /^_R/ && length($3) > 55 && !seen[$3]++ {
	hash = 0
	for (at = 1; at <= length($3); at++)
		hash = (hash * 131 + value[substr($3, at, 1)]) % 2147483647
	printf "%s rpmu_%08x_%s\n", $3, hash, substr($3, length($3) - 40)
}
