# SPDX-License-Identifier: GPL-2.0
#
# Gathers the examples in the documentation comments of Rust files into one kernel module. Each is a
# list of items. The module does not compile if one of the main types has lost its example.

BEGIN {
	split("Pmu Registration Sample Reservation", wanted)
	print "#![forbid(unsafe_code)]\n#![allow(dead_code, missing_docs)]\nuse kernel::prelude::*;"
	print "module! { type: Examples, name: \"examples\", license: \"GPL\", }\nstruct Examples;"
	print "impl kernel::Module for Examples {"
	print "fn init(_: &'static ThisModule) -> Result<Self> { Ok(Self) } }"
}

/^\s*\/\/[\/!] ```/ {
	if (is_example)
		print "}"
	is_example = !is_fenced && $2 == "```"
	is_fenced = !is_fenced
	if (is_example) {
		print "mod example" ++count " {\n#[allow(unused_imports)]\nuse kernel::prelude::*;"
		is_unclaimed = 1
	}
	next
}

is_example {
	sub(/^\s*\/\/[\/!] ?(# )?/, "")
	print
}

is_unclaimed && !is_fenced && match($0, /^pub (trait|struct) (\w+)/, item) {
	has_example[item[2]]
	is_unclaimed = 0
}

END {
	for (number in wanted)
		if (!(wanted[number] in has_example))
			print "compile_error!(\"" wanted[number] " has no example\");"
}
