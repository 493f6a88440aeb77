# SPDX-License-Identifier: GPL-2.0

# Out of tree, nothing reads Kconfig.
ifneq ($(KBUILD_EXTMOD),)
CONFIG_RPMU := m
endif

rpmu_dir := drivers/perf/rpmu
rpmu_hw := $(rpmu_dir)/hw/hw.o
rpmu_perf := $(rpmu_dir)/perf/perf.o
rpmu_bindings := $(rpmu_dir)/perf/bindings_generated.rs

obj-$(CONFIG_RPMU) += rpmu.o
rpmu-y := $(rpmu_dir)/rpmu.o $(rpmu_perf) $(rpmu_hw)
rpmu-y += $(rpmu_dir)/perf/shims.o $(rpmu_dir)/perf/unexported_calls.o

ccflags-y := -I$(src)/include

# Three crates, each compiled against the metadata of those before it.
rpmu_out := $(abspath $(obj))
RUSTFLAGS_$(rpmu_hw) := --emit=metadata=$(rpmu_out)/libhw.rmeta
RUSTFLAGS_$(rpmu_perf) := --emit=metadata=$(rpmu_out)/libperf.rmeta -L$(rpmu_out) --extern hw
RUSTFLAGS_$(rpmu_dir)/rpmu.o := -L$(rpmu_out) --extern hw --extern perf
$(obj)/$(rpmu_perf): $(obj)/$(rpmu_hw) $(obj)/$(rpmu_bindings)
$(obj)/$(rpmu_perf): export RPMU_BINDINGS := $(rpmu_out)/$(rpmu_bindings)
$(obj)/$(rpmu_dir)/rpmu.o: $(obj)/$(rpmu_perf)

# libclang knows few of GCC's options, so it gets those that affect declarations.
rpmu_bindgen_cflags = --target=x86_64-linux-gnu -w -fno-builtin -D__BINDGEN__ -DMODULE \
	$(filter -I% -D% -include %.h -nostdinc -std=% -fms-% -funsigned-char,$(c_flags))

quiet_cmd_rpmu_bindgen = BINDGEN $@
      cmd_rpmu_bindgen = mkdir -p $(dir $@); \
	$(BINDGEN) $< $(shell grep -Ev '^(\#|$$)' $(src)/include/rpmu/bindgen_parameters) \
		--depfile $(depfile) -o $@ -- $(rpmu_bindgen_cflags)

$(obj)/$(rpmu_bindings): $(src)/include/rpmu/bindings.h $(src)/include/rpmu/bindgen_parameters FORCE
	$(call if_changed_dep,rpmu_bindgen)

targets += $(rpmu_bindings)
clean-files := $(rpmu_bindings) libhw.rmeta libperf.rmeta
