# SPDX-License-Identifier: GPL-2.0

# Out of tree, nothing reads Kconfig.
ifneq ($(KBUILD_EXTMOD),)
CONFIG_RPMU := m
endif

rpmu_dir := drivers/perf/rpmu
rpmu_base := $(rpmu_dir)/base/perf_base.o
rpmu_hw := $(rpmu_dir)/hw/hw.o
rpmu_perf := $(rpmu_dir)/perf/perf.o
rpmu_ffi := $(rpmu_dir)/perf/ffi
rpmu_helpers := $(rpmu_ffi)/helpers.o $(addprefix $(rpmu_dir)/perf/compat/,irq_count.o unexported_calls.o)
rpmu_exports := $(rpmu_ffi)/exports_generated.h
rpmu_bindings := $(rpmu_ffi)/bindings_generated.rs

obj-$(CONFIG_RPMU) += rpmu.o
rpmu-y := $(rpmu_dir)/rpmu.o $(rpmu_perf) $(rpmu_hw) $(rpmu_base)
rpmu-y += $(rpmu_helpers) $(rpmu_ffi)/exports.o

rpmu_test_dir := tools/testing/selftests/rpmu/modules
rpmu_rust_tests := $(addprefix $(rpmu_test_dir)/,rpmu_misuse_test.o rpmu_reservation_test.o)
rpmu_c_tests := kvm-intel.o rpmu_msr_test.o rpmu_rival_test.o rpmu_unknown_nmi_test.o
rpmu_rust_users := samples/rpmu/rpmu_clock.o $(rpmu_rust_tests)
obj-$(CONFIG_RPMU_SAMPLES) += samples/rpmu/rpmu_claim.o samples/rpmu/rpmu_clock.o
obj-$(CONFIG_RPMU_TESTS) += $(addprefix $(rpmu_test_dir)/,$(rpmu_c_tests)) $(rpmu_rust_tests)

ccflags-y := -I$(src)/include -I$(obj)/$(rpmu_ffi)

# A tree that is still being built has no list of its exports.
rpmu_wanted := perf_(event_overflow|event_account_interrupt|prepare_sample|sample_event_took|sched_cb_(inc|dec))
rpmu_found := $(shell $(if $(KBUILD_EXTMOD),cat $(objtree)/Module.symvers, \
	grep ^EXPORT_SYMBOL $(srctree)/kernel/events/core.c) | grep -cwE '$(rpmu_wanted)')
ifeq ($(rpmu_found),6)
ccflags-y += -DRPMU_KERNEL_EXPORTS_ALL
endif

# Four crates, each compiled against the metadata of those before it.
rpmu_out := $(abspath $(obj))
rpmu_externs_hw := -L$(rpmu_out) --extern perf_base
rpmu_externs_perf := $(rpmu_externs_hw) --extern hw
RUSTFLAGS_$(rpmu_base) := --emit=metadata=$(rpmu_out)/libperf_base.rmeta
RUSTFLAGS_$(rpmu_hw) := --emit=metadata=$(rpmu_out)/libhw.rmeta $(rpmu_externs_hw)
RUSTFLAGS_$(rpmu_perf) := --emit=metadata=$(rpmu_out)/libperf.rmeta $(rpmu_externs_perf)
$(foreach user,$(rpmu_dir)/rpmu.o $(rpmu_rust_users), \
	$(eval RUSTFLAGS_$(user) := -L$(rpmu_out) --extern hw --extern perf))
$(obj)/$(rpmu_hw): $(obj)/$(rpmu_base)
$(obj)/$(rpmu_perf): $(obj)/$(rpmu_hw) $(obj)/$(rpmu_bindings)
$(obj)/$(rpmu_perf): export RPMU_BINDINGS := $(rpmu_out)/$(rpmu_bindings)
$(addprefix $(obj)/,$(rpmu_dir)/rpmu.o $(rpmu_rust_users)): $(obj)/$(rpmu_perf)

# libclang knows few of GCC's options, so it gets those that affect declarations.
rpmu_bindgen_cflags = --target=x86_64-linux-gnu -w -fno-builtin -D__BINDGEN__ -DMODULE \
	$(filter -I% -D% -include %.h -nostdinc -std=% -fms-% -funsigned-char,$(c_flags))

quiet_cmd_rpmu_bindgen = BINDGEN $@
      cmd_rpmu_bindgen = mkdir -p $(dir $@); \
	$(BINDGEN) $< $(shell grep -Ev '^(\#|$$)' $(src)/$(rpmu_ffi)/bindgen_parameters) \
		--depfile $(depfile) -o $@ -- $(rpmu_bindgen_cflags)

$(obj)/$(rpmu_bindings): $(src)/$(rpmu_ffi)/bindings.h $(src)/$(rpmu_ffi)/bindgen_parameters FORCE
	$(call if_changed_dep,rpmu_bindgen)

quiet_cmd_rpmu_exports = EXPORTS $@
      cmd_rpmu_exports = $(NM) -p --defined-only $(real-prereqs) | \
	awk '$$2 ~ /^[TRDB]$$/ && $$3 ~ /^(_R|rpmu_)/ && $$3 !~ /^rpmu_msr_/ \
		{ printf "EXPORT_TO_RUST(%s);\n", $$3 }' >$@

$(obj)/$(rpmu_exports): $(addprefix $(obj)/,$(rpmu_base) $(rpmu_hw) $(rpmu_perf) $(rpmu_helpers)) FORCE
	$(call if_changed,rpmu_exports)
$(obj)/$(rpmu_ffi)/exports.o: $(obj)/$(rpmu_exports)

quiet_cmd_rpmu_rustdoc = RUSTDOC $<
      cmd_rpmu_rustdoc = RPMU_BINDINGS=$(rpmu_out)/$(rpmu_bindings) OBJTREE=$(abspath $(objtree)) \
	$(RUSTDOC) $(filter-out --remap-path-% -Wclippy::% -Dclippy::% -Aclippy::%,$(rust_flags)) -Dwarnings \
		-Zcrate-attr=no_std -Zunstable-options --sysroot=/dev/null -L $(objtree)/rust \
		--extern pin_init --extern kernel $(rpmu_externs_$(notdir $(@D))) \
		--output $(rpmu_out)/rustdoc $<

$(obj)/rustdoc/perf_base/index.html: $(src)/$(rpmu_base:.o=.rs) $(obj)/$(rpmu_base)
	$(call cmd,rpmu_rustdoc)
$(obj)/rustdoc/hw/index.html: $(src)/$(rpmu_hw:.o=.rs) $(obj)/$(rpmu_hw) $(obj)/rustdoc/perf_base/index.html
	$(call cmd,rpmu_rustdoc)
$(obj)/rustdoc/perf/index.html: $(src)/$(rpmu_perf:.o=.rs) $(obj)/$(rpmu_perf) $(obj)/rustdoc/hw/index.html
	$(call cmd,rpmu_rustdoc)
always-$(RPMU_RUSTDOC) += rustdoc/perf/index.html

targets += $(rpmu_bindings) $(rpmu_exports)
clean-files := $(rpmu_bindings) $(rpmu_exports) libperf_base.rmeta libhw.rmeta libperf.rmeta rustdoc/
