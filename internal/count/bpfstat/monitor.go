//go:build linux

// Package bpfstat follows the run-time statistics of all BPF programs, interval by interval.
package bpfstat

import (
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"sync"
	"time"

	"github.com/cilium/ebpf"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/count/meter"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/symbol/bpfname"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// maxHeld limits the kernel memory that a storm of loads can tie up.
const maxHeld = 4096

// Monitor holds a descriptor of each new or running program until the next refresh, so
// that its statistics outlive it. Idle programs are not held, or two monitors would keep
// each other's programs loaded for ever. It is for one goroutine.
type Monitor struct {
	statistics io.Closer
	loads      *perf.SideBand
	fallback   error
	lost       uint64

	known map[bpf.ProgramID]*program
	since time.Time

	tailCalls meter.TailCalls
	nextScan  time.Time // of the arrays of programs

	uses     uses
	nextUses time.Time

	// mu guards what note uses. It is held briefly, or a new program would be gone by then.
	mu      sync.Mutex
	arrived map[bpf.ProgramID]*program
	names   map[string]string // by tag, from the symbols of the loads in this interval
	held    int
}

type program struct {
	name, kind *string
	handle     *ebpf.Program // while it is held
	before     ebpf.ProgramStats
	old        bool   // it was there at the last refresh
	uncounted  string // why the statistics lack some or all of its runs
}

// Start enables the kernel's statistics and begins the first interval.
func Start() (*Monitor, error) {
	statistics, err := meter.EnableStatistics()
	if err != nil {
		return nil, err
	}
	m := &Monitor{
		statistics: statistics,
		known:      map[bpf.ProgramID]*program{},
		arrived:    map[bpf.ProgramID]*program{},
		names:      map[string]string{},
	}
	options := perf.SideBandOptions{Records: perf.SideBandBPF | perf.SideBandKsymbol}
	m.loads, m.fallback = perf.OpenSideBand(perf.Target{}, options, m.note)
	if _, err := m.Refresh(); err != nil {
		_ = m.Close()
		return nil, err
	}
	return m, nil
}

// Fallback returns why the monitor is not told of loads, or nil if it is.
func (m *Monitor) Fallback() error { return m.fallback }

// note takes hold of a program as soon as the kernel reports its load. It runs on the side band's goroutine.
func (m *Monitor) note(r record.Record) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch r := r.(type) {
	case *record.Ksymbol:
		if symbol, ok := bpfname.Parse(r.Name); ok && !r.Removed {
			m.names[symbol.Tag] = symbol.Name
		}
	case *record.BPFEvent:
		if r.Kind != record.BPFLoad {
			break
		}
		p := new(program)
		if m.held < maxHeld {
			if handle, err := ebpf.NewProgramFromID(ebpf.ProgramID(r.ProgramID)); err == nil {
				p.handle = handle
				m.held++
			}
		}
		if name, ok := m.names[hex.EncodeToString(r.Tag[:])]; ok {
			p.name = &name
		}
		m.arrived[bpf.ProgramID(r.ProgramID)] = p
	}
	return nil
}

// Refresh ends an interval and begins the next.
func (m *Monitor) Refresh() (result.ProgramInterval, error) {
	now := time.Now()
	interval := result.ProgramInterval{End: now, Length: now.Sub(m.since)}
	m.since = now
	if err := m.gather(); err != nil {
		return interval, err
	}
	if err := m.findTailCalled(now); err != nil {
		return interval, err
	}
	for id, p := range m.known {
		usage, err := m.measure(id, p)
		if err != nil {
			return interval, err
		}
		if usage.Gone {
			delete(m.known, id)
		}
		interval.Programs = append(interval.Programs, usage)
	}
	m.addUses(interval.Programs)
	if m.loads != nil {
		lost, _ := m.loads.Lost()
		interval.Complete = lost == m.lost
		m.lost = lost
	}
	return interval, nil
}

// addUses takes at most a twentieth of the time, since a machine can have millions of descriptors.
func (m *Monitor) addUses(programs []result.ProgramUsage) {
	if now := time.Now(); !now.Before(m.nextUses) {
		m.uses = findUses()
		m.nextUses = now.Add(20 * time.Since(now))
	}
	for i := range programs {
		if p := &programs[i]; !p.Gone {
			p.ProgramUses = m.uses[p.ID]
		}
	}
}

// gather adds to the known programs those that have arrived, and those that are loaded.
func (m *Monitor) gather() error {
	ids, err := bpf.ProgramIDs()
	m.mu.Lock()
	arrived := m.arrived
	m.arrived = map[bpf.ProgramID]*program{}
	m.names = map[string]string{}
	m.mu.Unlock()
	for id, p := range arrived {
		if m.known[id] == nil {
			m.known[id] = p
		} else {
			m.release(p)
		}
	}
	for _, id := range ids {
		if m.known[id] == nil {
			m.known[id] = new(program)
		}
	}
	return err
}

// findTailCalled marks the programs that a tail call can start. Arrays can be long, so while
// no program is new it takes at most a hundredth of the time.
func (m *Monitor) findTailCalled(now time.Time) error {
	due := !now.Before(m.nextScan)
	for _, p := range m.known {
		due = due || !p.old
	}
	if !due {
		return nil
	}
	targets, err := m.tailCalls.Targets()
	m.nextScan = now.Add(100 * time.Since(now))
	for id := range targets {
		if p := m.known[bpf.ProgramID(id)]; p != nil {
			p.uncounted = meter.TailCalled
		}
	}
	return err
}

func (m *Monitor) measure(id bpf.ProgramID, p *program) (result.ProgramUsage, error) {
	usage := result.ProgramUsage{ID: uint32(id), New: !p.old, Name: p.name, Type: p.kind}
	if alive, err := m.hold(id, p); !alive {
		usage.Gone = true
		return usage, err
	}
	stats, err := p.handle.Stats()
	if err != nil {
		return usage, err
	}
	if !p.old {
		// The figures are worth showing even if the description is refused.
		if info, err := id.Info(); err == nil {
			p.name, p.kind = &info.Name, &info.Type
		}
	}
	usage.Name, usage.Type = p.name, p.kind
	usage.Runs = new(stats.RunCount - p.before.RunCount)
	usage.RunTime = new(uint64(stats.Runtime - p.before.Runtime))
	if meter.KernelCountsMisses(p.handle) {
		usage.Misses = new(stats.RecursionMisses - p.before.RecursionMisses)
	}
	idle := *usage.Runs == 0
	if p.handle.Type() == ebpf.Extension {
		p.uncounted = meter.Replaces
	}
	usage.Uncounted = p.uncounted
	if idle && p.uncounted != "" {
		usage.Runs = nil
		usage.RunTime = nil
	}
	p.before = *stats
	p.old = true

	// Only letting go tells whether anyone else holds the program.
	m.release(p)
	alive, err := m.hold(id, p)
	m.mu.Lock()
	crowded := m.held > maxHeld/2 // leave room for those that will arrive
	m.mu.Unlock()
	if crowded || idle && !usage.New {
		m.release(p)
	}
	usage.Gone = !alive
	return usage, err
}

// hold reports whether the program is still loaded.
func (m *Monitor) hold(id bpf.ProgramID, p *program) (bool, error) {
	if p.handle != nil {
		return true, nil
	}
	handle, err := ebpf.NewProgramFromID(ebpf.ProgramID(id))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, meter.Explain("open a BPF program", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	p.handle = handle
	m.held++
	return true, nil
}

func (m *Monitor) release(p *program) {
	if p.handle == nil {
		return
	}
	_ = p.handle.Close()
	m.mu.Lock()
	defer m.mu.Unlock()
	p.handle = nil
	m.held--
}

// Close lets go of all programs, and disables the statistics unless another process has enabled them.
func (m *Monitor) Close() (err error) {
	if m.loads != nil {
		err = m.loads.Close()
	}
	for _, set := range []map[bpf.ProgramID]*program{m.known, m.arrived} {
		for _, p := range set {
			m.release(p)
		}
	}
	return errors.Join(err, m.statistics.Close())
}
