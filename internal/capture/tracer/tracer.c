//go:build ignore

// Follows the system calls of some tasks, and either writes one sample for each call, when it
// returns, or sums them. It needs no BTF: a task is known by the address of its task_struct,
// and the places of the registers are part of the kernel's ABI.

typedef unsigned char __u8;
typedef unsigned short __u16, __be16;
typedef unsigned int __u32, __be32, __wsum;
typedef unsigned long long __u64;
typedef int __s32;
typedef long long __s64;

#include <bpf/bpf_helpers.h>

struct bpf_pidns_info {
	__u32 pid, tgid;
};

enum { MAP_HASH = 1, MAP_PERF_EVENT_ARRAY = 4, MAP_PERCPU_ARRAY = 6, MAP_CGROUP_ARRAY = 8 };
enum { MAX_NUMBER = 1024, MAX_ERRNO = 4095, BUCKETS = 312, MAX_COPIES = 3, MAX_ARGV = 64 };
enum { MAX_TEXT = 4096, MAX_ADDRESS = 128, ROOM = 4608 };
#define CURRENT_CPU 0xffffffffULL

// These agree with package syscalls and with settings.go.
enum state { FINISHED, UNFINISHED, CONTINUED };
enum quality { WHOLE, CUT, UNREADABLE };
enum copying { NOTHING, TEXT, TIME, ADDRESS, FILLED_ADDRESS, FILLED_PAIR, FILLED_TEXT };
enum scope { THREADS, PROCESSES, COMMAND, EVERYONE, CGROUP };
enum { SHOWN = 1, FOLLOWED = 2, FINAL = 4, EXECUTES = 8, READS = 16, FILLS = 32 };

struct plan {
	__u8 flags, argv; // argv is 0, or the index of that argument
	struct {
		__u8 how, arg;
	} copies[MAX_COPIES];
};

struct settings {
	__u64 min_duration, namespace_device, namespace_inode;
	__u32 own_pid;
	__u8 arm, sums, failures, unused;
	struct plan unknown, plans[MAX_NUMBER];
};

const volatile struct settings settings;

__u32 running, scope;
__u32 partial;  // some threads of a traced process may be left out
__u32 losses;   // samples that did not fit in a ring
__u32 untraced; // tasks that did not fit in tasks
__u32 unsummed; // calls that did not fit in sums

struct header {
	__u8 state, compat;
	__u16 size;
	__s32 number;
	__u32 losses;
	__u16 partial, unreadable; // the last is of use only here
	__u64 duration;
	__s64 result;
	__u64 args[6];
};

enum phase { BETWEEN_CALLS, IN_CALL, IN_IGNORED_CALL };

struct task {
	struct header call;
	__u64 start, ids;
	__u32 phase, stashed;
};

// A copy starts within ROOM, so the last one may be as long as any.
struct sample {
	struct header call;
	__u8 copies[ROOM + 4 + MAX_TEXT + 4];
};

struct sum_key {
	__u32 tid;
	__s32 number;
	__u32 compat;
};

struct sum {
	__u64 since;
	char comm[16];
	__u64 calls, errors, total, min, max;
	__u32 counts[BUCKETS];
};

#define MAP(name, kind, entries, key_type, value_type) \
	struct {                                       \
		__uint(type, kind);                    \
		__uint(max_entries, entries);          \
		__uint(key_size, sizeof(key_type));    \
		__uint(value_size, sizeof(value_type)); \
	} name SEC(".maps")

MAP(seeds, MAP_HASH, 16384, __u32, __u32); // the ids that the target starts from
MAP(cgroup, MAP_CGROUP_ARRAY, 1, __u32, __u32);
MAP(tasks, MAP_HASH, 16384, __u64, struct task);
MAP(stash, MAP_HASH, 128, __u64, struct sample); // what was copied when a call began
MAP(scratch, MAP_PERCPU_ARRAY, 2, __u32, struct sample); // one for each program, since one may preempt the other
MAP(sums, MAP_HASH, 8192, struct sum_key, struct sum);
MAP(rings, MAP_PERF_EVENT_ARRAY, 0, __u32, __u32);

const volatile struct task no_task;
const volatile struct sum no_sum;

// ids returns the process and the thread as the tracer's namespace numbers them, or 0.
static __always_inline __u64 ids(void)
{
	struct bpf_pidns_info found = {};
	if (!settings.namespace_inode)
		return bpf_get_current_pid_tgid();
	bpf_get_ns_current_pid_tgid(settings.namespace_device, settings.namespace_inode, &found, sizeof(found));
	return (__u64)found.tgid << 32 | found.pid;
}

static __always_inline int in_wide_scope(void)
{
	if (ids() >> 32 == settings.own_pid)
		return 0;
	return scope != CGROUP || bpf_current_task_under_cgroup(&cgroup, 0) == 1;
}

// join returns the current task if it belongs to the target. A command does from its exec on.
static __always_inline struct task *join(__u64 key, int executes)
{
	if (scope >= EVERYONE) {
		if (!in_wide_scope())
			return 0;
	} else {
		if (scope == COMMAND && !executes)
			return 0;
		__u32 id = scope == THREADS ? ids() : ids() >> 32;
		if (!bpf_map_lookup_elem(&seeds, &id) || ids() >> 32 == settings.own_pid)
			return 0;
	}
	if (bpf_map_update_elem(&tasks, &key, (void *)&no_task, 0))
		__sync_fetch_and_add(&untraced, 1);
	return bpf_map_lookup_elem(&tasks, &key);
}

static __always_inline const volatile struct plan *plan_of(__u64 number, int compat)
{
	if (compat || number >= MAX_NUMBER)
		return &settings.unknown;
	barrier_var(number);
	return &settings.plans[number & (MAX_NUMBER - 1)];
}

static __always_inline __u64 read_register(__u64 registers, int index)
{
	__u64 value = 0;
	bpf_probe_read_kernel(&value, sizeof(value), (void *)registers + 8 * index);
	return value;
}

// These are indexes into struct pt_regs.
enum { X86_R10 = 7, X86_R9, X86_R8, X86_DX = 12, X86_SI, X86_DI, X86_NUMBER, X86_CS = 17, ARM_PSTATE = 33, ARM_NUMBER = 35 };
enum { X86_32_BIT_CODE = 0x23, ARM_32_BIT_MODE = 0x10 };

static __always_inline int is_compat(__u64 registers)
{
	if (settings.arm)
		return !!(read_register(registers, ARM_PSTATE) & ARM_32_BIT_MODE);
	return (__u16)read_register(registers, X86_CS) == X86_32_BIT_CODE;
}

// A 32-bit program's calls have no plans of their own.
static __always_inline int is_compat_exit(__u32 number)
{
	enum { EXIT = 1, ARM_EXIT_GROUP = 248, X86_EXIT_GROUP = 252 };
	return number == EXIT || number == (settings.arm ? ARM_EXIT_GROUP : X86_EXIT_GROUP);
}

static __always_inline void read_arguments(struct header *call, __u64 registers)
{
	__u64 r[X86_CS + 1];
	if (settings.arm || settings.sums) {
		if (!settings.sums)
			bpf_probe_read_kernel(call->args, sizeof(call->args), (void *)registers);
		call->compat = is_compat(registers);
		return;
	}
	bpf_probe_read_kernel(r, sizeof(r), (void *)registers);
	call->compat = (__u16)r[X86_CS] == X86_32_BIT_CODE;
	call->args[0] = r[X86_DI];
	call->args[1] = r[X86_SI];
	call->args[2] = r[X86_DX];
	call->args[3] = r[X86_R10];
	call->args[4] = r[X86_R8];
	call->args[5] = r[X86_R9];
}

// Reading the size from memory each time keeps the verifier from telling all the paths apart.
static __always_inline __u8 *next_copy(struct sample *s)
{
	__u64 size = *(volatile __u16 *)&s->call.size;
	barrier_var(size);
	if (size >= ROOM)
		return 0;
	barrier_var(size); // Older verifiers lose the bound if the sum is made before the test.
	return s->copies + size;
}

static __always_inline void end_copy(struct sample *s, __u8 *copy, int arg, int quality, __u16 length)
{
	copy[0] = arg;
	copy[1] = quality;
	copy[2] = length;
	copy[3] = length >> 8;
	s->call.size += 4 + length;
	s->call.unreadable |= quality & UNREADABLE;
}

static __always_inline void copy_text(struct sample *s, int arg, __u64 address)
{
	__u8 *copy = next_copy(s);
	if (!copy)
		return;
	long length = bpf_probe_read_user_str(copy + 4, MAX_TEXT + 1, (void *)address);
	if (length <= 0)
		end_copy(s, copy, arg, UNREADABLE, 0);
	else
		end_copy(s, copy, arg, length > MAX_TEXT ? CUT : WHOLE, length - 1);
}

static __always_inline void copy_bytes(struct sample *s, int arg, __u64 address, __u64 length)
{
	__u8 *copy = next_copy(s);
	barrier_var(length);
	if (!copy || length > MAX_TEXT)
		return;
	if (bpf_probe_read_user(copy + 4, length, (void *)address))
		end_copy(s, copy, arg, UNREADABLE, 0);
	else
		end_copy(s, copy, arg, WHOLE, length);
}

// copy_argv ends a whole array with an empty copy of the argument END_OF_ARGV.
enum { END_OF_ARGV = 255 };

static __always_inline void copy_argv(struct sample *s, int arg, __u64 array)
{
	for (int i = 0; i <= MAX_ARGV; i++) {
		__u64 address;
		__u8 *copy = next_copy(s);
		if (!copy || bpf_probe_read_user(&address, sizeof(address), (void *)array + 8 * i))
			return;
		if (!address) {
			end_copy(s, copy, END_OF_ARGV, WHOLE, 0);
			return;
		}
		copy_text(s, arg, address);
	}
}

static __always_inline __u64 argument(struct task *t, __u64 index)
{
	barrier_var(index);
	return index < 6 ? t->call.args[index] : 0;
}

static __always_inline __u64 address_length(__u32 length)
{
	return length < MAX_ADDRESS ? length : MAX_ADDRESS;
}

// copy_inputs reports whether it could read all. A page that the task has not touched yet cannot be.
static __always_inline int copy_inputs(struct sample *s, struct task *t, const volatile struct plan *plan)
{
	s->call.size = 0;
	s->call.unreadable = 0;
	for (int i = 0; i < MAX_COPIES; i++) {
		int how = plan->copies[i].how, arg = plan->copies[i].arg;
		__u64 address = argument(t, arg);
		if (!address)
			continue;
		if (how == TEXT)
			copy_text(s, arg, address);
		else if (how == TIME || how == ADDRESS)
			copy_bytes(s, arg, address, how == TIME ? 16 : address_length(argument(t, arg + 1)));
	}
	return !s->call.unreadable;
}

// A call fills at most one argument, which its plan lists last.
static __always_inline void copy_output(struct sample *s, struct task *t, const volatile struct plan *plan)
{
	int how = plan->copies[MAX_COPIES - 1].how, arg = plan->copies[MAX_COPIES - 1].arg;
	__u64 address = argument(t, arg), length = how == FILLED_TEXT ? t->call.result : 8;
	if (!address)
		return;
	if (how == FILLED_ADDRESS) {
		__u32 filled = 0;
		bpf_probe_read_user(&filled, sizeof(filled), (void *)argument(t, arg + 1));
		length = address_length(filled);
	}
	copy_bytes(s, arg, address, length);
}

static __always_inline void write(void *context, struct header *call, __u64 size)
{
	call->losses = losses;
	call->partial = partial;
	if (bpf_perf_event_output(context, &rings, CURRENT_CPU, call, size))
		__sync_fetch_and_add(&losses, 1);
}

static __always_inline void write_with_copies(void *context, __u64 key, struct task *t, const volatile struct plan *plan)
{
	__u32 slot = 1;
	struct sample *s = t->stashed ? bpf_map_lookup_elem(&stash, &key) : 0;
	// The kernel has touched the memory since. But after an exec, that is another program's.
	int replaced = plan->flags & EXECUTES && t->call.result == 0;
	if (!s || (s->call.unreadable && !(plan->flags & EXECUTES))) {
		s = bpf_map_lookup_elem(&scratch, &slot);
		if (!s)
			return;
		s->call.size = 0;
		if (!replaced)
			copy_inputs(s, t, plan);
	}
	if (plan->flags & FILLS && t->call.result >= 0)
		copy_output(s, t, plan);
	__u64 size = s->call.size;
	s->call = t->call;
	s->call.size = size;
	barrier_var(size);
	if (size <= sizeof(s->copies))
		write(context, &s->call, sizeof(s->call) + size);
}

static __always_inline __u64 bucket_of(__u64 duration)
{
	__u64 shift = 0;
#pragma unroll
	for (int step = 32; step; step /= 2) {
		__u64 by = (-(duration >> (step + 3)) >> 63) * step; // step if 4 bits would be left; a branch would slow the verifier
		duration >>= by;
		shift += by;
	}
	return 8 * shift + duration;
}

static __always_inline void add_to_sum(struct header *call, __u64 now, int failed)
{
	struct sum_key key = {ids(), call->number, call->compat};
	struct sum *sum = bpf_map_lookup_elem(&sums, &key);
	if (!sum) {
		bpf_map_update_elem(&sums, &key, (void *)&no_sum, 0);
		sum = bpf_map_lookup_elem(&sums, &key);
		if (!sum) {
			__sync_fetch_and_add(&unsummed, 1);
			return;
		}
		sum->since = now;
		sum->min = call->duration;
		bpf_get_current_comm(sum->comm, sizeof(sum->comm));
	}
	sum->calls++;
	sum->errors += failed;
	sum->total += call->duration;
	if (call->duration < sum->min)
		sum->min = call->duration;
	if (call->duration > sum->max)
		sum->max = call->duration;
	__u64 bucket = bucket_of(call->duration);
	barrier_var(bucket);
	if (bucket < BUCKETS)
		sum->counts[bucket]++;
	else
		sum->counts[BUCKETS - 1]++;
}

SEC("raw_tp/sys_enter")
int sideband_enter(__u64 *context)
{
	if (!running)
		return 0;
	__u64 key = bpf_get_current_task();
	__u32 number = context[1], slot = 0;
	struct task *t = bpf_map_lookup_elem(&tasks, &key);
	if (!t)
		t = join(key, plan_of(number, 0)->flags & EXECUTES);
	if (!t)
		return 0;
	t->phase = IN_IGNORED_CALL;
	if (scope >= EVERYONE && !in_wide_scope())
		return 0;
	read_arguments(&t->call, context[0]);
	const volatile struct plan *plan = plan_of(number, t->call.compat);
	if (!(plan->flags & (SHOWN | FOLLOWED)))
		return 0;
	t->call.number = number;
	if (!settings.sums) {
		t->ids = ids();
		if (plan->flags & FINAL || (t->call.compat && is_compat_exit(number))) {
			t->call.state = UNFINISHED;
			t->call.duration = 0;
			if (!settings.failures && !settings.min_duration)
				write(context, &t->call, sizeof(t->call));
			return 0;
		}
		struct sample *s = plan->flags & READS ? bpf_map_lookup_elem(&scratch, &slot) : 0;
		if (s) {
			copy_inputs(s, t, plan);
			if (plan->argv)
				copy_argv(s, plan->argv, argument(t, plan->argv));
			t->stashed = !bpf_map_update_elem(&stash, &key, s, 0);
		}
	}
	t->phase = IN_CALL;
	t->start = bpf_ktime_get_ns();
	return 0;
}

// write_continued tells of a call that began before the trace, or that seccomp refused.
static __always_inline void write_continued(__u64 *context)
{
	struct header call = {.state = CONTINUED, .compat = is_compat(context[0]), .result = context[1]};
	call.number = read_register(context[0], settings.arm ? ARM_NUMBER : X86_NUMBER);
	if (plan_of((__u32)call.number, call.compat)->flags & (SHOWN | FOLLOWED))
		write(context, &call, sizeof(call));
}

SEC("raw_tp/sys_exit")
int sideband_exit(__u64 *context)
{
	if (!running)
		return 0;
	__u64 key = bpf_get_current_task();
	struct task *t = bpf_map_lookup_elem(&tasks, &key);
	if (!t && !settings.sums)
		t = join(key, 0);
	if (!t)
		return 0;
	__u32 phase = t->phase;
	t->phase = BETWEEN_CALLS;
	if (phase != IN_CALL) {
		if (phase == BETWEEN_CALLS && !settings.sums && (scope < EVERYONE || in_wide_scope()))
			write_continued(context);
		return 0;
	}
	__u64 now = bpf_ktime_get_ns();
	t->call.state = FINISHED;
	t->call.duration = now - t->start;
	t->call.result = context[1];
	int failed = context[1] >= (__u64)-MAX_ERRNO;
	int wanted = t->call.duration >= settings.min_duration && (failed || !settings.failures);
	if (settings.sums) {
		if (wanted)
			add_to_sum(&t->call, now, failed);
		return 0;
	}
	const volatile struct plan *plan = plan_of((__u32)t->call.number, t->call.compat);
	if (wanted || plan->flags & FOLLOWED) {
		if (plan->flags & (READS | FILLS))
			write_with_copies(context, key, t, plan);
		else
			write(context, &t->call, sizeof(t->call));
	}
	if (t->stashed)
		bpf_map_delete_elem(&stash, &key);
	t->stashed = 0;
	return 0;
}

// A new task starts by returning from its parent's call, which is not its own.
SEC("raw_tp/sched_process_fork")
int sideband_fork(__u64 *context)
{
	__u64 parent = context[0], child = context[1];
	struct task fresh = {.phase = IN_IGNORED_CALL};
	if (!running || (!bpf_map_lookup_elem(&tasks, &parent) && !join(parent, 0)))
		return 0;
	if (bpf_map_update_elem(&tasks, &child, &fresh, 0))
		__sync_fetch_and_add(&untraced, 1);
	return 0;
}

// Another task may get the same address, or the same id.
SEC("raw_tp/sched_process_exit")
int sideband_end(__u64 *context)
{
	__u64 key = context[0];
	if (bpf_map_lookup_elem(&tasks, &key)) {
		bpf_map_delete_elem(&tasks, &key);
		bpf_map_delete_elem(&stash, &key);
	}
	__u32 id = ids();
	if (scope < EVERYONE && bpf_map_lookup_elem(&seeds, &id))
		bpf_map_delete_elem(&seeds, &id);
	return 0;
}

// The kernel offers the helpers that read memory only to programs that say this.
char _license[] SEC("license") = "Dual MIT/GPL";
