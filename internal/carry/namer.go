package carry

import (
	"errors"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/internal/object"
	"github.com/sideband-perf/sideband/internal/session"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// maxTables bounds the memory of the symbol tables that are kept between rounds.
const maxTables = 128 << 20

// namer turns rounds into the symbols that they were the first to hit.
type namer struct {
	layout    *record.Layout
	unwinding bool // the samples have stack dumps
	holder    *holder
	kernel    *object.Store

	machine *machine.Machine
	changes []change // not applied yet, in time order
	// By thread, the process of each that exited in this round and in the one before.
	exited, ending map[int32]int32

	sample record.Sample
	thread *machine.Thread
	recent [1 << recentBits]recentHit

	number int
	tables map[*machine.Object]*table
	memory int
	fresh  []*table
	jits   map[int32]*jit
	notes  []perfdata.Symbols
	gaps   gaps
}

type table struct {
	picker *object.Picker // nil if it could not be read
	tried  int32          // through this process
	used   int            // in this round
	fresh  bool
}

func newNamer(layout *record.Layout) *namer {
	return &namer{
		layout: layout, holder: newHolder(), kernel: object.NewRunningStore(), machine: machine.New(),
		unwinding: slices.ContainsFunc(layout.Attrs(), func(a record.Attr) bool { return a.SampleType&record.SampleStackUser != 0 }),
		exited:    map[int32]int32{}, ending: map[int32]int32{}, tables: map[*machine.Object]*table{}, jits: map[int32]*jit{}, gaps: gaps{},
	}
}

func (n *namer) round(r round) []perfdata.Symbols {
	n.number = r.number
	n.replay(r)
	for _, t := range n.fresh {
		n.notes, t.fresh = append(n.notes, t.picker.Take()), false
	}
	n.fresh = nil
	for _, j := range n.jits {
		n.pickJIT(j, false)
	}
	// A thread's last samples can follow its exit record.
	for tid, pid := range n.ending {
		n.forget(pid, tid)
	}
	clear(n.ending)
	n.exited, n.ending = n.ending, n.exited
	n.evict()
	return n.takeNotes()
}

func (n *namer) takeNotes() []perfdata.Symbols {
	notes := append(n.notes, n.holder.takeOverwritten()...)
	n.notes = nil
	return notes
}

func (n *namer) forget(pid, tid int32) {
	if !n.machine.Forget(pid, tid) {
		return
	}
	if j := n.jits[pid]; j != nil {
		n.pickJIT(j, true)
		delete(n.jits, pid)
	}
	n.holder.release(pid)
}

// finish is called once the holder has seen the last round.
func (n *namer) finish() []perfdata.Symbols {
	for _, j := range n.jits {
		n.pickJIT(j, true)
	}
	for pid := range n.holder.processes {
		n.holder.release(pid)
	}
	return n.takeNotes()
}

// evict drops the tables that were least lately of use. One that is hit again is read again.
func (n *namer) evict() {
	if n.memory <= maxTables {
		return
	}
	for _, o := range slices.SortedFunc(maps.Keys(n.tables), func(a, b *machine.Object) int { return n.tables[a].used - n.tables[b].used }) {
		t := n.tables[o]
		if n.memory <= maxTables || t.used == n.number {
			break
		}
		if o.Kind == machine.File && t.picker != nil {
			n.memory -= t.picker.Size()
			n.holder.setRead(session.Key(o), nil)
			delete(n.tables, o)
		}
	}
}

func (n *namer) pick(space *machine.Space, addr uint64, isReturn bool) {
	m := space.Mapping(addr)
	if m == nil {
		return
	}
	if m.Object.Kind == machine.Anonymous {
		if isReturn {
			addr--
		}
		n.hitJIT(m.Object, addr)
		return
	}
	t := n.table(m)
	if t.used = n.number; t.picker != nil && t.picker.Hit(addr-m.Start+m.Position, isReturn) && !t.fresh {
		t.fresh, n.fresh = true, append(n.fresh, t)
	}
}

func (n *namer) table(m *machine.Mapping) *table {
	o := m.Object
	t := n.tables[o]
	if t == nil {
		t = new(table)
		n.tables[o] = t
	} else if t.picker != nil || t.tried == n.thread.PID || o.Kind != machine.File {
		return t
	}
	t.tried = n.thread.PID
	picker, err := n.read(m)
	key := session.Key(o)
	switch {
	case err == nil:
		t.picker = picker
		n.memory += picker.Size()
		delete(n.gaps, key.Path)
	case !errors.Is(err, errNoFile):
		n.gaps.add(key.Path, err)
	}
	return t
}

var errNoFile = errors.New("no binary is behind the mapping")

func (n *namer) read(m *machine.Mapping) (*object.Picker, error) {
	key := session.Key(m.Object)
	switch {
	case key.Kind != object.User, key.Path == "[vdso]" && m.Start > math.MaxUint32: // a 32-bit process has another
		return n.kernel.PickRunning(key, n.unwinding)
	case !strings.HasPrefix(key.Path, "/"), machine.IsJITDump(key.Path):
		return nil, errNoFile
	}
	file, err := n.holder.take(key, n.thread.PID, n.thread.TID, m.Start, m.End)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	root := rootOf(n.thread.TID)
	if _, err := os.Stat(root); err != nil {
		root = ""
	}
	picker, err := object.PickFile(file, key, root, n.unwinding)
	if info, statErr := file.Stat(); err == nil && statErr == nil {
		n.holder.setRead(key, info)
	}
	return picker, err
}
