// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Gives each slice of a CPU to the followed task that ran in it.
//
// Only "leave" and "flush" write totals, and neither can interrupt the other. The other
// hooks can be interrupted and preempted, so they leave a mark and then publish it
// with one store.
#include "tasks.h"

struct slice {
	reading start, began, ended;
	__u64 task; // whose slice it is, as far as switches were reported
};

PER_CPU(slices, struct slice);

static __always_inline void settle(struct slice *slice, reading *now, int valid, __u64 next)
{
	struct task *task = current_task();
	reading from = slice->start, to = *now;
	__u64 address = bpf_get_current_task(), expected = slice->task;

	if (expected && expected != address && (task || bpf_map_lookup_elem(&tasks, &expected)))
		mixed = FAULT_MIXED;
	slice->start = to;
	slice->task = next;
	if (!task)
		return;
	if (!task->waiting) {
		if (!valid)
			faults |= FAULT_READ;
		// A mark older than the slice was overtaken before it was published.
		if (task->began && slice->began.enabled > from.enabled)
			from = slice->began;
		task->began = 0;
		if (task->ended)
			to = slice->ended;
		if (to.enabled > from.enabled)
			credit(task->account, between(&from, &to));
	}
	if (task->ended)
		bpf_map_delete_elem(&tasks, &address);
}

SEC("raw_tp/sched_switch")
int leave(__u64 *args)
{
	struct slice *slice = element(&slices, 0);
	reading now;

	if (slice)
		settle(slice, &now, read_at_switch(&slice->start, &now), args[2]);
	return 0;
}

SEC("raw_tp")
int flush(void *unused)
{
	struct slice *slice = element(&slices, 0);
	reading now;

	if (!slice || !read_now(&slice->start, &now))
		return faults |= FAULT_READ;
	settle(slice, &now, 1, bpf_get_current_task());
	return faults | mixed;
}

// Exec renames the task right after it starts plain enable_on_exec events.
// sched_process_exec would be late by the faults of loading the program.
SEC("raw_tp/task_rename")
int begin(__u64 *args)
{
	struct slice *slice = element(&slices, 0);
	struct task *task = current_task();

	if (!slice || !task || !task->waiting || args[0] != bpf_get_current_task())
		return 0;
	if (!read_event(0, &slice->began))
		faults |= FAULT_READ;
	task->began = 1;
	asm volatile("" ::: "memory");
	task->waiting = 0;
	return 0;
}

SEC("raw_tp/sched_process_exit")
int end(void *unused)
{
	struct slice *slice = element(&slices, 0);
	struct task *task = current_task();
	__u32 tid = current_tid();

	if (!slice || !task)
		return 0;
	// A thread that was both inherited and named has never claimed its seed.
	bpf_map_delete_elem(&seeds, &tid);
	if (!read_event(0, &slice->ended))
		faults |= FAULT_READ;
	task->ended = 1;
	return 0;
}
