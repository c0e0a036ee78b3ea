package offcpu

import (
	"io"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/sideband-perf/sideband/internal/sys"
)

// Inspector reads what a blocked thread's stack does not hold, such as the frames of an interpreter.
type Inspector interface {
	// Look is called as the tracer looks at a thread.
	Look(pid, tid int32, sp uint64)
	// Keep gives the time of the sample that the latest look at a thread has become.
	Keep(tid int32, time uint64)
}

// ProgramType returns the type of program that [Tracer.Run] takes.
func (t *Tracer) ProgramType() ebpf.ProgramType {
	if t.method == byBPF && t.kernel.probed {
		return ebpf.Kprobe
	}
	return ebpf.RawTracepoint
}

// Run has a program run in a thread whenever the kernel takes the stack of one of its waits.
// The result is nil if the program needs no detaching. Any goroutine may call it.
func (t *Tracer) Run(program *ebpf.Program) (io.Closer, error) {
	switch t.method {
	case byLooking:
		return nil, nil
	case bySamples:
		defer sys.LiftMemoryLock()()
		return link.AttachRawTracepoint(link.RawTracepointOptions{Name: "sched_switch", Program: program})
	case byBPF:
	}
	next := "sideband_next"
	if t.kernel.probed {
		next = "sideband_probed"
	}
	return nil, t.kernel.collection.Maps[next].Put(uint32(0), program)
}
