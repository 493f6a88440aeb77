# SPDX-License-Identifier: GPL-2.0
#
# gawk -v root=DIRECTORY/ -v rows='TOP;MODULE MODULE;BOTTOM' -f imports.awk FILE...
#
# Prints each path from a crate's root that does not lead to a lower row or to the file's own module.

BEGIN {
	RS = "^$"
	for (row = split(rows, list, ";"); row; row--)
		for (count = split(list[row], names, " "); count; count--)
			row_of[names[count]] = row
}

function judge(target) {
	if (target != module && row_of[target] + 0 <= row_of[module])
		print FILENAME ": " module " may not import " target
}

# Judges the first name of the path, or of each path in the braces, that `text` starts with.
function judge_tree(text,    depth, at, character, name) {
	for (at = 1; at == 1 || depth; at++) {
		character = substr(text, at, 1)
		depth += (character == "{") - (character == "}")
		if (at == 1 || depth == 1 && character == ",")
			if (match(substr(text, at, 200), /^[{,]?\s*(\w+)/, name))
				judge(name[1])
	}
}

{
	path = substr(FILENAME, length(root) + 1)
	module = gensub(/(\/.*|\.rs)$/, "", 1, path)
	if (!row_of[module])
		print FILENAME ": " module " is in no layer"
	gsub(/\/\/[^\n]*/, "")
	# So many times "super::" is another name for the root.
	depth = split(path, parts, "/") - (path ~ /\/mod\.rs$/)
	sub(/#\[cfg\(test\)\]\s*mod tests.*/, "")
	for (text = $0; match(text, "\\<(crate::|(super::){" depth "})"); judge_tree(text))
		text = substr(text, RSTART + RLENGTH)
}
