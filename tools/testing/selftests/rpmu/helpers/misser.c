// SPDX-License-Identifier: GPL-2.0
/*
 * misser leaderless|forked: misses L3 until it is killed, in a way that is awkward for a profiler.
 * Either its first thread has exited, or it shares all its pages with a child. It prints "ready".
 */
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "loops.h"
#include "machine.h"

static void *miss(void *buffer)
{
	puts("ready");
	fflush(stdout);
	for (;;)
		missing_loop(100000, buffer, BIG_BUFFER);
	return NULL;
}

int main(int argc, char **argv)
{
	char *buffer = big_buffer();
	pthread_t thread;

	/* The kernel would swap a page of zeros for the shared one as it moved it. */
	memset(buffer, 1, BIG_BUFFER);
	if (argc == 2 && !strcmp(argv[1], "leaderless")) {
		pthread_create(&thread, NULL, miss, buffer);
		pthread_exit(NULL);
	}
	if (argc != 2 || strcmp(argv[1], "forked"))
		errx(2, "usage: misser leaderless|forked");
	if (!fork()) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pause();
	}
	miss(buffer);
}
