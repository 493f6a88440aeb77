# SPDX-License-Identifier: GPL-2.0

# Out of tree, nothing reads Kconfig.
ifneq ($(KBUILD_EXTMOD),)
CONFIG_RPMU := m
endif

# "reference" compiles against the kernel's own Rust crates, and "self-contained" against runtime/.
RPMU_BUILD ?= $(if $(CONFIG_RUST),reference,self-contained)

rpmu_dir := drivers/perf/rpmu
rpmu_base := $(rpmu_dir)/base/perf_base.o
rpmu_hw := $(rpmu_dir)/hw/hw.o
rpmu_perf := $(rpmu_dir)/perf/perf.o
rpmu_crates := $(rpmu_perf) $(rpmu_hw) $(rpmu_base)
rpmu_runtime := $(rpmu_dir)/runtime
rpmu_compat := $(rpmu_dir)/perf/compat
rpmu_ffi := $(rpmu_dir)/perf/ffi
rpmu_helpers := $(rpmu_ffi)/helpers.o $(addprefix $(rpmu_compat)/, \
	find_events.o irq_count.o optional_calls.o redirects.o signatures.o syscore.o task_data.o \
	unexported_calls.o unregister.o)
rpmu_bindings := $(rpmu_ffi)/bindings_generated.rs
rpmu_exports := $(rpmu_ffi)/exports_generated.h
rpmu_features := $(rpmu_ffi)/features_generated.h
rpmu_layout := $(rpmu_ffi)/layout_generated.h

rpmu_test_dir := tools/testing/selftests/rpmu/modules
rpmu_c_tests := kvm-intel.o rpmu_msr_test.o rpmu_rival_test.o rpmu_unknown_nmi_test.o
rpmu_rust_tests := $(rpmu_test_dir)/rpmu_reservation_test.o
# This one also misuses parts of the kernel crate that the runtime lacks.
ifeq ($(RPMU_BUILD),reference)
rpmu_rust_tests += $(rpmu_test_dir)/rpmu_misuse_test.o
endif
rpmu_rust_users := samples/rpmu/rpmu_clock.o $(rpmu_rust_tests)

obj-$(CONFIG_RPMU) += rpmu.o
obj-$(CONFIG_RPMU_SAMPLES) += samples/rpmu/rpmu_claim.o samples/rpmu/rpmu_clock.o
obj-$(CONFIG_RPMU_TESTS) += $(addprefix $(rpmu_test_dir)/,$(rpmu_c_tests)) $(rpmu_rust_tests)

ifeq ($(RPMU_BUILD),reference)
rpmu-y := $(rpmu_dir)/rpmu.o $(rpmu_crates)
rpmu_all_bindings := $(rpmu_bindings)
# Other modules tell from this file which way rpmu was built.
$(shell rm -f $(obj)/$(rpmu_runtime)/core.o)
else
# The crates are linked into the first object, with what they use of the runtime.
rpmu-y := $(rpmu_dir)/rpmu.o
rpmu_helpers += $(rpmu_runtime)/ffi/helpers.o
rpmu_all_bindings := $(rpmu_bindings) $(rpmu_runtime)/ffi/bindings_generated.rs
include $(src)/$(rpmu_runtime)/build/runtime.mk
endif
rpmu-y += $(rpmu_helpers) $(rpmu_ffi)/exports.o $(rpmu_ffi)/layout.o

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

quiet_cmd_rpmu_probe = PROBE   $@
      cmd_rpmu_probe = mkdir -p $(@D); $< $(KERNELRELEASE) $(CC) $(filter-out -Wp%,$(c_flags)) >$@

$(obj)/$(rpmu_features): $(addprefix $(src)/$(rpmu_compat)/,probe probes releases) FORCE
	$(call if_changed,rpmu_probe)
$(addprefix $(obj)/,$(rpmu_helpers) $(rpmu_bindings)): $(obj)/$(rpmu_features)

# libclang knows few of GCC's options, so it gets those that affect declarations.
rpmu_bindgen_cflags = --target=x86_64-linux-gnu -w -fno-builtin -D__BINDGEN__ -DMODULE \
	$(filter -I% -D% -include %.h -nostdinc -std=% -fms-% -funsigned-char,$(c_flags))

quiet_cmd_rpmu_bindgen = BINDGEN $@
      cmd_rpmu_bindgen = mkdir -p $(@D); \
	$(BINDGEN) $< $(shell grep -Ev '^(\#|$$)' $(<D)/bindgen_parameters) \
		--depfile $(depfile) -o $@ -- $(rpmu_bindgen_cflags)

$(addprefix $(obj)/,$(rpmu_all_bindings)): \
$(obj)/%/bindings_generated.rs: $(src)/%/bindings.h $(src)/%/bindgen_parameters FORCE
	$(call if_changed_dep,rpmu_bindgen)

quiet_cmd_rpmu_layout = LAYOUT  $@
      cmd_rpmu_layout = sed -nE 's/^pub const (RPMU_LAYOUT_\w+):.* = ([0-9]+);/static_assert(\1 == \2);/p' $< >$@

$(obj)/$(rpmu_layout): $(obj)/$(rpmu_bindings) FORCE
	$(call if_changed,rpmu_layout)
$(obj)/$(rpmu_ffi)/layout.o: $(obj)/$(rpmu_layout)

quiet_cmd_rpmu_exports = EXPORTS $@
      cmd_rpmu_exports = $(NM) -p --defined-only $(filter %.o,$^) | \
	awk 'NF == 2 { short[$$1] = $$2 } $$2 ~ /^[TRDB]$$/ && $$3 ~ /^(_R|rpmu_)/ && $$3 !~ /^rpmu_msr_/ \
		{ printf "EXPORT_TO_RUST(%s);\n", ($$3 in short ? short[$$3] : $$3) }' $(rpmu_short_names) - >$@

$(obj)/$(rpmu_exports): $(addprefix $(obj)/,$(rpmu_crates) $(rpmu_helpers)) $(rpmu_short_names) FORCE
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

rpmu_generated := $(rpmu_all_bindings) $(rpmu_exports) $(rpmu_features) $(rpmu_layout)
targets += $(rpmu_generated)
clean-files := $(rpmu_ffi)/*_generated.* $(addprefix $(rpmu_runtime)/,*_generated.* */*_generated.* lib*.*)
clean-files += libperf_base.rmeta libhw.rmeta libperf.rmeta rustdoc/
