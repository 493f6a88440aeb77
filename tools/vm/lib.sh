# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Shared by the project's scripts.

# Exit status of a tool that failed, as distinct from the command it ran.
readonly TOOL_FAILED=125

progress() {
	printf 'rpmu: %s\n' "$*" >&2
}

die() {
	progress "$*"
	exit "$TOOL_FAILED"
}

cache_dir() {
	realpath -m "${RPMU_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rpmu}"
}

# kernel_release HEADERS
kernel_release() {
	cut -d'"' -f2 "$1/include/generated/utsrelease.h" 2>/dev/null || echo unknown
}

# tested_releases: the series of Linux that rpmu is tested on, one to a line, the oldest first.
tested_releases() {
	grep '^[0-9]' "$(dirname "${BASH_SOURCE[0]}")/../../drivers/perf/rpmu/perf/compat/releases"
}

# metadata_tree HEADERS: where tools/build/rust-metadata puts its build tree.
metadata_tree() {
	echo "$(cache_dir)/kbuild/$(kernel_release "$1")"
}

# digest: a short name for standard input.
digest() {
	sha256sum | cut -c1-12
}

# digest_of PATH...: a short name for those of the files there that go into a guest.
digest_of() {
	find "$@" -name target -prune -o -type f ! -name Cargo.lock ! -path 'tools/testing/host/*' -print0 |
		sort -z | xargs -0 sha256sum | digest
}

# lock FILE: holds FILE on descriptor 9 until that is closed.
lock() {
	exec 9>"$1"
	flock -n 9 && return
	progress "waiting for another build to finish"
	flock 9
}

# quietly LOG COMMAND...: shows COMMAND's output only if it fails.
quietly() {
	local log=$1
	shift
	"$@" >"$log" 2>&1 && return
	tail -n 150 "$log" >&2
	die "failed: $*"
}

# copy_sources DIR: copies the checkout, which is the current directory, without what was built in it.
copy_sources() {
	tar --create --exclude-vcs --exclude-from=<(sed '/^[#!]/d; s|^/|./|; s|/$||; /Cargo.lock/d' .gitignore) . |
		tar --extract --no-same-owner --directory "$1"
	cp .gitignore "$1"
}

# cached_apt get|cache ARGUMENT...: apt in the build root, which keeps no package lists of its own.
cached_apt() {
	"apt-$1" --option Dir::State::Lists=/cache/apt-lists --option APT::Sandbox::User=root \
		--option Debug::NoLocking=true "${@:2}"
}
