package offcpu

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sideband-perf/sideband/record"
)

// kernelSymbols has what it takes to give a wait its kernel stack. The zero value knows nothing.
type kernelSymbols struct {
	addresses map[string]uint64
	scheduler [][2]uint64 // the starts and ends of the functions that every wait goes through
}

// loadKernelSymbols starts to read them, and returns a function that waits for the result.
func loadKernelSymbols() func() *kernelSymbols {
	load := sync.OnceValue(func() *kernelSymbols {
		text, _ := os.ReadFile("/proc/kallsyms") // Without it, stacks stay as the kernel gave them.
		return parseKernelSymbols(string(text))
	})
	go load()
	return load
}

func parseKernelSymbols(text string) *kernelSymbols {
	k := &kernelSymbols{addresses: make(map[string]uint64, len(text)/48)}
	var open uint64 // the start of a function of the scheduler, whose end is the next symbol
	for line := range strings.Lines(text) {
		hex, rest, _ := strings.Cut(line, " ")
		kind, name, _ := strings.Cut(rest, " ")
		addr, _ := strconv.ParseUint(hex, 16, 64)
		if addr == 0 || !strings.ContainsAny(kind, "tTwW") {
			continue
		}
		name, _, _ = strings.Cut(strings.TrimSpace(name), "\t")
		if _, taken := k.addresses[name]; taken {
			k.addresses[name] = 0 // A name that several functions share says nothing.
		} else {
			k.addresses[name] = addr
		}
		if open != 0 && addr > open {
			k.scheduler = append(k.scheduler, [2]uint64{open, addr})
			open = 0
		}
		if isScheduler(name) {
			open = addr
		}
	}
	return k
}

func isScheduler(name string) bool {
	name, _, _ = strings.Cut(name, ".")
	switch name {
	case "__schedule", "schedule", "schedule_timeout", "schedule_hrtimeout_range", "schedule_hrtimeout_range_clock",
		"schedule_preempt_disabled", "preempt_schedule_common":
		return true
	}
	return false
}

// chain returns the text of /proc/PID/stack as a call chain.
func (k *kernelSymbols) chain(stack []byte) (chain []uint64) {
	for line := range strings.Lines(string(stack)) { // [<0>] ep_poll+0x2d/0x90
		_, place, _ := strings.Cut(line, "] ")
		name, rest, _ := strings.Cut(place, "+")
		hex, _, _ := strings.Cut(rest, "/")
		offset, err := strconv.ParseUint(hex, 0, 64)
		if addr := k.addresses[name]; addr != 0 && err == nil {
			chain = append(chain, addr+offset)
		}
	}
	if len(chain) == 0 {
		return nil
	}
	chain[0]-- // The first address of a chain is taken for no return address.
	return slices.Insert(chain, 0, record.ContextKernel)
}

// maxTracingFrames is more than lie between the scheduler and the code that takes a sample.
const maxTracingFrames = 12

// appendTrimmed appends a chain without the scheduler and what that called. They are the same
// for all waits, and would hide the function that waits from a report of the innermost frames.
func (k *kernelSymbols) appendTrimmed(out, chain []uint64) []uint64 {
	if len(chain) == 0 || chain[0] != record.ContextKernel {
		return append(out, chain...)
	}
	first := 0
	for i := 1; i+1 < len(chain) && chain[i+1] < record.ContextFirst; i++ {
		if k.inScheduler(chain[i] - 1) {
			first = i + 1
		} else if first != 0 || i > maxTracingFrames {
			break
		}
	}
	if first == 0 {
		return append(out, chain...)
	}
	return append(append(out, record.ContextKernel, chain[first]-1), chain[first+1:]...)
}

func (k *kernelSymbols) inScheduler(addr uint64) bool {
	return slices.ContainsFunc(k.scheduler, func(f [2]uint64) bool { return f[0] <= addr && addr < f[1] })
}
