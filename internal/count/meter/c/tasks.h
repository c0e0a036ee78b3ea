// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Follows threads and their descendants. A task is known by the address of its
// task_struct, which neither exec nor a pid namespace changes. A thread id serves only
// to recognise one of the first threads, once.
#pragma once
#include "follower.h"

struct bpf_pidns_info {
	__u32 pid, tgid;
};

struct task {
	__u32 account;
	__u8 waiting; // for its exec
	__u8 began, ended; // in this slice, at the CPU's mark
	__u8 unused;
};

const volatile __u64 inherit, seed_count;
const volatile __u64 namespace_device, namespace_inode; // 0 in the initial pid namespace
__u32 seeds_claimed;

struct {
	__uint(type, MAP_HASH);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct task));
	__uint(max_entries, 1);
} seeds SEC(".maps");

struct {
	__uint(type, MAP_HASH);
	__uint(key_size, sizeof(__u64));
	__uint(value_size, sizeof(struct task));
	__uint(max_entries, 1);
} tasks SEC(".maps");

static __always_inline __u32 current_tid(void)
{
	struct bpf_pidns_info ids = {};

	if (!namespace_inode)
		return bpf_get_current_pid_tgid();
	bpf_get_ns_current_pid_tgid(namespace_device, namespace_inode, &ids, sizeof(ids));
	return ids.pid;
}

// current_task returns the running task if it is followed.
static __always_inline struct task *current_task(void)
{
	__u64 address = bpf_get_current_task();
	struct task *task = bpf_map_lookup_elem(&tasks, &address), *seed;
	__u32 tid;

	if (task || seeds_claimed == seed_count)
		return task;
	tid = current_tid();
	seed = bpf_map_lookup_elem(&seeds, &tid);
	if (seed)
		bpf_map_update_elem(&tasks, &address, seed, UPDATE_NEW);
	// Look again even without a seed: a hook that interrupted this one may have claimed it.
	task = bpf_map_lookup_elem(&tasks, &address);
	if (seed && !task)
		faults |= FAULT_FULL;
	if (seed && !bpf_map_delete_elem(&seeds, &tid))
		__sync_fetch_and_add(&seeds_claimed, 1);
	return task;
}

SEC("raw_tp/task_newtask")
int birth(__u64 *args)
{
	__u64 address = args[0];
	struct task *parent = inherit ? current_task() : 0;
	struct task child = {};

	if (!parent) {
		// The address may have been that of a task whose exit was not seen.
		if (bpf_map_lookup_elem(&tasks, &address))
			bpf_map_delete_elem(&tasks, &address);
		return 0;
	}
	child.account = parent->account;
	child.waiting = parent->waiting;
	if (bpf_map_update_elem(&tasks, &address, &child, UPDATE_ANY))
		faults |= FAULT_FULL;
	return 0;
}
