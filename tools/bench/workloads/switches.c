// Two processes on one CPU pass a byte back and forth. Prints the nanoseconds that
// one context switch takes, in the fastest of 20 batches.
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { batches = 20, trips = 2000 };

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1e9 + t.tv_nsec;
}

int main(void) {
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	int there[2], back[2];
	char byte = 0;
	if (sched_setaffinity(0, sizeof one, &one) || pipe(there) || pipe(back))
		return 1;
	if (fork() == 0) {
		close(there[1]);
		while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) {
		}
		return 0;
	}
	double best = 1e18;
	for (int batch = 0; batch < batches; batch++) {
		double start = now();
		for (int i = 0; i < trips; i++)
			if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
				return 1;
		double each = (now() - start) / (2 * trips);
		best = each < best ? each : best;
	}
	printf("%.0f\n", best);
	return 0;
}
