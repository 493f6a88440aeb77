// SPDX-License-Identifier: GPL-2.0
/* branches [ROUNDS]: takes turns in a loop that is predictable and one that is not. */
#include "count.h"
#include "loops.h"

#define LAPS 10000

int main(int argc, char **argv)
{
	unsigned long rounds = count_argument(argc, argv, 1, 100);
	unsigned long word = 0;

	while (rounds--) {
		counted_loop(LAPS, &word);
		guessing_loop(LAPS);
	}
	return 0;
}
