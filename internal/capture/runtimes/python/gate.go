package python

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/perf"
)

// A gate is the BPF program that the sampling events have. It passes each sample on to the
// program that reads frames, once there is one. A task takes its event's program at birth,
// so that must be there before any Python is, and a gate takes next to no time to load.
type gate struct{ next *ebpf.Map }

func attachGate(events []*perf.Event) (*gate, error) {
	if err := Available(); err != nil {
		return nil, err
	}
	defer sys.LiftMemoryLock()()
	next, err := ebpf.NewMap(&ebpf.MapSpec{Name: "sideband_gate", Type: ebpf.ProgramArray, KeySize: 4, ValueSize: 4, MaxEntries: 1})
	if err != nil {
		return nil, fmt.Errorf("cannot make a BPF map: %w", err)
	}
	g := &gate{next}
	if err := g.attach(events); err != nil {
		return nil, errors.Join(err, g.close())
	}
	return g, nil
}

func (g *gate) attach(events []*perf.Event) error {
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "sideband_gate", Type: ebpf.PerfEvent, License: "Dual MIT/GPL",
		Instructions: asm.Instructions{
			asm.LoadMapPtr(asm.R2, g.next.FD()),
			asm.Mov.Imm(asm.R3, 0),
			asm.FnTailCall.Call(),
			asm.Mov.Imm(asm.R0, 1), // The kernel goes on to write the sample.
			asm.Return(),
		},
	})
	if err != nil {
		return fmt.Errorf("cannot load BPF programs: %w", err)
	}
	defer program.Close() // The events keep it.
	for _, event := range events {
		for _, d := range event.Descriptors() {
			if err := unix.IoctlSetInt(d.FD, unix.PERF_EVENT_IOC_SET_BPF, program.FD()); err != nil {
				return fmt.Errorf("cannot attach a BPF program to %s: %w", event.Spec().Name, err)
			}
		}
	}
	return nil
}

func (g *gate) leadTo(program *ebpf.Program) error { return g.next.Put(uint32(0), program) }

// close leaves the gate leading nowhere, until it ends with its events.
func (g *gate) close() error { return g.next.Close() }
