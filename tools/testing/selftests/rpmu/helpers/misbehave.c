// SPDX-License-Identifier: GPL-2.0
/* misbehave NAME=HEX...: sets hostile options of the hardware model. Fails on real hardware. */
#include "totals.h"

int main(int argc, char **argv)
{
	if (!on_model())
		return 1;
	for (int i = 1; i < argc; i++)
		model_misbehave(argv[i]);
	return 0;
}
