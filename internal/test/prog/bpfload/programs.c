//go:build ignore

// Socket filters of two functions each. Tests look for these lines in annotations.

#define SEC(name) __attribute__((section(name), used))

static unsigned int (*const bpf_get_prandom_u32)(void) = (void *)7;

struct __sk_buff {
	unsigned int len;
};

static __attribute__((noinline)) unsigned long burn_inner(unsigned long inner)
{
#pragma nounroll
	for (int i = 0; i < 200; i++)
		inner = (inner ^ inner >> 7) * 48271;
	return inner;
}

SEC("socket") int burn_outer(struct __sk_buff *skb)
{
	unsigned long outer = skb->len + bpf_get_prandom_u32();
#pragma nounroll
	for (int i = 0; i < 200; i++)
		outer = (outer ^ outer >> 9) * 69621;
	return burn_inner(outer) & 1;
}

// This pair has no loop, so the verifier is done with it quickly.
static __attribute__((noinline)) int brief_inner(int length)
{
	return length * 3;
}

SEC("socket") int brief_outer(struct __sk_buff *skb)
{
	return brief_inner(skb->len) & 1;
}

char _license[] SEC("license") = "Dual MIT/GPL";
