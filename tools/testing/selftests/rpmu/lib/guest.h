/* SPDX-License-Identifier: GPL-2.0 */
/* Guests of the stand-in for KVM, modules/kvm-intel.c. */
#ifndef RPMU_GUEST_H
#define RPMU_GUEST_H

#include <unistd.h>

#include "machine.h"

#define KVM_PARAMETER(name)	"/sys/module/kvm_intel/parameters/" name
/* Each lap is one store. */
#define GUEST_LAPS		20000

static inline bool has_mock_kvm(void)
{
	return !access(KVM_PARAMETER("enter"), F_OK);
}

/* Runs the guest's loop once, in this task and in kernel mode. */
static inline bool enter_guest(void)
{
	return write_file(KVM_PARAMETER("enter"), "1");
}

#endif
