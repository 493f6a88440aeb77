# SPDX-License-Identifier: GPL-2.0

KDIR ?= /lib/modules/$(shell uname -r)/build
prefix ?= /usr/local
# Published values from real machines. The tests that need them skip if they are absent.
SILICON ?= ../shared/silicon

release = $(shell cut -d'"' -f2 "$(KDIR)/include/generated/utsrelease.h")
installed_module = $(DESTDIR)/lib/modules/$(release)/updates/rpmu.ko

# The kselftests build against the framework in a kernel source tree.
KSRC ?= $(shell tools/build/kselftest-source "$(KDIR)")
selftests = -C tools/testing/selftests/rpmu KSRC="$(KSRC)"

.PHONY: modules samples clean install uninstall tools install-tools deb doc demo test test-long help
.PHONY: bench bench-branches bench-cost bench-tiering

modules:
	+@tools/build/modules "$(KDIR)" $(RUSTC)

clean:
	+@$(MAKE) -C "$(KDIR)" M="$(CURDIR)" RPMU_BUILD=reference $@

samples:
	+@$(MAKE) CONFIG_RPMU_SAMPLES=m modules

# It builds nothing, so that root need not have the compilers or a cache of its own.
install:
	@grep -qsF "vermagic=$(release) " rpmu.ko || \
		{ echo "rpmu: rpmu.ko is not built for $(release); run make first" >&2; exit 1; }
	install -D -m 644 rpmu.ko "$(installed_module)"
	$(if $(DESTDIR),,depmod "$(release)")

uninstall:
	rm -f "$(installed_module)"
	$(if $(DESTDIR),,depmod "$(release)")

tools:
	+$(MAKE) -C tools/rpmu
	+$(MAKE) $(selftests)

install-tools:
	+$(MAKE) -C tools/rpmu prefix="$(prefix)" install
	+$(MAKE) $(selftests) INSTALL_PATH="$(DESTDIR)$(prefix)/libexec/rpmu/kselftests" install

deb:
	@tools/vm/enter tools/dev/deb

doc:
	@tools/vm/enter tools/dev/doc

demo:
	@tools/dev/demo

# One after another, for those of tiering go by the clock.
bench:
	@$(MAKE) --no-print-directory -j1 bench-cost bench-branches bench-tiering

bench-branches:
	@tools/vm/enter tools/bench/branches

bench-cost:
	@tools/vm/enter env RPMU_BUILD=$(RPMU_BUILD) tools/bench/bench $(CPUS)

bench-tiering:
	@tools/vm/enter tools/vm/build/cargo run --quiet --release --locked \
		--manifest-path tools/rpmu/Cargo.toml --example tier-scale
	@tools/vm/enter tools/bench/tiering

run_all = tools/vm/enter env RPMU_SILICON="/host$(abspath $(SILICON))" RESUME="$(RESUME)" \
	tools/testing/run-all $@

test:
	@$(run_all)

# The roots are made in the time that the guests leave idle, and their suite waits for them.
test-long:
	@tools/vm/enter tools/vm/build/build
	@nice tools/testing/install/install-roots & $(run_all); status=$$?; wait $$! && exit $$status

help:
	@echo 'make                build rpmu.ko against KDIR (default: the running kernel)'
	@echo 'make install        install it; "make uninstall" removes it'
	@echo 'make samples        also build the modules in samples/rpmu'
	@echo 'make clean          remove what those built'
	@echo 'make tools          build the rpmu command and the kselftests'
	@echo 'make install-tools  install them under prefix (default: /usr/local)'
	@echo 'make deb            build the rpmu-dkms and rpmu packages, into dist/'
	@echo "make doc            build the manual and the wrapper's rustdoc"
	@echo 'make demo           record with rpmu in a virtual machine, on modelled hardware'
	@echo 'make bench          run all three of these, on the model:'
	@echo 'make bench-cost     compare the cost of a sample with the built-in drivers'
	@echo 'make bench-branches time rpmu branches and perf report on a large recording'
	@echo "make bench-tiering  compare rpmu tier with the kernel's own policies"
	@echo 'make test           run the linters, the host tests and the kselftests'
	@echo 'make test-long      run the slow suites: churn, the debug kernel and installing'
