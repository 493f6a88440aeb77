# SPDX-License-Identifier: GPL-2.0
#
# The part of rpmu's Kbuild that builds core, the runtime and our crates without the kernel's Rust.

RPMU := $(obj)
rpmu_builds_runtime := y
rpmu_modules := $(rpmu_dir)/rpmu.o $(rpmu_rust_users)
include $(src)/$(rpmu_runtime)/build/rust.mk

rpmu_rt := $(obj)/$(rpmu_runtime)
rpmu_rust_src := $(or $(RUST_LIB_SRC),$(shell $(RUSTC) --print sysroot)/lib/rustlib/src/rust/library)

# LLVM takes these only from a target's description, whatever the version of rustc.
rpmu_llvm_features-$(CONFIG_MITIGATION_RETPOLINE) += \
	+retpoline-external-thunk +retpoline-indirect-branches +retpoline-indirect-calls
rpmu_llvm_features-$(CONFIG_MITIGATION_SLS) += +harden-sls-ijmp +harden-sls-ret

quiet_cmd_rpmu_target = TARGET  $@
      cmd_rpmu_target = mkdir -p $(@D); RUSTC_VERSION=$(call rpmu_quote,$(rpmu_rustc_version)) \
	$(RUSTC) -Zunstable-options --target=x86_64-unknown-none --print=target-spec-json | \
	sed 's/"features": "/&$(subst $(space),,$(addsuffix $(comma),$(rpmu_llvm_features-y)))/' >$@

$(rpmu_rt)/x86_64_generated.json: FORCE
	$(call if_changed,rpmu_target)

quiet_cmd_rpmu_macros = RUSTC   $@
      cmd_rpmu_macros = mkdir -p $(@D); RUSTC_VERSION=$(call rpmu_quote,$(rpmu_rustc_version)) \
	$(RUSTC_OR_CLIPPY) $(rpmu_lints) -Clinker=$(HOSTCC) --crate-type=proc-macro --extern proc_macro \
	--crate-name macros --out-dir $(@D) $<

$(rpmu_rt)/libmacros.so: $(src)/$(rpmu_runtime)/macros.rs FORCE
	+$(call if_changed,rpmu_macros)

# With a section for each function, the linker can drop those that a module does not use.
quiet_cmd_rpmu_library = RUSTC   $@
      cmd_rpmu_library = $(call rpmu_rustc,$(rpmu_compiler),$@,-Zfunction-sections=y \
	--emit=metadata=$(@D)/lib$(basename $(@F)).rmeta $(rpmu_library_flags))

$(rpmu_rt)/core.o: private rpmu_compiler = $(RUSTC)
$(rpmu_rt)/core.o: private rpmu_library_flags := --cap-lints=allow --cfg no_fp_fmt_parse \
	--edition=$(call rpmu_since,87,2024,2021)
$(rpmu_rt)/core.o: $(rpmu_rust_src)/core/src/lib.rs $(rpmu_rt)/x86_64_generated.json FORCE
	+$(call if_changed_dep,rpmu_library)

rpmu_own_libraries := $(rpmu_rt)/compiler_builtins.o $(rpmu_rt)/kernel.o
$(rpmu_own_libraries): private rpmu_compiler = $(RUSTC_OR_CLIPPY)
$(rpmu_own_libraries): private rpmu_library_flags = $(rpmu_lints) -Zcrate-attr=no_std --extern macros
$(rpmu_own_libraries): $(obj)/%.o: $(src)/%.rs $(rpmu_rt)/core.o $(rpmu_rt)/libmacros.so FORCE
	+$(call if_changed_dep,rpmu_library)
$(rpmu_rt)/kernel.o: private export RPMU_BINDINGS := $(abspath $(rpmu_rt))/ffi/bindings_generated.rs
$(rpmu_rt)/kernel.o: $(rpmu_rt)/compiler_builtins.o $(rpmu_rt)/ffi/bindings_generated.rs

quiet_cmd_rpmu_crate = $(RUSTC_OR_CLIPPY_QUIET) [M] $@
      cmd_rpmu_crate = $(call rpmu_rustc,$(RUSTC_OR_CLIPPY),$@,$(rpmu_crate_flags))

rpmu_crate_objects := $(addprefix $(obj)/,$(rpmu_crates))
$(rpmu_crate_objects): $(obj)/%.o: $(src)/%.rs $(rpmu_rt)/kernel.o FORCE
	+$(call if_changed_dep,rpmu_crate)
$(obj)/$(rpmu_dir)/rpmu.o: private rpmu_linked_crates := $(rpmu_crate_objects)

quiet_cmd_rpmu_names = NAMES   $@
      cmd_rpmu_names = $(NM) -p --defined-only $(real-prereqs) | \
	awk -f $(src)/$(rpmu_runtime)/build/short-names.awk >$@

rpmu_short_names := $(rpmu_rt)/names_generated.txt
$(rpmu_short_names): $(rpmu_crate_objects) FORCE
	$(call if_changed,rpmu_names)

targets += $(rpmu_crates) $(addprefix $(rpmu_runtime)/,x86_64_generated.json names_generated.txt \
	libmacros.so core.o compiler_builtins.o kernel.o)
