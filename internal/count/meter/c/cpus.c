// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Follows whole CPUs. The owner never changes, so nothing runs at a context switch.
#include "follower.h"

PER_CPU(slices, reading);

SEC("raw_tp")
int flush(void *unused)
{
	reading *start = element(&slices, 0), now;

	if (!start || !read_now(start, &now))
		return FAULT_READ;
	credit(0, between(start, &now));
	*start = now;
	return 0;
}
