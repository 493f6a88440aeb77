// SPDX-License-Identifier: GPL-2.0
/* registers [CPU]: prints those of a CPU's PMU controls that exist, and their APIC entries. */
#include <stdio.h>
#include <stdlib.h>

#include "machine.h"

int main(int argc, char **argv)
{
	static const __u32 ibs[] = { 0x850, 0x851, 0xc0011030, 0xc0011033, 0xc001103e, 0xc001103f, 0 };
	static const __u32 intel[] = {
		0x186, 0x187, 0x18d, 0x1d9, 0x38d, 0x38f, 0x3f1, 0x3f2, 0x3f4, 0x600, 0x834, 0x14ce,
		0x14cf, 0
	};
	__u64 value;

	for (const __u32 *msr = ibs_caps() ? ibs : intel; *msr; msr++) {
		if (try_read_msr(argc > 1 ? atoi(argv[1]) : 0, *msr, &value))
			printf("%#x %#llx\n", *msr, value);
	}
	return 0;
}
