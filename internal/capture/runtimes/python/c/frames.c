// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Reads the Python frames of the running thread, on amd64. It sends a reading for each sample,
// and a description of each code object that is new, so that names outlive their process.
//
// A program cannot take a page fault, and NUMA balancing hides every page until its next use.
// So what the thread has not used lately may be unreadable here, though the recorder can read it.
//
// The caches are arrays, which take no lock and so are safe in any interrupt.

typedef unsigned char __u8;
typedef unsigned short __u16, __be16;
typedef unsigned int __u32, __be32, __wsum;
typedef unsigned long long __u64;
typedef int __s32;
typedef long long __s64;

#include <bpf/bpf_helpers.h>

// Only the names matter: the loader finds the offsets in the running kernel's BTF.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct mm_struct {
	unsigned long start_code, start_stack;
};
struct thread_struct {
	unsigned long fsbase;
};
struct task_struct {
	struct mm_struct *mm;
	struct thread_struct thread;
};
#pragma clang attribute pop

enum { MAP_ARRAY = 2, MAP_PERF_EVENT_ARRAY = 4, MAP_PERCPU_ARRAY = 6, MAP_LRU_HASH = 9 };
#define CURRENT_CPU 0xffffffffULL
#define REGISTER_IP 16

// Before Linux 6.8 the verifier forgets a check of one copy of a value when the compiler goes on to
// use another. After this, the compiler knows no other.
#define PIN(value) asm volatile("" : "+r"(value))

// These are as in reading.go.
enum { SAMPLE, WAIT, DESCRIPTION };
enum { WHOLE, BROKEN, DEEP };

#define MAX_FRAMES 1024
#define MAX_FRESH 64
#define MAX_TEXT 1024
#define MAX_LINES 8192
#define SEEN_SLOTS 65536
#define THREAD_SLOTS 4096
#define ENTRY_OWNER 3

// Where glibc has a thread's first values of pthread_setspecific, from pthread_self.
#define SPECIFIC_START 0x300
#define SPECIFIC_END 0x510

// As layout in layout.go.
struct layout {
	__u16 minor;
	__u16 interpreters, next_interpreter, threads;
	__u16 next_thread, thread_id, frame, cframe, previous_cframe;
	__u16 previous, code, instruction, entry, copy_index, frame_size;
	__u16 name, file, first_line, lines, bytecode, copies;
	__u16 header, kind_shift, ascii_text, wide_text;
	__u16 unused[3];
};

// As process and image in process.go.
struct process {
	__u64 runtime, code_type;
	struct layout layout;
};

struct image {
	__u64 start_code, start_stack;
};

struct frame {
	__u64 key;
	__u32 offset; // of the instruction, in bytes
	__u32 entry; // if C called it, 1 and the low half of an address in that call's stack frame
};

struct reading {
	__u16 kind, status;
	__u32 count;
	__u64 ip;
	struct frame frames[MAX_FRAMES];
};

struct description {
	__u16 kind, minor;
	__s32 first_line;
	__u64 key, code;
	__u16 sizes[3]; // of the name, the file and the line table, which follow each other in data
	__u8 widths[2]; // of a character of the first two; 0 if the text could not be read
	__u32 whole_lines, used;
	__u8 data[2 * MAX_TEXT + MAX_LINES];
};

struct scratch {
	struct process process;
	__u64 salt, thread_id;
	__u64 interpreter, thread; // the next to search
	__u64 frame, cframe; // the next to read
	__u64 found;
	__u64 hidden; // the search met a page that it cannot read
	__u64 specific; // the next offset to search then
	__u64 last_code, last_key;
	__u64 fresh_count;
	struct {
		__u64 key, code;
	} fresh[MAX_FRESH];
	__u64 object[32];
	struct reading reading;
	struct description description;
};

struct cached_thread {
	__u64 ids, state;
};

// The recorder changes it to have every code object described again.
__u64 generation;

#define MAP(name, kind, key_type, value_type, size) \
	struct { \
		__uint(type, kind); \
		__uint(key_size, sizeof(key_type)); \
		__uint(value_size, sizeof(value_type)); \
		__uint(max_entries, size); \
	} name SEC(".maps")

MAP(sideband_pythons, MAP_LRU_HASH, struct image, struct process, 8192);
MAP(sideband_seen, MAP_ARRAY, __u32, __u64, SEEN_SLOTS);
MAP(sideband_states, MAP_ARRAY, __u32, struct cached_thread, THREAD_SLOTS);
MAP(sideband_room, MAP_PERCPU_ARRAY, __u32, struct scratch, 2); // A sample can interrupt a wait.
MAP(sideband_frames, MAP_PERF_EVENT_ARRAY, __u32, __u32, 0);

static __always_inline __u64 word(__u64 address)
{
	__u64 value; // A failure gives 0.

	bpf_probe_read_user(&value, sizeof(value), (void *)address);
	return value;
}

// follow reads a pointer of the search.
static __always_inline __u64 follow(struct scratch *s, __u64 address)
{
	__u64 value;

	if (bpf_probe_read_user(&value, sizeof(value), (void *)address))
		s->hidden = 1;
	return value;
}

// load copies the start of an object, for field.
static __always_inline long load(struct scratch *s, __u64 address, __u32 size)
{
	return bpf_probe_read_user(s->object, size & 0xff, (void *)address);
}

static __always_inline __u64 field(struct scratch *s, __u32 offset)
{
	return s->object[offset / 8 % 32] >> (offset & 7) * 8;
}

static __always_inline __u64 mix(__u64 sum, __u64 value)
{
	sum = (sum ^ value) * 0x9e3779b97f4a7c15;
	return sum ^ sum >> 32;
}

static __always_inline __u64 *seen_slot(__u64 key)
{
	__u32 slot = key % SEEN_SLOTS;

	return bpf_map_lookup_elem(&sideband_seen, &slot);
}

// enter starts on the frames of a thread state, if that is the running thread's and has any.
static __always_inline int enter(struct scratch *s, __u64 state)
{
	struct layout *l = &s->process.layout;

	if (word(state + l->thread_id) != s->thread_id)
		return 0;
	s->cframe = l->cframe ? word(state + l->cframe) : 0;
	s->frame = word((l->minor == 11 || l->minor == 12 ? s->cframe : state) + l->frame);
	return s->frame != 0;
}

// search_specific looks at one more of the thread's own values, among which Python keeps its state.
static __always_inline int search_specific(struct scratch *s)
{
	__u64 state;

	if (s->specific >= SPECIFIC_END) {
		s->reading.status = BROKEN;
		return 0;
	}
	state = word(s->thread_id + s->specific);
	s->specific += 8;
	if (state && enter(s, state))
		s->found = state;
	return 1;
}

// search looks at one more thread state. A thread may have one in each interpreter.
static __always_inline int search(struct scratch *s)
{
	struct layout *l = &s->process.layout;

	if (!s->thread) {
		if (!s->interpreter)
			return s->hidden && !s->found && !s->reading.count && search_specific(s);
		s->thread = follow(s, s->interpreter + l->threads);
		s->interpreter = follow(s, s->interpreter + l->next_interpreter);
	} else if (enter(s, s->thread)) {
		s->found = s->thread;
		s->thread = 0;
	} else {
		s->thread = follow(s, s->thread + l->next_thread);
	}
	return 1;
}

// mix_end mixes in the last bytes of a string or a bytes, whose data starts at an offset.
// For a short one they include its length. It is as contents in process.go.
static __always_inline __u64 mix_end(struct scratch *s, __u64 sum, __u64 object, __u64 data)
{
	__u64 end[3], length = word(object + s->process.layout.header);

	bpf_probe_read_user(end, sizeof(end), (void *)(object + data + length - sizeof(end)));
	return mix(mix(mix(mix(sum, length), end[0]), end[1]), end[2]);
}

// note_code checks a code object, and has it described if it is new. It returns 0 if it is none.
// The key has more than addresses, since other objects may come to lie at all of them.
static __always_inline __u64 note_code(struct scratch *s, __u64 code)
{
	struct layout *l = &s->process.layout;
	__u64 key, name, count, *seen;

	if (code && code == s->last_code) // a recursion
		return s->last_key;
	key = mix(s->salt, code);
	if (load(s, code, l->lines + 8)) {
		key = mix(key, bpf_get_current_pid_tgid() >> 32); // The recorder checks it, and reads it.
	} else if (field(s, l->header - 8) == s->process.code_type) {
		name = field(s, l->name);
		key = mix_end(s, mix(mix(key, name), (__u32)field(s, l->first_line)), name, l->ascii_text);
		key = mix_end(s, mix(key, field(s, l->file)), field(s, l->file), l->ascii_text);
		key = mix_end(s, mix(key, field(s, l->lines)), field(s, l->lines), l->header + 16);
	} else {
		return 0;
	}
	key |= 1ULL << 63;
	s->last_code = code;
	s->last_key = key;
	seen = seen_slot(key);
	count = s->fresh_count;
	if (seen && *seen != key && count < MAX_FRESH) {
		*seen = key;
		s->fresh[count].key = key;
		s->fresh[count].code = code;
		s->fresh_count = count + 1;
	}
	return key;
}

// sideband_step does one step of the search or of the walk, and returns 0 if none is left.
// The verifier follows a global function only once, however often it is called.
__noinline int sideband_step(__u32 room)
{
	struct scratch *s = bpf_map_lookup_elem(&sideband_room, &room);
	__u64 address, code, instruction, count, start;
	struct layout *l;
	struct frame *f;
	__u32 copy;
	__u8 entry;

	if (!s)
		return 0;
	l = &s->process.layout;
	address = s->frame;
	count = s->reading.count;
	if (!address)
		return search(s);
	if (load(s, address, l->frame_size))
		goto broken;
	s->frame = field(s, l->previous);
	entry = l->minor < 11 ? 1 : field(s, l->entry);
	if (l->minor >= 12 && entry >= ENTRY_OWNER) { // a frame on the C stack, with no code
		s->reading.frames[(count - 1) % MAX_FRAMES].entry = address | 1;
		return 1;
	}
	if (count >= MAX_FRAMES) {
		s->reading.status = DEEP;
		return 0;
	}
	f = &s->reading.frames[count];
	PIN(f);
	f->entry = 0;
	if (l->minor < 12 && entry) {
		f->entry = s->cframe | 1;
		s->cframe = s->cframe ? word(s->cframe + l->previous_cframe) : 0;
	}
	code = field(s, l->code) & ~3ULL;
	instruction = field(s, l->instruction);
	copy = l->copies ? field(s, l->copy_index) : 0;
	start = copy ? word(word(code + l->copies) + 8 + 8ULL * copy) : code + l->bytecode;
	f->offset = l->minor >= 11 ? instruction - start : l->minor == 10 ? 2 * instruction : instruction;
	f->key = note_code(s, code);
	if (!f->key)
		goto broken;
	s->reading.count++;
	return 1;
broken:
	s->reading.status = BROKEN;
	return 0;
}

__noinline int sideband_steps(__u32 room)
{
#pragma nounroll
	for (int i = 0; i < 64; i++)
		if (!sideband_step(room))
			return 0;
	return 1;
}

// sideband_copy adds bytes of the target to the description, and returns whether it could.
__noinline int sideband_copy(__u32 room, __u64 part, __u64 address, __u64 size)
{
	struct scratch *s = bpf_map_lookup_elem(&sideband_room, &room);
	__u64 used;

	if (!s || part > 2)
		return 0;
	used = s->description.used;
	s->description.sizes[part] = 0;
	PIN(size);
	if (used > 2 * MAX_TEXT || size > MAX_LINES || bpf_probe_read_user(&s->description.data[used], size, (void *)address))
		return 0;
	s->description.sizes[part] = size;
	s->description.used = used + size;
	return 1;
}

static __always_inline __u8 copy_text(struct scratch *s, __u32 room, __u32 part, __u64 text)
{
	struct layout *l = &s->process.layout;
	__u64 state = word(text + l->header + 16) >> l->kind_shift;
	__u64 width = state & 7, size = word(text + l->header) * width;

	text += state & 0x10 ? l->ascii_text : l->wide_text;
	return sideband_copy(room, part, text, size < MAX_TEXT ? size : MAX_TEXT) ? width : 0;
}

// sideband_describe describes one of the new code objects, and returns the size of that.
__noinline int sideband_describe(__u32 room, __u32 index)
{
	struct scratch *s = bpf_map_lookup_elem(&sideband_room, &room);
	struct description *d;
	struct layout *l;
	__u64 lines;

	if (!s || index >= s->fresh_count)
		return 0;
	d = &s->description;
	l = &s->process.layout;
	d->kind = DESCRIPTION;
	d->minor = l->minor;
	d->key = s->fresh[index % MAX_FRESH].key;
	d->code = s->fresh[index % MAX_FRESH].code;
	d->first_line = word(d->code + l->first_line);
	d->used = 0;
	d->widths[0] = copy_text(s, room, 0, word(d->code + l->name));
	d->widths[1] = copy_text(s, room, 1, word(d->code + l->file));
	lines = word(d->code + l->lines);
	d->whole_lines = sideband_copy(room, 2, lines + l->header + 16, word(lines + l->header));
	return __builtin_offsetof(struct description, data) + d->used;
}

// sideband_unsee has the latest description made again, since it did not fit the ring.
__noinline int sideband_unsee(__u32 room)
{
	struct scratch *s = bpf_map_lookup_elem(&sideband_room, &room);
	__u64 *seen = s ? seen_slot(s->description.key) : 0;

	if (seen)
		*seen = 0;
	return 0;
}

// sideband_read fills in the reading, and returns 0 if the running thread is not of a Python.
__noinline int sideband_read(__u32 room)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	__u64 ids = bpf_get_current_pid_tgid();
	__u32 slot = ids % THREAD_SLOTS;
	struct cached_thread *cached;
	struct process *process;
	struct mm_struct *mm;
	struct image image;
	struct scratch *s;
	int i;

	bpf_probe_read_kernel(&mm, sizeof(mm), &task->mm);
	if (!mm)
		return 0;
	bpf_probe_read_kernel(&image.start_code, sizeof(__u64), &mm->start_code);
	bpf_probe_read_kernel(&image.start_stack, sizeof(__u64), &mm->start_stack);
	process = bpf_map_lookup_elem(&sideband_pythons, &image);
	if (!process)
		return 0;
	s = bpf_map_lookup_elem(&sideband_room, &room);
	cached = bpf_map_lookup_elem(&sideband_states, &slot);
	if (!s || !cached)
		return 0;
	s->process = *process;
	s->salt = mix(mix(generation, image.start_stack), process->runtime);
	bpf_probe_read_kernel(&s->thread_id, sizeof(__u64), &task->thread.fsbase); // as pthread_self gives it
	s->thread = s->frame = s->found = s->last_code = s->fresh_count = 0;
	s->reading.count = 0;
	s->reading.status = WHOLE;
	s->hidden = 0;
	s->specific = SPECIFIC_START;
	s->interpreter = follow(s, process->runtime + process->layout.interpreters);
	if (cached->ids == ids && !word(s->interpreter + process->layout.next_interpreter) && enter(s, cached->state))
		s->interpreter = 0;
#pragma nounroll
	for (i = 0; i < 48; i++)
		if (!sideband_steps(room))
			goto done;
	s->reading.status = BROKEN;
done:
	if (s->found) {
		cached->ids = ids;
		cached->state = s->found;
	}
	return 1;
}

static __always_inline void send(void *context, __u32 kind, __u64 ip)
{
	__u32 room = kind;
	struct scratch *s;
	__u64 size;

	if (!sideband_read(kind))
		return;
	s = bpf_map_lookup_elem(&sideband_room, &room);
	if (!s)
		return;
	s->reading.kind = kind;
	s->reading.ip = ip;
	size = __builtin_offsetof(struct reading, frames) + (__u64)s->reading.count * sizeof(struct frame);
	PIN(size);
	if (size <= sizeof(s->reading))
		bpf_perf_event_output(context, &sideband_frames, CURRENT_CPU, &s->reading, size);
#pragma nounroll
	for (int i = 0; i < MAX_FRESH; i++) {
		size = (__u32)sideband_describe(kind, i);
		PIN(size);
		if (!size || size > sizeof(s->description))
			break;
		if (bpf_perf_event_output(context, &sideband_frames, CURRENT_CPU, &s->description, size))
			sideband_unsee(kind);
	}
}

SEC("perf_event")
int sideband_python(__u64 *registers)
{
	send(registers, SAMPLE, registers[REGISTER_IP]);
	return 1; // The kernel goes on to write the sample.
}

// The programs of waits end in a call of the one of these two that has their type.
SEC("raw_tp")
int sideband_py_wait(void *context)
{
	send(context, WAIT, 0);
	return 0;
}

SEC("kprobe")
int sideband_py_probe(void *context)
{
	send(context, WAIT, 0);
	return 0;
}

char sideband_license[] SEC("license") = "Dual MIT/GPL";
