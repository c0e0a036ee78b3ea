package carry

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"sync"
	"time"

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
	monotonic bool // they are timed by CLOCK_MONOTONIC
	started   time.Time
	holder    mapped.Holder
	kernel    *object.Store

	visitor Visitor
	inRound map[*machine.Object]*table // spares most lookups in the two below
	files   mapped.Tables[*table]
	builtIn map[object.Key]*table // of the kernel, its modules and the vDSO
	jits    map[jitKey]*jit

	fresh []*table // those with symbols that have not been taken
	notes []perfdata.Symbols
	gaps  gaps

	mu          sync.Mutex // guards what follows and each table's info, against the holder's goroutine
	overwritten []perfdata.Symbols
	opened      map[mapped.Key]fs.FileInfo // the held files without a build id, as they last were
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
		started: time.Now(),
		opened:  map[mapped.Key]fs.FileInfo{},
		inRound: map[*machine.Object]*table{},
		builtIn: map[object.Key]*table{},
		jits:    map[jitKey]*jit{},
	}
	n.visitor.Hit = n.pick
	n.holder.Opened = n.checkOverwritten
	n.holder.Released = n.forgetOpened
	n.unwinding = replay.AnyHas(layout.Attrs(), record.SampleStackUser)
	n.monotonic = replay.AnyMonotonic(layout.Attrs())
	return n
}

func (n *namer) visit(b *replay.Batch) {
	for i := range b.Events {
		n.visitor.Visit(&b.Events[i])
	}
	for _, process := range b.Gone.Processes {
		key := jitKey{process.PID, process.Life()}
		if j := n.jits[key]; j != nil {
			n.pickJIT(j, true)
			delete(n.jits, key)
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

func (n *namer) pick(task *machine.Task, m *machine.Mapping, addr uint64, isReturn bool) {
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
	t, err := n.readFile(key, m)
	if errors.Is(err, mapped.ErrOverwritten) {
		n.mu.Lock()
		defer n.mu.Unlock()
		if ran := n.opened[m.Key]; ran != nil {
			n.noteContents(m.Key, ran) // Readers then refuse what is at the path now.
		}
	}
	return t, err
}

func (n *namer) readFile(key object.Key, m mapped.Mapping) (*table, error) {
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

// checkOverwritten makes notes of a file that has changed under its identity since it was last
// mapped. Readers then know that they cannot tell which of the two ran.
func (n *namer) checkOverwritten(key mapped.Key, file *mapped.File) {
	if key.BuildID != "" || machine.IsJITDump(key.Path) {
		return
	}
	t, ok := n.files.Peek(key)
	n.mu.Lock()
	defer n.mu.Unlock()
	before, now := n.opened[key], file.Info()
	n.opened[key] = now
	if ok && t.picker != nil {
		before = t.info
		t.info = now
	}
	if before != nil && !mapped.SameContents(before, now) {
		n.noteContents(key, before)
		n.noteContents(key, now)
	}
}

// noteContents has the recording say what a file without a build id was like. The caller holds the lock.
func (n *namer) noteContents(key mapped.Key, info fs.FileInfo) {
	n.overwritten = append(n.overwritten, perfdata.Symbols{
		Source: perfdata.FromFile, Path: key.Path, Inode: key.Inode,
		Size: uint64(info.Size()), Modified: uint64(info.ModTime().UnixNano()),
	})
}

func (n *namer) forgetOpened(key mapped.Key) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.opened, key)
}
