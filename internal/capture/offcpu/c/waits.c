// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Times the waits of the target's threads. A long wait is reported by the thread itself
// as it resumes, so that the kernel adds its stack. Short ones are only summed.
//
// A task is known by the address of its task_struct, so no kernel type is needed.

typedef unsigned char __u8;
typedef unsigned short __u16, __be16;
typedef unsigned int __u32, __be32, __wsum;
typedef unsigned long long __u64;
typedef int __s32;
typedef long long __s64;

#include <bpf/bpf_helpers.h>

enum { MAP_HASH = 1, MAP_PROG_ARRAY = 3, MAP_PERF_EVENT_ARRAY = 4, MAP_PERCPU_ARRAY = 6 };
enum { UPDATE_ANY, UPDATE_NEW };
enum { TASK_UNINTERRUPTIBLE = 2, TASK_DEAD = 0x80, TASK_NOLOAD = 0x400 };
#define CURRENT_CPU 0xffffffffULL

// As waits.State.
enum { UNKNOWN, SLEEPING, UNINTERRUPTIBLE, PREEMPTED, RUNNABLE, BLOCKED, STATES };

// As report in kernel.go.
struct report {
	__u64 waited, queued; // before and after the wake-up
	__u64 sums[STATES]; // of short waits; that of UNKNOWN is of reports that did not fit a ring
	__u32 tid, pid;
	__u32 state, cpu;
	__s32 waker, waker_pid;
};

// As thread in kernel.go.
struct thread {
	struct report report;
	__u64 left, woken; // when; left is 0 while it runs
	__u64 summed; // the total of the short waits
};

const volatile __u64 threshold, sum_limit;
const volatile __u64 everyone, inherit, on_exec;

// When the recording began: 0 until then, and STOPPED once it has ended.
#define STOPPED (~0ULL)
__u64 since;
__u64 seeds_left;
__u64 untracked; // threads for which there was no room

struct {
	__uint(type, MAP_HASH);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
	__uint(max_entries, 1);
} sideband_seeds SEC(".maps");

struct {
	__uint(type, MAP_HASH);
	__uint(key_size, sizeof(__u64));
	__uint(value_size, sizeof(struct thread));
	__uint(max_entries, 1);
} sideband_waits SEC(".maps");

struct {
	__uint(type, MAP_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} sideband_rings SEC(".maps");

struct {
	__uint(type, MAP_PERCPU_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
	__uint(max_entries, 1);
} sideband_irqs SEC(".maps");

// These may hold a program that goes on from a report, to read more of the thread. Each is for one type of program.
struct {
	__uint(type, MAP_PROG_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
	__uint(max_entries, 1);
} sideband_next SEC(".maps"), sideband_probed SEC(".maps");

static __always_inline __u32 *interrupt_depth(void)
{
	__u32 only = 0;

	return bpf_map_lookup_elem(&sideband_irqs, &only);
}

static __always_inline struct thread *add(__u64 address, struct thread *fresh)
{
	if (bpf_map_update_elem(&sideband_waits, &address, fresh, UPDATE_ANY))
		__sync_fetch_and_add(&untracked, 1);
	return bpf_map_lookup_elem(&sideband_waits, &address);
}

// adopt starts to follow the running thread, if it is of the target. It has been waiting since left.
static __always_inline struct thread *adopt(__u64 left)
{
	__u32 tid = bpf_get_current_pid_tgid();

	if (!tid)
		return 0;
	if (!everyone) {
		if (!seeds_left || !bpf_map_lookup_elem(&sideband_seeds, &tid))
			return 0;
		bpf_map_delete_elem(&sideband_seeds, &tid);
		__sync_fetch_and_add(&seeds_left, -1);
	}
	struct thread fresh = { .left = left, .report.state = BLOCKED };
	return add(bpf_get_current_task(), &fresh);
}

static __always_inline struct thread *current(__u64 left)
{
	__u64 address = bpf_get_current_task();
	struct thread *t = bpf_map_lookup_elem(&sideband_waits, &address);

	return t || on_exec || since == STOPPED ? t : adopt(left);
}

static __always_inline void identify(struct thread *t)
{
	__u64 ids = bpf_get_current_pid_tgid();

	t->report.tid = ids;
	t->report.pid = ids >> 32;
}

static __always_inline long send(void *context, struct thread *t)
{
	struct report *r = &t->report;
	long error = bpf_perf_event_output(context, &sideband_rings, CURRENT_CPU, r, sizeof(*r));

	if (error)
		r->sums[UNKNOWN] += r->waited + r->queued;
	else
		__builtin_memset(r->sums, 0, sizeof(r->sums));
	t->summed = 0;
	return error;
}

SEC("raw_tp/sched_switch")
int sideband_leave(__u64 *args)
{
	struct thread *t = current(0);
	__u32 preempted = args[0] & 0xff, state = args[3];
	__u64 address = args[1];
	__u32 *depth = interrupt_depth();

	if (depth) // No handler switches tasks, so this makes up for an end that was missed.
		*depth = 0;
	if (!t || since == STOPPED)
		return 0;
	identify(t);
	t->report.waited = t->report.queued = 0;
	if (!preempted && state & TASK_DEAD) {
		t->report.state = UNKNOWN;
		// What could not be sent stays for the recorder, under a key that no task has.
		if (since && send(args, t)) {
			t->left = 0;
			add(bpf_ktime_get_ns() | 1, t);
		}
		bpf_map_delete_elem(&sideband_waits, &address);
		return 0;
	}
	if (preempted || !state)
		t->report.state = PREEMPTED;
	else if (state & TASK_UNINTERRUPTIBLE && !(state & TASK_NOLOAD))
		t->report.state = UNINTERRUPTIBLE;
	else
		t->report.state = SLEEPING;
	t->report.cpu = bpf_get_smp_processor_id();
	t->left = bpf_ktime_get_ns();
	return 0;
}

// These two are on the start and the end of each kind of interrupt handler. Whoever a
// handler has interrupted is no waker.
SEC("raw_tp")
int sideband_irq_in(void *unused)
{
	__u32 *depth = interrupt_depth();

	if (depth)
		++*depth;
	return 0;
}

SEC("raw_tp")
int sideband_irq_out(void *unused)
{
	__u32 *depth = interrupt_depth();

	if (depth && *depth)
		--*depth;
	return 0;
}

SEC("raw_tp/sched_waking")
int sideband_wake(__u64 *args)
{
	__u64 address = args[0], ids;
	struct thread *t = bpf_map_lookup_elem(&sideband_waits, &address);
	__u32 *depth;

	if (!t || since == STOPPED)
		return 0;
	t->woken = bpf_ktime_get_ns();
	depth = interrupt_depth();
	ids = bpf_get_current_pid_tgid();
	if (!ids || (depth && *depth)) // The idle task does nothing but take interrupts.
		ids = -1;
	t->report.waker = ids;
	t->report.waker_pid = ids >> 32;
	return 0;
}

static __always_inline int resume(void *context, void *next)
{
	struct thread *t = current(1);
	__u64 start = since, now, left, woken;
	struct report *r;
	__u32 state;

	if (!t || !t->left || start == STOPPED)
		return 0;
	r = &t->report;
	now = bpf_ktime_get_ns();
	left = t->left > start ? t->left : start;
	woken = t->woken;
	state = r->state;
	t->left = t->woken = 0;
	if (!start || left > now || state >= STATES)
		return 0;
	if (!woken || state == PREEMPTED || state == RUNNABLE) {
		woken = now;
		r->waker = 0;
	} else if (woken < left) { // It was woken on its way out.
		woken = left;
	}
	r->waited = woken - left;
	r->queued = now - woken;
	// A wait from before the start is always reported, for the recorder has been timing it too.
	if (now - left < threshold && state != BLOCKED) {
		r->sums[state] += r->waited;
		r->sums[RUNNABLE] += r->queued;
		r->waited = r->queued = 0;
		t->summed += now - left;
		if (t->summed < sum_limit)
			return 0;
	}
	identify(t);
	if (!send(context, t))
		bpf_tail_call(context, next, 0);
	return 0;
}

SEC("raw_tp/sched_exit_tp")
int sideband_resume(__u64 *args)
{
	return args[0] & 0xff ? resume(args, &sideband_next) : 0; // whether there was a switch
}

// For kernels before 6.16, which lack that tracepoint.
SEC("kprobe/finish_task_switch")
int sideband_finish(void *registers)
{
	return resume(registers, &sideband_probed);
}

SEC("raw_tp/task_newtask")
int sideband_birth(__u64 *args)
{
	struct thread child = { .report.state = RUNNABLE };

	if (since == STOPPED || (!everyone && !(inherit && current(0))))
		return 0;
	child.left = bpf_ktime_get_ns();
	child.report.cpu = bpf_get_smp_processor_id();
	add(args[0], &child);
	return 0;
}

// Exec renames the task right after it starts the events that waited for it.
SEC("raw_tp/task_rename")
int sideband_exec(__u64 *args)
{
	if (args[0] == bpf_get_current_task())
		adopt(0);
	return 0;
}

char sideband_license[] SEC("license") = "Dual MIT/GPL";
