package carry

import (
	"io/fs"
	"math"
	"os"
	"sync"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// namer is the sink that turns samples into the symbols that they were the first to hit.
type namer struct {
	unwinding bool // the samples have stack dumps
	holder    mapped.Holder
	kernel    *object.Store

	recent  [1 << recentBits]recentHit
	inRound map[*machine.Object]*table // spares most lookups in the two below
	files   mapped.Tables[*table]
	builtIn map[object.Key]*table // of the kernel, its modules and the vDSO
	jits    map[int32]*jit

	fresh []*table // those with symbols that have not been taken
	notes []perfdata.Symbols
	gaps  gaps

	mu          sync.Mutex // guards what follows and each table's info, against the holder's goroutine
	overwritten []perfdata.Symbols
}

// A table is the symbols of one object.
type table struct {
	picker *object.Picker // nil if they could not be read
	retry  bool           // another process may lead to the file
	tried  int32          // the process that did not
	info   fs.FileInfo    // of the file that they were read from
	fresh  bool
}

func newNamer(layout *record.Layout, kernel *object.Store) *namer {
	n := &namer{
		kernel:  kernel,
		inRound: map[*machine.Object]*table{},
		builtIn: map[object.Key]*table{},
		jits:    map[int32]*jit{},
	}
	n.holder.Opened = n.checkOverwritten
	n.unwinding = replay.AnyHas(layout.Attrs(), record.SampleStackUser)
	return n
}

func (n *namer) visit(b *replay.Batch) {
	for i := range b.Events {
		n.visitSample(&b.Events[i])
	}
	for _, process := range b.Gone.Processes {
		if j := n.jits[process.PID]; j != nil {
			n.pickJIT(j, true)
			delete(n.jits, process.PID)
		}
	}
	n.holder.Forget(b.Gone)
}

// take returns the symbols that were picked since the last call.
func (n *namer) take(final bool) []perfdata.Symbols {
	for _, t := range n.fresh {
		n.notes = append(n.notes, t.picker.Take())
		t.fresh = false
	}
	n.fresh = nil
	clear(n.inRound)
	for _, j := range n.jits {
		n.pickJIT(j, final)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	notes := append(n.notes, n.overwritten...)
	n.notes = nil
	n.overwritten = nil
	return notes
}

// finish is called once the holder has seen the last round.
func (n *namer) finish() []perfdata.Symbols {
	notes := n.take(true)
	n.holder.Close()
	n.files.Clear()
	return notes
}

func (n *namer) pick(task *machine.Task, space *machine.Space, addr uint64, isReturn bool) {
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
	t := n.inRound[m.Object]
	if t == nil || t.failedForAnother(task) {
		t = n.table(task, m)
		n.inRound[m.Object] = t
	}
	if t.picker != nil && t.picker.Hit(addr-m.Start+m.Position, isReturn) && !t.fresh {
		t.fresh = true
		n.fresh = append(n.fresh, t)
	}
}

func (t *table) failedForAnother(task *machine.Task) bool { return t.retry && t.tried != task.PID }

func (n *namer) table(task *machine.Task, m *machine.Mapping) *table {
	key := object.KeyOf(m.Object)
	switch {
	case key.Kind != object.User, key.Path == "[vdso]" && m.Start > math.MaxUint32: // A 32-bit process has another.
		return n.builtInTable(key)
	case !mapped.IsFile(key.Path), machine.IsJITDump(key.Path):
		return &table{retry: key.Path == "[vdso]", tried: task.PID}
	}
	mapping := mapped.Mapping{Key: mapped.KeyOf(m.Object), PID: task.PID, TID: task.TID, Start: m.Start, End: m.End}
	if t, ok := n.files.Peek(mapping.Key); ok && t.failedForAnother(task) {
		n.files.Drop(mapping.Key)
	}
	return n.files.Get(mapping.Key, func() (*table, int) {
		t, err := n.read(key, mapping)
		if err != nil {
			n.gaps.add(key.Path, err)
			return &table{retry: true, tried: task.PID}, 0
		}
		delete(n.gaps.byName, key.Path)
		return t, t.picker.Size()
	})
}

func (n *namer) builtInTable(key object.Key) *table {
	t := n.builtIn[key]
	if t != nil {
		return t
	}
	t = new(table)
	if picker, err := n.kernel.PickRunning(key, n.unwinding); err != nil {
		n.gaps.add(key.Path, err)
	} else {
		t.picker = picker
	}
	n.builtIn[key] = t
	return t
}

func (n *namer) read(key object.Key, m mapped.Mapping) (*table, error) {
	file, err := n.holder.Open(m)
	if err != nil {
		return nil, err
	}
	root := mapped.RootOf(m.TID)
	if _, err := os.Stat(root); err != nil {
		root = ""
	}
	picker, err := object.PickFile(file, key, root, n.unwinding)
	if err != nil {
		return nil, err
	}
	n.holder.Done(m.Key)
	return &table{picker: picker, info: file.Info()}, nil
}

// checkOverwritten makes a note of a file that has changed under its identity since its
// symbols were read. Readers then know that they cannot tell which of the two ran.
func (n *namer) checkOverwritten(key mapped.Key, file *mapped.File) {
	t, ok := n.files.Peek(key)
	if !ok || t.picker == nil || key.BuildID != "" {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	now := file.Info()
	if mapped.SameContents(t.info, now) {
		return
	}
	t.info = now
	n.overwritten = append(n.overwritten, perfdata.Symbols{
		Source: perfdata.FromFile, Path: key.Path, Inode: key.Inode,
		Size: uint64(now.Size()), Modified: uint64(now.ModTime().UnixNano()),
	})
}
