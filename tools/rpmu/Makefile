# SPDX-License-Identifier: GPL-2.0
#
# The rpmu command. OUTPUT is cargo's target directory.

CARGO ?= cargo
OUTPUT ?= target
prefix ?= /usr/local

built := $(abspath $(OUTPUT))/release
manual := $(built)/manual
root := $(DESTDIR)$(prefix)

.PHONY: all install clean

all:
	CARGO_TARGET_DIR=$(abspath $(OUTPUT)) $(CARGO) build --release --locked
	$(built)/rpmu write-manual $(manual)

# After "make", root needs no cargo of its own: rustup's is seldom on its PATH.
install: $(if $(shell command -v $(firstword $(CARGO))),all)
	install -D -t $(root)/bin $(built)/rpmu
	install -D -m 644 modprobe.conf $(root)/lib/modprobe.d/rpmu.conf
	sed 's|@bindir@|$(prefix)/bin|' rpmu-tier.service | \
		install -D -m 644 /dev/stdin $(root)/lib/systemd/system/rpmu-tier.service
	install -D -m 644 -t $(root)/share/man/man1 $(manual)/*.1
	install -D -m 644 $(manual)/rpmu.bash $(root)/share/bash-completion/completions/rpmu
	install -D -m 644 -t $(root)/share/zsh/$(zsh_functions) $(manual)/_rpmu
	install -D -m 644 -t $(root)/share/fish/vendor_completions.d $(manual)/rpmu.fish

# Debian's zsh does not look in /usr/share/zsh/site-functions.
zsh_functions ?= $(if $(filter /usr,$(prefix)),vendor-completions,site-functions)

clean:
	$(RM) -r $(OUTPUT)
