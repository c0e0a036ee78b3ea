// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Follows cgroups of version 2. A slice lasts as long as the CPU stays in one cgroup,
// and goes to every followed ancestor of that cgroup.
#include "follower.h"
#include <bpf/bpf_core_read.h>

#define MAX_DEPTH 64

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct kernfs_node {
	__u64 id;
};
struct cgroup_subsys_state {
	struct cgroup_subsys_state *parent;
};
struct cgroup {
	struct cgroup_subsys_state self; // first, so that a parent's state is also its cgroup
	struct kernfs_node *kn;
};
struct css_set {
	struct cgroup *dfl_cgrp;
};
struct task_struct {
	struct css_set *cgroups;
};
#pragma clang attribute pop

struct slice {
	reading start;
	reading latest; // when task was last seen to run
	struct cgroup *owner;
	__u64 task;
	__u64 mixed; // the next credit is for a slice that lacks a switch
	__u64 busy; // a flush on its caller's own CPU can be interrupted
};

PER_CPU(slices, struct slice);

struct {
	__uint(type, MAP_HASH);
	__uint(key_size, sizeof(__u64)); // a cgroup's id
	__uint(value_size, sizeof(__u32)); // its account
	__uint(max_entries, 1);
} followed SEC(".maps");

static __always_inline struct cgroup *cgroup_of(__u64 address)
{
	struct task_struct *task = (void *)address;

	return BPF_CORE_READ(task, cgroups, dfl_cgrp);
}

static __always_inline void settle(struct slice *slice, reading *now, int valid, struct cgroup *next)
{
	struct total spent = between(&slice->start, now);
	struct cgroup *cgroup = slice->owner;

	slice->start = *now;
	slice->latest = *now;
	slice->owner = next;
#pragma nounroll
	for (int depth = 0; cgroup && depth < MAX_DEPTH; depth++) {
		__u64 id = BPF_CORE_READ(cgroup, kn, id);
		__u32 *account = bpf_map_lookup_elem(&followed, &id);

		if (account) {
			credit(*account, spent);
			if (!valid)
				faults |= FAULT_READ;
			if (slice->mixed)
				mixed = FAULT_MIXED;
		}
		cgroup = (void *)BPF_CORE_READ(cgroup, self.parent);
	}
	if (cgroup)
		faults |= FAULT_DEPTH;
	slice->mixed = 0;
}

// catch_up makes up for a switch that was not reported. What came after the last one
// that was goes to the cgroup of the running task.
static __always_inline void catch_up(struct slice *slice)
{
	__u64 task = bpf_get_current_task(), expected = slice->task;
	reading latest = slice->latest;
	struct cgroup *current;

	slice->task = task;
	if (!expected || expected == task)
		return;
	current = cgroup_of(task);
	if (current == slice->owner)
		return;
	slice->mixed = 1;
	settle(slice, &latest, 1, current);
	slice->mixed = 1;
}

SEC("raw_tp/sched_switch")
int leave(__u64 *args)
{
	struct slice *slice = element(&slices, 0);
	struct cgroup *next = cgroup_of(args[2]);
	reading now;
	int valid;

	if (!slice)
		return 0;
	catch_up(slice);
	valid = read_at_switch(&slice->start, &now);
	slice->latest = now;
	slice->task = args[2];
	if (slice->owner != next)
		settle(slice, &now, valid, next);
	return 0;
}

// A task can be moved while it runs. The kernel then interrupts its CPU to switch plain
// cgroup events; this program runs in that interrupt, and where a task moves itself.
SEC("raw_tp")
int move(void *unused)
{
	struct slice *slice = element(&slices, 0);
	struct cgroup *current = cgroup_of(bpf_get_current_task());
	reading now;

	if (!slice || slice->busy)
		return 0;
	catch_up(slice);
	if (slice->owner != current)
		settle(slice, &now, read_now(&slice->start, &now), current);
	return 0;
}

SEC("raw_tp")
int flush(void *unused)
{
	struct slice *slice = element(&slices, 0);
	reading now;

	if (!slice)
		return faults;
	*(volatile __u64 *)&slice->busy = 1;
	catch_up(slice);
	if (!read_now(&slice->start, &now))
		faults |= FAULT_READ;
	settle(slice, &now, 1, cgroup_of(bpf_get_current_task()));
	asm volatile("" ::: "memory");
	slice->busy = 0;
	return faults | mixed;
}
