// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Brackets each run of another BPF program. Runs can overlap on a CPU, by interrupt
// or preemption, so each takes a frame. Both probes of one run get the same context,
// whose address finds the frame again.
#include "reading.h"

#define MAX_EVENTS 32
#define MAX_OVERLAP 4

// The accounts. That of the runs holds all runs, and under "stopped" those not measured.
enum { ACCOUNT_RUNS, ACCOUNT_TIME, ACCOUNT_EVENTS };

struct frame {
	__u64 owner, time;
	reading start[MAX_EVENTS];
};

const volatile __u64 event_count, cpu_count;

PER_CPU(accounts, struct total);

struct {
	__uint(type, MAP_PERCPU_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct frame));
	__uint(max_entries, MAX_OVERLAP);
} frames SEC(".maps");

static __always_inline struct frame *frame_of(__u64 owner)
{
	for (int i = 0; i < MAX_OVERLAP; i++) {
		struct frame *frame = element(&frames, i);

		if (frame && frame->owner == owner)
			return frame;
	}
	return 0;
}

// Atomic, because before Linux 5.12 a probe can interrupt itself.
static __always_inline void credit(__u32 account, struct total part)
{
	struct total *sum = element(&accounts, account);

	if (!sum)
		return;
	__sync_fetch_and_add(&sum->value, part.value);
	if (part.enabled)
		__sync_fetch_and_add(&sum->enabled, part.enabled);
	if (part.stopped)
		__sync_fetch_and_add(&sum->stopped, part.stopped);
}

SEC("fentry")
int before(void *context)
{
	// A frame with this owner is left from a run whose end was missed.
	struct frame *frame = frame_of((__u64)context) ?: frame_of(0);

	if (!frame)
		return 0;
	frame->owner = (__u64)context;
	for (__u32 i = 0; i < event_count && i < MAX_EVENTS; i++)
		read_event(i * cpu_count, &frame->start[i]); // zeroed on failure
	frame->time = bpf_ktime_get_ns();
	return 0;
}

SEC("fexit")
int after(void *context)
{
	__u64 time = bpf_ktime_get_ns();
	struct frame *frame = frame_of((__u64)context);

	if (!frame) {
		credit(ACCOUNT_RUNS, (struct total){ 1, 1, 1 });
		return 0;
	}
	for (__u32 i = 0; i < event_count && i < MAX_EVENTS; i++) {
		reading now, *start = &frame->start[i];
		// A run that cannot be read counts as time in which the event was stopped.
		struct total part = { 0, time - frame->time, time - frame->time };

		if (read_event(i * cpu_count, &now) && start->enabled && now.enabled > start->enabled)
			part = between(start, &now);
		credit(ACCOUNT_EVENTS + i, part);
	}
	credit(ACCOUNT_TIME, (struct total){ time - frame->time });
	credit(ACCOUNT_RUNS, (struct total){ 1, 1, 0 });
	frame->owner = 0;
	return 0;
}
