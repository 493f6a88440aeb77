# SPDX-License-Identifier: GPL-2.0

KDIR ?= /lib/modules/$(shell uname -r)/build
# Published values from real machines. The tests that need them skip if they are absent.
SILICON ?= ../shared/silicon

# Use the kernel's own C compiler where it is installed.
kernel_cc = $(shell command -v "$$(sed -n 's/^CONFIG_CC_VERSION_TEXT="\([^ ]*gcc[^ ]*\) .*/\1/p' \
	"$(KDIR)/.config" 2>/dev/null)")

.PHONY: modules samples clean prepare doc demo bench test test-long help

modules clean:
	+@tree=$$(tools/check-kernel "$(KDIR)" $(RUSTC)) && \
	$(MAKE) -C "$$tree" M="$(CURDIR)" $(addprefix CC=,$(notdir $(kernel_cc))) $@

samples:
	+@$(MAKE) CONFIG_RPMU_SAMPLES=m modules

doc:
	@tools/vm/enter tools/doc

prepare:
	@tools/rust-metadata "$(KDIR)"

demo:
	@tools/demo

bench:
	@tools/vm/enter tools/bench $(CPUS)

test test-long:
	@tools/vm/enter env RPMU_SILICON="/host$(abspath $(SILICON))" tools/testing/run-all $@

help:
	@echo 'make            build rpmu.ko against KDIR (default: the running kernel)'
	@echo 'make samples    also build the modules in samples/rpmu'
	@echo "make prepare    regenerate the Rust metadata that Debian's headers lack"
	@echo 'make clean      remove what make built'
	@echo "make doc        build the manual and the wrapper's rustdoc"
	@echo 'make demo       record with rpmu in a virtual machine, on modelled hardware'
	@echo 'make bench      compare the cost of a sample with the built-in drivers, on the model'
	@echo 'make test       run the linters, the host tests and the kselftests'
	@echo "make test-long  run perf's own tests, and the slow suites"
