package tracefmt

import "slices"

// integer is one of C's integer types. A value of it is held extended to 64 bits.
type integer struct {
	size   uint8
	signed bool
}

func cInt() integer { return integer{4, true} }

// wrap converts n to the type.
func (k integer) wrap(n uint64) uint64 {
	spare := 64 - 8*k.size
	if k.signed {
		return uint64(int64(n<<spare) >> spare)
	}
	return n << spare >> spare
}

func (k integer) promoted() integer {
	if k.size < 4 {
		return cInt()
	}
	return k
}

// common returns the type in which C combines two operands.
func common(a, b integer) integer {
	a = a.promoted()
	b = b.promoted()
	switch {
	case a.size > b.size:
		return a
	case b.size > a.size:
		return b
	}
	return integer{a.size, a.signed && b.signed}
}

// namedType returns the type that words spell. A pointer is an unsigned long.
func (t *target) namedType(words []string) (integer, bool) {
	if slices.Contains(words, "*") {
		return integer{t.long, false}, true
	}
	kind := cInt()
	longs := 0
	named := false
	for _, word := range words {
		switch word {
		case "const", "volatile":
			continue
		case "int", "signed":
		case "unsigned":
			kind.signed = false
		case "char":
			kind.size = 1
		case "short":
			kind.size = 2
		case "long":
			if kind.size, longs = t.long, longs+1; longs > 1 {
				kind.size = 8
			}
		default:
			return t.typedef(word)
		}
		named = true
	}
	return kind, named
}

// typedef knows the kernel's types whose size does not depend on its configuration.
func (t *target) typedef(name string) (integer, bool) {
	switch name {
	case "u8", "__u8", "uint8_t", "u_char", "bool", "_Bool":
		return integer{1, false}, true
	case "s8", "__s8", "int8_t":
		return integer{1, true}, true
	case "u16", "__u16", "uint16_t", "ushort", "umode_t", "__le16", "__be16":
		return integer{2, false}, true
	case "s16", "__s16", "int16_t":
		return integer{2, true}, true
	case "u32", "__u32", "uint32_t", "uint", "gfp_t", "dev_t", "fmode_t", "uid_t", "gid_t", "__le32", "__be32":
		return integer{4, false}, true
	case "s32", "__s32", "int32_t", "pid_t":
		return cInt(), true
	case "u64", "__u64", "uint64_t", "__le64", "__be64":
		return integer{8, false}, true
	case "s64", "__s64", "int64_t", "loff_t", "ktime_t":
		return integer{8, true}, true
	case "size_t", "ulong", "uintptr_t", "pgoff_t", "vm_flags_t":
		return integer{t.long, false}, true
	case "ssize_t":
		return integer{t.long, true}, true
	}
	return integer{}, false
}

// enumerator knows the few names that formats leave unresolved and whose values never change.
func enumerator(name string) (uint64, bool) {
	for _, names := range [][]string{
		{"false", "true"},
		{"NULL"},
		{"HRTIMER_NORESTART", "HRTIMER_RESTART"},
		{
			"HI_SOFTIRQ", "TIMER_SOFTIRQ", "NET_TX_SOFTIRQ", "NET_RX_SOFTIRQ", "BLOCK_SOFTIRQ",
			"IRQ_POLL_SOFTIRQ", "TASKLET_SOFTIRQ", "SCHED_SOFTIRQ", "HRTIMER_SOFTIRQ", "RCU_SOFTIRQ",
		},
	} {
		if i := slices.Index(names, name); i >= 0 {
			return uint64(i), true
		}
	}
	return 0, false
}
