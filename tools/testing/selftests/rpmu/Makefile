# SPDX-License-Identifier: GPL-2.0
#
# KSRC is a kernel source tree, for the kselftest framework. The programs are built and installed
# side by side, whichever folder their source is in.

KSRC ?= ../../../..
selftests := $(KSRC)/tools/testing/selftests
project := $(CURDIR)/../../../..
workloads := $(project)/samples/workloads

TEST_GEN_PROGS := ibs_test ibs_races_test ibs_compare_test sampling_test
TEST_GEN_PROGS += counters_test lbr_test branch_counters_test pebs_test intel_compare_test
TEST_GEN_PROGS += ibs_filter_test ibs_gather_test lbr_xsave_test reload_test storm_test
TEST_GEN_PROGS += auto_reload_test group_read_test ibs_mprof_test
TEST_GEN_PROGS += guests_test rdpmc_test snapshot_test topdown_test trace_test
TEST_PROGS := $(wildcard core/*_test.sh) module/module_test.sh module/leak_test.sh
TEST_GEN_PROGS_EXTENDED := bench can_record fuzz kexec misbehave misser registers tier_meter
TEST_GEN_PROGS_EXTENDED += allocation_test misuse_test takeover_test
TEST_PROGS_EXTENDED := $(wildcard command/*_test.sh) $(wildcard intel/*_test.sh)
TEST_PROGS_EXTENDED += module/kexec_test.sh module/refusal_test.sh helpers/run-clients.sh
TEST_FILES := $(wildcard lib/*.sh) settings $(project)/tools/testing/harness.sh
TEST_FILES += $(selftests)/kselftest/ktap_helpers.sh

CFLAGS += -O2 -g -Wall -fno-strict-aliasing
CFLAGS += -Ilib -I$(selftests) -I$(workloads) -I$(project)/tools/pmu-model
LOCAL_HDRS += $(wildcard lib/*.h) $(workloads)/loops.h $(project)/tools/pmu-model/totals.h

include $(selftests)/lib.mk

helpers := $(addprefix $(OUTPUT)/,event.o machine.o loops.o)
EXTRA_CLEAN += $(helpers)
vpath loops.S $(workloads)
vpath %.c amd command core helpers intel lib module

$(OUTPUT)/%.o: %.c $(LOCAL_HDRS)
	$(COMPILE.c) -o $@ $<

$(TEST_GEN_PROGS) $(TEST_GEN_PROGS_EXTENDED): $(helpers)

# The framework's own rule needs rsync.
override define INSTALL_RULE
	install -D -t $(INSTALL_PATH) $(TEST_GEN_PROGS) $(TEST_GEN_PROGS_EXTENDED) \
		$(TEST_PROGS) $(TEST_PROGS_EXTENDED) $(TEST_FILES)
endef
