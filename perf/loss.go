package perf

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/host/tracefs"
	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/record"
)

// tracing is what a list of tracepoints holds besides its descriptors.
type tracing struct {
	fs     *tracefs.FS // nil if it cannot be read
	probes []*tracefs.Probe
}

// defineProbes returns the specs with the ids of their probes, which it defines.
func defineProbes(specs []record.Spec) (tracing, []record.Spec, error) {
	var t tracing
	if !slices.ContainsFunc(specs, func(s record.Spec) bool { return s.Probe != nil || s.Attr.Type == record.PMUTracepoint }) {
		return t, specs, nil
	}
	var unreadable error // other tracepoints open without it, and only their misses are unknown
	if t.fs, unreadable = tracefs.Open(); unreadable == nil {
		t.fs.Sweep()
	}
	specs = slices.Clone(specs)
	for i, spec := range specs {
		if spec.Probe == nil {
			continue
		}
		err := unreadable
		if errors.Is(err, fs.ErrPermission) { // its advice gives only the right to read
			err = fmt.Errorf("a probe is defined by writing to tracefs: %w.\nRun as root", fs.ErrPermission)
		} else if err == nil {
			err = t.define(&specs[i])
		}
		if err != nil {
			return tracing{}, nil, also(&OpenError{Event: nameOf(spec), CPU: Any, Thread: Any, Err: err}, t.close())
		}
	}
	return t, specs, nil
}

func (t *tracing) define(spec *record.Spec) error {
	probe, err := t.fs.Define(*spec.Probe)
	if err != nil {
		return err
	}
	t.probes = append(t.probes, probe)
	spec.Attr.Type, spec.Attr.Config, spec.Probe = record.PMUTracepoint, probe.ID, new(*spec.Probe)
	return nil
}

func (t *tracing) close() (err error) {
	for _, probe := range t.probes {
		err = also(err, probe.Close())
	}
	if t.fs != nil {
		err = also(err, t.fs.Close())
	}
	return err
}

// misses is where an event's missed hits are counted, and what stood there at the start.
type misses struct {
	kprobe    string        // its name in tracefs
	probe     record.Figure // at the start; for any other event, the answer
	recursion map[uint32]record.Figure
	programs  map[uint32]string // the names of all that have been seen on the event, by id
}

// notePrograms keeps the names of the programs on the event, while they can still be had.
func (m *misses) notePrograms(ids []uint32) {
	for _, id := range ids {
		if m.programs == nil {
			m.programs = map[uint32]string{}
		}
		if _, seen := m.programs[id]; !seen {
			m.programs[id] = sys.ProgramName(id)
		}
	}
}

// uncounted names the programs that may have hidden hits: when one returns 0, the kernel
// tells no event of the hit, and keeps no count of that.
func (m *misses) uncounted() string {
	var names []string
	for _, id := range slices.Sorted(maps.Keys(m.programs)) {
		names = append(names, strings.TrimSpace(fmt.Sprintf("%s (id %d)", m.programs[id], id)))
	}
	if names == nil {
		return ""
	}
	return "hits are hidden whenever BPF program " + strings.Join(names, " or ") + " returns 0"
}

// noteMisses takes the figures from which each event's misses count.
func (l *List) noteMisses() {
	var defined map[uint64]tracefs.DefinedProbe
	if l.tracing.fs != nil {
		defined, _ = l.tracing.fs.Probes() // nil leaves them unknown
	}
	for _, e := range l.events {
		attr, own := e.spec.Attr, e.spec.Probe
		probe, isProbe := defined[attr.Config]
		switch {
		case e.err != nil:
			continue
		case attr.Type != record.PMUTracepoint:
			e.misses.probe.Exact = !e.mayBeProbeUnit()
		case probe.Kernel && own != nil:
			e.misses.kprobe, e.misses.probe.Exact = probe.Name, true
		case probe.Kernel:
			e.misses.kprobe, e.misses.probe = probe.Name, l.tracing.fs.Missed(probe.Name)
		default:
			// The kernel omits uretprobes that nest over 64 deep, and keeps no count of those.
			e.misses.probe.Exact = defined != nil && (!isProbe || own != nil && !own.Return)
		}
		e.misses.recursion = e.recursionMisses()
	}
}

// mayBeProbeUnit reports whether the event may be of the kprobe or uprobe unit.
func (e *Event) mayBeProbeUnit() bool {
	return e.spec.Attr.Type > record.PMUBreakpoint && slices.Contains([]string{"", "kprobe", "uprobe"}, e.spec.PMU)
}

// recursionMisses returns the count of each BPF program on the event, or nil if that is unknown.
func (e *Event) recursionMisses() map[uint32]record.Figure {
	if e.spec.Attr.Type != record.PMUTracepoint {
		return nil
	}
	ids, err := sys.AttachedPrograms(e.slots[0].fd)
	if err != nil {
		return nil
	}
	e.misses.notePrograms(ids)
	counts := map[uint32]record.Figure{}
	for _, id := range ids {
		counts[id] = e.list.programMisses(id)
	}
	return counts
}

func (l *List) programMisses(id uint32) record.Figure {
	// Older kernels have the field, but leave it at 0 for programs on tracepoints and probes.
	var major, minor int
	release, _ := l.calls.ReadFile("/proc/sys/kernel/osrelease")
	if _, err := fmt.Sscanf(string(release), "%d.%d", &major, &minor); err != nil || major<<8|minor < 6<<8|7 {
		return record.Figure{}
	}
	info, _ := sys.ProgramFields(id)
	_, rest, _ := strings.Cut(info, "recursion_misses:\t")
	number, _, _ := strings.Cut(rest, "\n")
	n, err := strconv.ParseUint(number, 10, 64)
	return record.Figure{N: n, Exact: err == nil}
}

func (e *Event) recursionMissed() record.Figure {
	if e.spec.Attr.Type != record.PMUTracepoint {
		return record.Figure{Exact: !e.mayBeProbeUnit()}
	}
	now := e.recursionMisses()
	missed := record.Figure{Exact: now != nil && e.misses.recursion != nil && len(now) == len(e.misses.recursion)}
	for id, count := range now {
		// One skipped hit is charged to every program on the event.
		since := count.Sub(e.misses.recursion[id])
		missed = record.Figure{N: max(missed.N, since.N), Exact: missed.Exact && since.Exact}
	}
	return missed
}

// Loss returns what the kernel has counted against the event since it was opened: Lost,
// ProbeMissed, RecursionMissed and Uncounted. The rest is in the records: see [record.Ledger.Complete].
func (e *Event) Loss() (record.Loss, error) {
	if err := e.lock(); err != nil {
		return record.Loss{}, err
	}
	defer e.list.mu.Unlock()
	if e.err != nil {
		return record.Loss{}, e.err
	}
	loss := record.Loss{Lost: record.Figure{Exact: true}, ProbeMissed: e.misses.probe, RecursionMissed: e.recursionMissed()}
	loss.Uncounted = e.misses.uncounted()
	if e.misses.kprobe != "" {
		loss.ProbeMissed = e.list.tracing.fs.Missed(e.misses.kprobe).Sub(e.misses.probe)
	}
	for i := 0; writesRecords(e.spec.Attr) && i < len(e.slots); i++ {
		count, err := e.readSlot(&e.slots[i])
		if err != nil && !errors.Is(err, errEvicted) {
			return record.Loss{}, err
		}
		loss.Lost = loss.Lost.Add(record.Figure{N: count.Lost, Exact: count.LostKnown})
	}
	return loss, nil
}
