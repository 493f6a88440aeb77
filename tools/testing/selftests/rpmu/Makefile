# SPDX-License-Identifier: GPL-2.0
#
# KSRC is a kernel source tree, for the kselftest framework.

KSRC ?= ../../../..
selftests := $(KSRC)/tools/testing/selftests
project := $(CURDIR)/../../../..
workloads := $(project)/samples/workloads

TEST_GEN_PROGS := ibs_test ibs_races_test ibs_compare_test sampling_test
TEST_GEN_PROGS += counters_test lbr_test pebs_test intel_compare_test
TEST_GEN_PROGS += ibs_filter_test lbr_xsave_test reload_test storm_test
TEST_PROGS := module_test.sh perf_tool_test.sh allocator_test.sh clock_test.sh churn_test.sh
TEST_PROGS += hostile_test.sh leak_test.sh
TEST_GEN_PROGS_EXTENDED := bench can_record fuzz kexec misbehave registers
TEST_GEN_PROGS_EXTENDED += allocation_test misuse_test
TEST_PROGS_EXTENDED := refusal_test.sh hot_test.sh status_test.sh selftest_test.sh
TEST_PROGS_EXTENDED += kexec_test.sh kvm_test.sh
TEST_FILES := lib.sh command.sh settings $(selftests)/kselftest/ktap_helpers.sh

CFLAGS += -O2 -g -Wall -fno-strict-aliasing -I$(selftests) -I$(workloads) -I$(project)/tools/pmu-model
LOCAL_HDRS += compare.h event.h machine.h noise.h random.h $(workloads)/loops.h $(project)/tools/pmu-model/totals.h

include $(selftests)/lib.mk

helpers := $(addprefix $(OUTPUT)/,event.o machine.o loops.o)
EXTRA_CLEAN += $(helpers)
vpath loops.S $(workloads)

$(OUTPUT)/%.o: %.c $(LOCAL_HDRS)
	$(COMPILE.c) -o $@ $<

$(TEST_GEN_PROGS) $(TEST_GEN_PROGS_EXTENDED): $(helpers)

# The framework's own rule needs rsync.
override define INSTALL_RULE
	install -D -t $(INSTALL_PATH) $(TEST_GEN_PROGS) $(TEST_GEN_PROGS_EXTENDED) \
		$(TEST_PROGS) $(TEST_PROGS_EXTENDED) $(TEST_FILES)
endef
