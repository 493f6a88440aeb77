// SPDX-License-Identifier: GPL-2.0
/* Prints the totals behind "tools/vm/run --stats", on one line. */
#include <stdio.h>

#include "../../pmu-model/totals.h"

int main(void)
{
	printf("%llu %llu %llu %llu\n", model_total(TOTAL_NMIS),
	       model_total(TOTAL_INSTRUCTIONS_IN_NMI),
	       model_total(TOTAL_REGISTER_ACCESSES_IN_NMI),
	       model_total(TOTAL_LBR_WIPES));
	return 0;
}
