// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What all counting programs share. The few kernel names are declared here, so
// that the objects depend on no architecture's headers.
#pragma once

typedef unsigned char __u8;
typedef unsigned short __u16, __be16;
typedef unsigned int __u32, __be32, __wsum;
typedef unsigned long long __u64;
typedef int __s32;
typedef long long __s64;

#include <bpf/bpf_helpers.h>

enum { MAP_HASH = 1, MAP_PERF_EVENT_ARRAY = 4, MAP_PERCPU_ARRAY = 6 };
enum { UPDATE_ANY, UPDATE_NEW };
enum { PRESERVE_ELEMS = 1 << 11 };

// What the kernel gives for an event: running totals since it was opened.
struct bpf_perf_event_value {
	__u64 counter, enabled, running;
};
typedef struct bpf_perf_event_value reading;

// A sum of differences between readings. It holds the time stopped, not the time
// running, so that a reader who sees half an update does not see multiplexing.
struct total {
	__u64 value, enabled, stopped;
};

#define PER_CPU(name, type_)                      \
	struct {                                  \
		__uint(type, MAP_PERCPU_ARRAY);   \
		__uint(key_size, sizeof(__u32));  \
		__uint(value_size, sizeof(type_)); \
		__uint(max_entries, 1);           \
	} name SEC(".maps")

// The events stay in the map when the process that put them there is gone.
struct {
	__uint(type, MAP_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
	__uint(map_flags, PRESERVE_ELEMS);
} events SEC(".maps");

static __always_inline void *element(void *map, __u32 index)
{
	return bpf_map_lookup_elem(map, &index);
}

static __always_inline int read_event(__u32 row, reading *out)
{
	return !bpf_perf_event_read_value(&events, row + bpf_get_smp_processor_id(), out, sizeof(*out));
}

static __always_inline struct total between(const reading *from, const reading *to)
{
	__u64 enabled = to->enabled - from->enabled, running = to->running - from->running;

	return (struct total){ to->counter - from->counter, enabled, enabled - running };
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
