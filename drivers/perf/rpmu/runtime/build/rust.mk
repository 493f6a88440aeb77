# SPDX-License-Identifier: GPL-2.0
#
# Compiles Rust for a kernel whose own Rust we cannot use. A Kbuild file sets these, and includes this:
#
#   RPMU           the directory in which rpmu is built
#   rpmu_modules   the objects that are made from the crate root of a module
#
# Kbuild's own flags for Rust assume the compiler that built the kernel, so ours come from .config.

ifneq ($(wildcard $(RPMU)/drivers/perf/rpmu/runtime/core.o)$(rpmu_builds_runtime),)

rpmu_runtime_src := $(dir $(lastword $(MAKEFILE_LIST)))..
rpmu_runtime_out := $(RPMU)/drivers/perf/rpmu/runtime

rpmu_rustc_version := $(shell $(RUSTC) --version)
rpmu_rustc_minor := $(word 2,$(subst ., ,$(word 2,$(rpmu_rustc_version))))
# $(call rpmu_since,MINOR,NEW,OLD) is NEW from rustc 1.MINOR on.
rpmu_since = $(if $(shell test $(rpmu_rustc_minor) -ge $(1) && echo y),$(2),$(3))

# The metadata sets our symbols apart from those of a kernel that has a core of its own.
rpmu_codegen := -Zunstable-options --target=$(rpmu_runtime_out)/x86_64_generated.json \
	--sysroot=/dev/null -L$(rpmu_runtime_out) --crate-type=rlib -Cmetadata=rpmu \
	-Copt-level=2 -Coverflow-checks=y -Cdebug-assertions=n -Cpanic=abort -Ccodegen-units=1 \
	-Cembed-bitcode=n -Cforce-unwind-tables=n -Csymbol-mangling-version=v0 \
	-Crelocation-model=static -Zplt=yes -Zmerge-functions=disabled
rpmu_codegen-$(CONFIG_FRAME_POINTER) += -Cforce-frame-pointers=y
rpmu_codegen-$(CONFIG_MITIGATION_RETHUNK) += -Zfunction-return=thunk-extern
rpmu_codegen-$(CONFIG_MITIGATION_RETPOLINE) += -Zllvm_module_flag=indirect_branch_cs_prefix:u32:1:override
rpmu_codegen-$(CONFIG_X86_KERNEL_IBT) += -Zcf-protection=branch \
	$(call rpmu_since,93,-Cjump-tables=n,-Zno-jump-tables)
rpmu_codegen-$(CONFIG_CALL_PADDING) += \
	-Zpatchable-function-entry=$(CONFIG_FUNCTION_PADDING_BYTES),$(CONFIG_FUNCTION_PADDING_BYTES)
rpmu_codegen := $(rpmu_codegen) $(rpmu_codegen-y)

rpmu_lints = --edition=2021 -Dunsafe_op_in_unsafe_fn -Wmissing_docs -Wrust_2018_idioms \
	-Aunused_features -Astable_features -Wclippy::all -Wclippy::undocumented_unsafe_blocks \
	$(if $(findstring e,$(KBUILD_EXTRA_WARN)),-Dwarnings)

# $(call rpmu_rustc,COMPILER,OBJECT,FLAGS). Its version is there so that another one builds anew.
rpmu_rustc = mkdir -p $(@D); RUSTC_VERSION=$(call rpmu_quote,$(rpmu_rustc_version)) $(1) $(rpmu_codegen) $(3) \
	--crate-name $(basename $(@F)) --out-dir $(@D) --emit=dep-info=$(depfile) --emit=obj=$(2) $<
rpmu_quote = '$(1)'
rpmu_crate_flags = $(rpmu_lints) -Zcrate-attr=no_std -Zcrate-attr='feature(used_with_arg)' \
	-Zfunction-sections=n $(if $(CONFIG_DEBUG_INFO),-Cdebuginfo=2) --extern kernel \
	$(RUSTFLAGS_$(patsubst $(obj)/%,%,$@))

quiet_cmd_rpmu_module = $(RUSTC_OR_CLIPPY_QUIET) [M] $@
      cmd_rpmu_module = $(call rpmu_rustc,$(RUSTC_OR_CLIPPY),$(@:.o=.crate.o),$(rpmu_crate_flags)); \
	$(rpmu_runtime_src)/build/link $@ $(RPMU) $(@:.o=.crate.o) $(rpmu_linked_crates) $(cmd_objtool)

$(addprefix $(obj)/,$(rpmu_modules)): $(obj)/%.o: $(src)/%.rs $(rpmu_runtime_out)/names_generated.txt FORCE
	+$(call if_changed_dep,rpmu_module)

endif
