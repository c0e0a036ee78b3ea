// Package names gives names to the locations of a recording: from the symbols that it
// carries, and from the files that it mapped.
package names

import (
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Source is what a namer asks of a recording before its records are read.
type Source interface {
	Header() *perfdata.Header
	// AllSymbols returns all that the recording will carry, if it can look ahead. Any goroutine may call it.
	AllSymbols() ([]perfdata.Symbols, bool)
}

// Namer names the locations of one recording. It is safe for concurrent use.
type Namer struct {
	options object.Options
	machine *machine.Machine
	// given says, by kind of object, that the user has named a file to use in place of what is carried.
	given [machine.Language + 1]bool
	// lookAhead takes in all of the recording's symbols once, and reports whether it could.
	lookAhead func() bool
	settled   bool
	warnings  warnings
	loaders   loaders
	linked    atomic.Bool // chains have the callers that the link register gives

	mu       sync.RWMutex
	store    *object.Store
	retired  *object.Store // the one before, which other cores may still have been reading
	objects  map[*machine.Object]*entry
	kernel   machine.Space
	notes    notes
	buildIDs buildIDs
	bpf      programs
}

// An entry is what has been found for one object. The namer's lock guards it.
type entry struct {
	carried   *object.Carried
	file      *object.File
	table     func() *unwind.Table
	preparing *object.File
}

// New returns a namer for the objects of m. Its Follow must be a stage of the replay. The caller closes it.
func New(source Source, m *machine.Machine, options object.Options) *Namer {
	header := source.Header()
	options.Release, options.Arch, options.Host = header.OSRelease, header.Arch, header.Hostname
	n := &Namer{machine: m, objects: map[*machine.Object]*entry{}}
	if r, ok := source.(*perfdata.Reader); ok && !r.Info().Pipe {
		options.Written = r.Info().Modified
		n.settled = !strings.HasPrefix(header.Version, "sideband")
	}
	n.warnings.warn, options.Warn = options.Warn, n.warnings.add
	n.options, n.store = options, object.NewStore(options)
	n.given[machine.Kernel] = options.Kallsyms != "" || options.VMLinux != ""
	n.given[machine.Module] = options.Kallsyms != ""
	n.loaders.turns = make(chan struct{}, runtime.GOMAXPROCS(0))
	n.lookAhead = sync.OnceValue(func() bool {
		all, complete := source.AllSymbols()
		n.mu.Lock()
		defer n.mu.Unlock()
		n.notes.addFiles(n.store, all)
		n.notes.addJITs(n.store, all)
		return complete
	})
	return n
}

// Close closes the files that names came from.
func (n *Namer) Close() error {
	n.loaders.stop()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.retired != nil {
		_ = n.retired.Close() // Its files were only read.
	}
	return n.store.Close()
}

// Follow is an ordered stage that takes in what the recording has said of its objects so far.
func (n *Namer) Follow(b *replay.Batch) {
	header := &b.Recording.Header
	n.mu.Lock()
	defer n.mu.Unlock()
	n.kernel = b.Kernel
	n.linked.Store(samplesLink(b))
	n.notes.addFiles(n.store, header.Symbols)
	n.buildIDs.follow(header.BuildIDs)
	n.bpf.follow(header)
}

// Reach takes in what a stream had said of its JITs by the end of a batch. The sink calls
// it, because a JIT may describe code long after it ran, and whether that is known must
// not depend on how far ahead the reader is.
func (n *Namer) Reach(b *replay.Batch) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.notes.addJITs(n.store, b.Recording.Header.Symbols)
}

// notes counts those of the recording's notes of symbols that the store has been offered.
type notes struct{ files, jits int }

func isJIT(note *perfdata.Symbols) bool {
	return note.Source == perfdata.FromPerfMap || note.Source == perfdata.FromJITDump
}

func (n *notes) addFiles(store *object.Store, all []perfdata.Symbols) {
	for ; n.files < len(all); n.files++ {
		if !isJIT(&all[n.files]) {
			store.Carry(all[n.files])
		}
	}
}

func (n *notes) addJITs(store *object.Store, all []perfdata.Symbols) {
	for ; n.jits < len(all); n.jits++ {
		if isJIT(&all[n.jits]) {
			store.Carry(all[n.jits])
		}
	}
}

// key is Key with the build id from the header, where the mapping has none. The caller holds the lock.
func (n *Namer) key(o *machine.Object) object.Key {
	key := object.KeyOf(o)
	// The header lists ids by path alone, which a file without one may share with another.
	if key.BuildID == "" && n.store.Carried(key) == nil {
		if id, listed := n.buildIDs.byPath[key.Path]; listed {
			key.BuildID, key.Inode = id, perfdata.Inode{}
		}
	}
	return key
}

func (n *Namer) keyOf(o *machine.Object) object.Key {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.key(o)
}

// buildIDs indexes the header's list, which only grows.
type buildIDs struct {
	byPath map[string]string
	seen   int
}

func (x *buildIDs) follow(list []record.BuildID) {
	if x.byPath == nil {
		x.byPath = map[string]string{}
	}
	for ; x.seen < len(list); x.seen++ {
		path := ListedPath(&list[x.seen])
		if _, known := x.byPath[path]; !known {
			x.byPath[path] = string(list[x.seen].ID)
		}
	}
}

// ListedPath returns the path under which a build id's file is mapped. perf lists
// the kernel under its vmlinux if it found one.
func ListedPath(b *record.BuildID) string {
	isModule := strings.Contains(b.Path, ".ko") || strings.HasPrefix(b.Path, "[") && !strings.HasPrefix(b.Path, machine.KernelName)
	if b.Mode == record.ModeKernel && !isModule {
		return machine.KernelName
	}
	return b.Path
}

// entry returns an object's entry. The caller holds the lock for writing.
func (n *Namer) entry(o *machine.Object) *entry {
	e := n.objects[o]
	if e == nil {
		e = new(entry)
		n.objects[o] = e
	}
	return e
}

// carried returns what the recording has carried of an object so far, or nil.
func (n *Namer) carried(o *machine.Object) *object.Carried {
	n.mu.RLock()
	e, carries := n.objects[o], n.notes.files > 0
	if e != nil && e.carried != nil {
		defer n.mu.RUnlock()
		return e.carried
	}
	n.mu.RUnlock()
	if !carries {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	e = n.entry(o)
	e.carried = n.store.Carried(n.key(o))
	return e.carried
}

// file returns the file behind an object, or nil for generated code that was not saved.
func (n *Namer) file(o *machine.Object) *object.File {
	n.mu.RLock()
	if e := n.objects[o]; e != nil && e.file != nil {
		defer n.mu.RUnlock()
		return e.file
	}
	n.mu.RUnlock()
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.findFile(o)
}

func (n *Namer) findFile(o *machine.Object) *object.File {
	e := n.entry(o)
	switch {
	case e.file != nil, o.Kind == machine.Language:
	case o.Kind != machine.Generated:
		e.file = n.store.File(n.key(o))
	case o.IsBPFProgram():
		if p := n.bpf.of(o, n.machine); p != nil {
			e.file = n.store.BPF(*p, n.bpf.btf[p.BTFID])
		}
	}
	return e.file
}

// Table returns the unwind table of a file, or nil. Naming warns of files that are missing.
func (n *Namer) Table(o *machine.Object) *unwind.Table {
	n.mu.RLock()
	if e := n.objects[o]; e != nil && e.table != nil {
		table := e.table
		n.mu.RUnlock()
		return table()
	}
	n.mu.RUnlock()
	n.mu.Lock()
	e := n.entry(o)
	if e.table == nil {
		store, key := n.store, n.key(o)
		e.table = sync.OnceValue(func() *unwind.Table {
			table, _ := store.Unwinding(key)
			return table
		})
	}
	table := e.table
	n.mu.Unlock()
	return table()
}

// warnings passes the store's warnings on, and can hold them back to put them in order.
type warnings struct {
	warn    func(string)
	mu      sync.Mutex
	holding bool
	held    []string
}

func (w *warnings) add(text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.holding {
		w.held = append(w.held, text)
	} else if w.warn != nil {
		w.warn(text)
	}
}

// sorted runs work on many cores, and gives its warnings in an order that does not depend on them.
func (w *warnings) sorted(work func()) {
	w.mu.Lock()
	w.holding = true
	w.mu.Unlock()
	work()
	w.mu.Lock()
	held := w.held
	w.holding, w.held = false, nil
	w.mu.Unlock()
	slices.Sort(held)
	for _, text := range held {
		w.add(text)
	}
}
