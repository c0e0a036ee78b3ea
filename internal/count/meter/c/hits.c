// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Counts the hits of a raw tracepoint, which no other program can hide. An account's
// "value" holds the hits, and "stopped" those of tasks that had begun to exit: the kernel
// takes a task's events away at a point of its exit that no tracepoint marks.
#include "tasks.h"
#include <bpf/bpf_core_read.h>

enum { MAP_ARRAY = 2, MAP_CGROUP_ARRAY = 8 };

// These agree with hits.go.
enum { EVERYONE, TASKS, CGROUP };
enum { ANY_HIT, CALL_ENTRY, CALL_EXIT };
const volatile __u64 scope, kind, number, arm;

struct {
	__uint(type, MAP_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
	__uint(max_entries, 1);
} counting SEC(".maps");

struct {
	__uint(type, MAP_CGROUP_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
	__uint(max_entries, 1);
} cgroup SEC(".maps");

// On amd64, a task_struct starts with this.
struct thread_info {
	__u32 status;
} __attribute__((preserve_access_index));

// These are indexes into struct pt_regs.
enum { X86_NUMBER = 15, ARM_PSTATE = 33, ARM_NUMBER = 35 };
enum { X86_32_BIT_CALL = 2, ARM_32_BIT_MODE = 0x10 };

static __always_inline __u32 read_register(__u64 registers, int index)
{
	__u32 value = 0;

	bpf_probe_read_kernel(&value, sizeof(value), (void *)registers + 8 * index);
	return value;
}

// A 32-bit call has other numbers. On amd64 a 64-bit program can make one too, so the registers do not tell.
static __always_inline int is_native(__u64 registers)
{
	struct thread_info *thread = (void *)bpf_get_current_task();

	if (arm)
		return !(read_register(registers, ARM_PSTATE) & ARM_32_BIT_MODE);
	return !(BPF_CORE_READ(thread, status) & X86_32_BIT_CALL);
}

static __always_inline int count(void)
{
	__u32 *on = element(&counting, 0);
	struct task *task = 0;
	struct total *sum;

	if (!on || !*on)
		return 0;
	if (scope == TASKS) {
		task = current_task();
		if (!task || task->waiting)
			return 0;
	}
	if (scope == CGROUP && bpf_current_task_under_cgroup(&cgroup, 0) != 1)
		return 0;
	sum = element(&accounts, task ? task->account : 0);
	if (!sum)
		return 0;
	// Before Linux 6.1, this program can interrupt itself.
	if (task && task->ended)
		__sync_fetch_and_add(&sum->stopped, 1);
	else
		__sync_fetch_and_add(&sum->value, 1);
	return 0;
}

SEC("raw_tp")
int hit(void *unused)
{
	return count();
}

SEC("raw_tp")
int call(__u64 *args)
{
	__u64 registers = args[0];
	__u32 called = args[1];

	if (kind == CALL_EXIT)
		called = read_register(registers, arm ? ARM_NUMBER : X86_NUMBER);
	return called == number && is_native(registers) ? count() : 0;
}

// A seed must be claimed before its thread execs, which can change its id.
SEC("raw_tp/sched_switch")
int claim(void *unused)
{
	current_task();
	return 0;
}

// Exec renames the task right after it starts plain enable_on_exec events.
SEC("raw_tp/task_rename")
int begin(__u64 *args)
{
	struct task *task = current_task();

	if (task && args[0] == bpf_get_current_task())
		task->waiting = 0;
	return 0;
}

SEC("raw_tp/sched_process_exit")
int end(void *unused)
{
	struct task *task = current_task();
	__u64 address = bpf_get_current_task();
	__u32 tid = current_tid();

	if (!task)
		return 0;
	// A thread that was both inherited and named has never claimed its seed.
	bpf_map_delete_elem(&seeds, &tid);
	task->ended = 1;
	if (kind != ANY_HIT) // It makes no more calls.
		bpf_map_delete_elem(&tasks, &address);
	return 0;
}

SEC("raw_tp/sched_process_free")
int forget(__u64 *args)
{
	__u64 address = args[0];

	bpf_map_delete_elem(&tasks, &address);
	return 0;
}

SEC("raw_tp")
int flush(void *unused)
{
	return faults;
}
