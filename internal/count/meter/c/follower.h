// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A follower cuts each CPU's time into slices and adds each slice to its owner's
// account. It never runs the leader and writes to none of its maps, so other users
// cannot tell that it is there. It always counts: user space enables and disables
// by running "flush" on each CPU and noting the totals.
#pragma once
#include "reading.h"

// Why the totals are not exact. "flush" returns these bits.
enum { FAULT_READ = 1, FAULT_FULL = 2, FAULT_DEPTH = 4, FAULT_MIXED = 8 };
__u32 faults;

// Some kernels leave out sched_switch now and then. A slice then holds the work of two
// tasks, which nothing can tell apart, and goes to the later one. This is FAULT_MIXED once
// that has touched an account. It stands apart, so that setting it cannot undo another fault.
__u32 mixed;

// 1 for context-switches. The kernel counts a switch just after the tracepoint, but
// it belongs to the task that leaves.
const volatile __u64 switch_weight;

PER_CPU(prev_readings, reading); // the leader's
PER_CPU(accounts, struct total);

// read_now fails for an event that stands still, as one does after its CPU was offline.
static __always_inline int read_now(const reading *start, reading *now)
{
	if (read_event(0, now) && now->enabled > start->enabled)
		return 1;
	*now = *start;
	return 0;
}

// read_at_switch takes the leader's reading, which spares the hardware: the leader
// was attached first, so it has just run.
static __always_inline int read_at_switch(const reading *start, reading *now)
{
	reading *latest = element(&prev_readings, 0);

	if (latest && latest->enabled > start->enabled)
		*now = *latest;
	else if (!read_now(start, now))
		return 0;
	now->counter += switch_weight;
	return 1;
}

static __always_inline void credit(__u32 account, struct total slice)
{
	struct total *sum = element(&accounts, account);

	if (!sum)
		return;
	sum->value += slice.value;
	sum->enabled += slice.enabled;
	sum->stopped += slice.stopped;
}
