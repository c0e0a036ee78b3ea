//go:build ignore

// Copies each BPF program to a ring from inside the call that loads it, when it has
// its id and code but no descriptor yet, so that nobody can have closed it.
// hook.go reads what this writes.

typedef unsigned char __u8;
typedef unsigned short __u16, __be16;
typedef unsigned int __u32, __be32, __wsum;
typedef unsigned long long __u64;
typedef int __s32;
typedef long long __s64;

#include <bpf/bpf_helpers.h>

// Only the names matter: the loader finds the offsets in the running kernel's BTF.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct btf {
	void *data;
	__u32 data_size, id;
};
typedef struct {
	__u32 val;
} kuid_t;
struct user_struct {
	kuid_t uid;
};
struct bpf_prog_aux {
	__u32 id, func_cnt, func_info_cnt, nr_linfo;
	__u64 load_time;
	char name[16];
	struct bpf_prog *prog, **func;
	void *func_info, *linfo, **jited_linfo;
	struct btf *btf;
	struct user_struct *user;
};
enum bpf_prog_type { BPF_PROG_TYPE_UNSPEC };
struct bpf_prog {
	enum bpf_prog_type type;
	__u32 jited_len;
	__u8 tag[8];
	void *bpf_func;
	struct bpf_prog_aux *aux;
};
#pragma clang attribute pop

enum { MAP_LRU_HASH = 9, MAP_RINGBUF = 27, NO_WAKEUP = 1, ONLY_IF_NEW = 1, PROGRAM_LOAD = 1 };
enum { CHUNK = 4096, MAX_CHUNKS = 512, MAX_FUNCTIONS = 256 };

// A program is a series of chunks. BEGIN comes first, those of one section add up, and SUMMARY comes last.
enum section { ADDRESSES, LENGTHS, TAGS, CODE, FUNC_INFO, LINE_INFO, LINE_ADDRESSES, TYPES, SUMMARY, BEGIN };

struct chunk {
	__u32 id;
	__u16 section, length;
	char data[];
};

struct summary {
	__u64 load_time;
	__u32 type, uid, btf_id, unused;
	__u8 tag[8];
	char name[16];
};

struct {
	__uint(type, MAP_RINGBUF);
	__uint(max_entries, 8 << 20);
} ring SEC(".maps");

// What need not be sent again. The programs of one object file share their BTF,
// which can be far larger than they are.
struct {
	__uint(type, MAP_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, __u64); // a program's id, or a BTF's in the upper half
	__type(value, __u64);
} sent SEC(".maps");

#define READ(place) ({ typeof(place) value; if (bpf_probe_read_kernel(&value, sizeof(value), &(place))) return 0; value; })

// The verifier wants a constant for room.
static __always_inline int send_chunk(__u32 id, __u32 section, __u64 from, __u64 length, __u64 room)
{
	struct chunk *chunk = bpf_ringbuf_reserve(&ring, sizeof(*chunk) + room, 0);
	if (!chunk)
		return 0;
	chunk->id = id;
	chunk->section = section;
	chunk->length = length;
	barrier_var(length);
	if (length > room || bpf_probe_read_kernel(chunk->data, length, (void *)from)) {
		bpf_ringbuf_discard(chunk, NO_WAKEUP);
		return 0;
	}
	// The kernel's own record of the load wakes the reader.
	bpf_ringbuf_submit(chunk, NO_WAKEUP);
	return 1;
}

// The functions below return 1 if all was sent. They are global so that each is verified once.

__noinline int send_piece(__u32 id, __u32 section, __u64 from, __u64 length)
{
	if (length <= 56)
		return send_chunk(id, section, from, length, 56);
	if (length <= 512)
		return send_chunk(id, section, from, length, 512);
	return send_chunk(id, section, from, length, CHUNK);
}

__noinline int send(__u32 id, __u32 section, __u64 from, __u64 length)
{
	if (length > CHUNK * MAX_CHUNKS)
		return 0;
#pragma nounroll
	for (__u64 at = 0; at < CHUNK * MAX_CHUNKS; at += CHUNK) {
		if (length <= at + CHUNK)
			return !length || send_piece(id, section, from + at, length - at);
		if (!send_piece(id, section, from + at, CHUNK))
			return 0;
	}
	return 0;
}

__noinline int send_function(__u32 id, __u64 address)
{
	struct bpf_prog *function = (void *)address;
	return send_piece(id, ADDRESSES, (__u64)&function->bpf_func, 8) &&
	       send_piece(id, LENGTHS, (__u64)&function->jited_len, 4) &&
	       send_piece(id, TAGS, (__u64)&function->tag, 8) &&
	       send(id, CODE, (__u64)READ(function->bpf_func), READ(function->jited_len));
}

__noinline int send_functions(__u32 id, __u64 address)
{
	struct bpf_prog *prog = (void *)address;
	struct bpf_prog_aux *aux = READ(prog->aux);
	struct bpf_prog **functions = READ(aux->func);
	__u32 count = READ(aux->func_cnt);
	if (!count)
		return send_function(id, address);
#pragma nounroll
	for (__u32 i = 0; i < MAX_FUNCTIONS; i++) {
		if (!send_function(id, (__u64)READ(functions[i])))
			return 0;
		if (i + 1 == count)
			return 1;
	}
	return 0;
}

static __always_inline int send_program(struct bpf_prog *prog)
{
	struct bpf_prog_aux *aux = READ(prog->aux);
	__u64 address = (__u64)READ(aux->prog); // prog again, as the plain number that a global function takes
	struct btf *btf = READ(aux->btf);
	struct user_struct *user = READ(aux->user);
	__u32 id = READ(aux->id);
	__u64 lines = READ(aux->nr_linfo);
	__u64 line_addresses = (__u64)READ(aux->jited_linfo);
	struct summary summary = {
		.load_time = READ(aux->load_time),
		.type = READ(prog->type),
		.uid = READ(user->uid.val),
		.btf_id = btf ? READ(btf->id) : 0,
	};
	__u64 btf_key = (__u64)summary.btf_id << 32;

	if (bpf_probe_read_kernel(summary.tag, sizeof(summary.tag), &prog->tag) ||
	    bpf_probe_read_kernel(summary.name, sizeof(summary.name), &aux->name) ||
	    !send_piece(id, BEGIN, address, 0) ||
	    !send_functions(id, address) ||
	    !send(id, FUNC_INFO, (__u64)READ(aux->func_info), READ(aux->func_info_cnt) * 8ull) ||
	    !send(id, LINE_INFO, (__u64)READ(aux->linfo), lines * 16) ||
	    (line_addresses && !send(id, LINE_ADDRESSES, line_addresses, lines * 8)))
		return 0;
	if (btf && !bpf_map_lookup_elem(&sent, &btf_key) && !send(id, TYPES, (__u64)READ(btf->data), READ(btf->data_size)))
		return 0;
	if (!send_chunk(id, SUMMARY, (__u64)&summary, sizeof(summary), sizeof(summary)))
		return 0;
	bpf_map_update_elem(&sent, &btf_key, &btf_key, 0);
	return 1;
}

SEC("fentry/perf_event_bpf_event")
int sideband_on_load(__u64 *arguments)
{
	if ((__u32)arguments[1] == PROGRAM_LOAD)
		send_program((void *)arguments[0]);
	return 0;
}

// Linux 5.10 lets no program attach to perf's functions. This one is called just
// after, before a program gets its first descriptor, and again for each further one.
SEC("fentry/security_bpf_prog")
int sideband_on_open(__u64 *arguments)
{
	struct bpf_prog *prog = (void *)arguments[0];
	struct bpf_prog_aux *aux = READ(prog->aux);
	__u64 key = READ(aux->id);

	// Only the first caller sends: the loader and the watcher can be here at once, and their chunks would mix.
	if (!bpf_map_update_elem(&sent, &key, &key, ONLY_IF_NEW))
		send_program(prog);
	return 0;
}

char _license[] SEC("license") = "Dual MIT/GPL";
