//go:build linux

// Package meter loads and drives the BPF programs behind the counters of package bpf.
//
// A leader is the one program that owns an event's counters, on every CPU. A registry, which perf uses too, lists the
// leaders. A follower reads a leader's counters for one user, and adds what they gained to that user's accounts: one
// for each thread or cgroup that it counts.
//
// Its errors are one-line reasons, fit to be shown beside a fallback.
package meter

import (
	"bytes"
	"embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/text/advice"
)

//go:generate sh c/build.sh

//go:embed c/*.o
var objects embed.FS

// Total is an account on one CPU: struct total in reading.h.
type Total struct {
	Value, Enabled, Stopped uint64
}

// Plus returns the sum of two totals.
func (t Total) Plus(u Total) Total {
	return Total{t.Value + u.Value, t.Enabled + u.Enabled, t.Stopped + u.Stopped}
}

// Minus returns what was added since an earlier total.
func (t Total) Minus(u Total) Total {
	return Total{t.Value - u.Value, t.Enabled - u.Enabled, t.Stopped - u.Stopped}
}

// Sum adds up totals.
func Sum(totals []Total) (sum Total) {
	for _, t := range totals {
		sum = sum.Plus(t)
	}
	return sum
}

// Running returns the time for which the event counted.
func (t Total) Running() uint64 { return t.Enabled - min(t.Stopped, t.Enabled) }

// object is one of the compiled files, and what to change in it before it is loaded.
type object struct {
	name      string
	constants map[string]uint64
	sizes     map[string]int       // entries, by map
	borrowed  map[string]*ebpf.Map // maps that exist already
	unused    []string             // programs not to load
	target    *ebpf.Program        // for fentry and fexit
	function  string
}

func (o object) load() (*ebpf.Collection, error) {
	data, err := objects.ReadFile("c/" + o.name + ".o")
	if err != nil {
		return nil, err
	}
	spec, err := ebpf.LoadCollectionSpecFromReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	// Constants are written in place: a collection with variables maps their sections
	// into memory, and so holds them until the next garbage collection.
	for name, value := range o.constants {
		variable := spec.Variables[name]
		section, _ := spec.Maps[variable.SectionName].Contents[0].Value.([]byte)
		binary.NativeEndian.PutUint64(section[variable.Offset:], value)
	}
	clear(spec.Variables)
	for _, name := range o.unused {
		delete(spec.Programs, name)
	}
	for name, size := range o.sizes {
		spec.Maps[name].MaxEntries = uint32(size)
	}
	for name, m := range o.borrowed {
		delete(spec.Maps, name)
		for _, program := range spec.Programs {
			err := program.Instructions.AssociateMap(name, m)
			if err != nil && !errors.Is(err, asm.ErrUnreferencedSymbol) {
				return nil, err
			}
		}
	}
	for _, program := range spec.Programs {
		claim(program)
		if o.target != nil {
			program.AttachTarget, program.AttachTo = o.target, o.function
		}
	}
	collection, err := ebpf.NewCollection(spec)
	if err != nil {
		return nil, explainLoad(err)
	}
	return collection, nil
}

// reason is an error in plain words, with the kernel's underneath.
type reason struct {
	text  string
	cause error
}

func (r *reason) Error() string { return r.text }
func (r *reason) Unwrap() error { return r.cause }

// claim names a program so that whoever lists the machine's programs, or finds it in a
// profile, can tell whose it is. The kernel keeps 15 bytes of a name.
func claim(program *ebpf.ProgramSpec) {
	program.Name = "sideband_" + strings.TrimPrefix(program.Name, "on_")
	if function := btf.FuncMetadata(&program.Instructions[0]); function != nil {
		function.Name = program.Name
	}
}

func explainLoad(err error) error {
	var verifier *ebpf.VerifierError
	if errors.As(err, &verifier) && slices.ContainsFunc(verifier.Log, refusesReadHelper) {
		return &reason{"this kernel does not let BPF programs read counters (bpf_perf_event_read_value)", err}
	}
	return Explain("load a BPF program", err)
}

func refusesReadHelper(line string) bool {
	return strings.Contains(line, "bpf_perf_event_read_value") &&
		!strings.Contains(line, "call ") && !strings.HasPrefix(line, ";")
}

// Explain says which action failed, and what to do if it was for want of privilege.
func Explain(action string, err error) error {
	var verifier *ebpf.VerifierError
	refused := errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES) && !errors.As(err, &verifier)
	switch {
	case refused && privileged():
		return &reason{"the kernel refuses to " + action + ", even with CAP_SYS_ADMIN", err}
	case refused:
		return &reason{"no permission to " + action + ": " + advice.Gain("CAP_SYS_ADMIN"), err}
	}
	return fmt.Errorf("cannot %s: %w", action, err)
}

func privileged() bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[0].Effective&(1<<unix.CAP_SYS_ADMIN) != 0
}

// loaded is a collection with its links.
type loaded struct {
	collection *ebpf.Collection
	links      []io.Closer
}

// Totals returns an account, indexed by CPU.
func (l *loaded) Totals(account int) ([]Total, error) {
	var totals []Total
	if err := l.collection.Maps["accounts"].Lookup(uint32(account), &totals); err != nil {
		return nil, fmt.Errorf("reading BPF totals: %w", err)
	}
	return totals, nil
}

// skipped returns how often the kernel left out a program because it was running already.
func (l *loaded) skipped(program string) (uint64, error) {
	stats, err := l.collection.Programs[program].Stats()
	if err != nil {
		return 0, err
	}
	return stats.RecursionMisses, nil
}

// Close detaches and unloads the programs.
func (l *loaded) Close() error {
	var errs []error
	for _, link := range slices.Backward(l.links) {
		errs = append(errs, link.Close())
	}
	l.collection.Close()
	return errors.Join(errs...)
}
