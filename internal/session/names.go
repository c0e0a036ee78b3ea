package session

import (
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/internal/object"
	"github.com/sideband-perf/sideband/internal/stack"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// namer finds the file behind each of a machine's objects.
type namer struct {
	Store *object.Store

	source  Source
	machine *machine.Machine
	symbols bool
	inline  bool
	files   map[*machine.Object]*object.File

	carrying
	given [machine.Generated + 1]bool // by kind: the user has named a file to use in place of what is carried

	preloaded map[*machine.Object]bool
	loaders   chan struct{} // limits the files that load at once, to leave the reader a CPU
	loading   sync.WaitGroup
	warming   map[*machine.Object]chan uint64

	// Indexes of the header, which may grow.
	buildIDs index[string, record.BuildID]
	programs index[uint32, record.BPFProgram]
	btf      index[uint32, record.BTF]
}

// index finds the first item with a key, in a list that only grows.
type index[K comparable, T any] struct {
	byKey map[K]int
	seen  int
}

func (x *index[K, T]) find(items []T, key K, keyOf func(*T) K) *T {
	if x.byKey == nil {
		x.byKey = map[K]int{}
	}
	for ; x.seen < len(items); x.seen++ {
		k := keyOf(&items[x.seen])
		if _, ok := x.byKey[k]; !ok {
			x.byKey[k] = x.seen
		}
	}
	if i, ok := x.byKey[key]; ok && i < len(items) {
		return &items[i]
	}
	return nil
}

func newNamer(source Source, m *machine.Machine, options Options) *namer {
	options.Objects.Release, options.Objects.Arch = source.Header().OSRelease, source.Header().Arch
	options.Objects.Host = source.Header().Hostname
	if r, ok := source.(*perfdata.Reader); ok && !r.Info().Pipe {
		options.Objects.Written = r.Info().Modified
	}
	kallsyms, vmlinux := options.Objects.Kallsyms != "", options.Objects.VMLinux != ""
	return &namer{
		given: [machine.Generated + 1]bool{machine.Kernel: kallsyms || vmlinux, machine.Module: kallsyms},
		Store: object.NewStore(options.Objects), source: source, machine: m, symbols: options.Symbols,
		inline: options.Symbols && options.Inline,
		files:  map[*machine.Object]*object.File{}, preloaded: map[*machine.Object]bool{},
		loaders: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)-1)),
	}
}

// Close closes the files that names came from.
func (n *namer) Close() error {
	n.stopWarming()
	n.loading.Wait()
	return n.Store.Close()
}

// preload loads an object's symbols while the recording is still being read.
func (n *namer) preload(o *machine.Object) {
	if !n.symbols || o == nil || o.Kind == machine.Generated || n.preloaded[o] {
		return
	}
	n.preloaded[o] = true
	if n.carriedFor(o) != nil && (o.Kind != machine.File || !n.inline) {
		return
	}
	file := n.Store.File(n.key(o))
	n.loading.Go(func() {
		n.loaders <- struct{}{}
		file.Load()
		<-n.loaders
	})
}

func (n *namer) key(o *machine.Object) object.Key {
	key := Key(o)
	// The header lists ids by path alone, which a file without one may share with another.
	if key.BuildID == "" && n.carriedFor(o) == nil {
		if listed := n.buildIDs.find(n.source.Header().BuildIDs, key.Path, listedPath); listed != nil {
			key.BuildID, key.Inode = string(listed.ID), perfdata.Inode{}
		}
	}
	return key
}

// listedPath returns the path under which a build id's file is mapped. perf lists
// the kernel under its vmlinux if it found one.
func listedPath(b *record.BuildID) string {
	isModule := strings.Contains(b.Path, ".ko") || strings.HasPrefix(b.Path, "[") && !strings.HasPrefix(b.Path, machine.KernelName)
	if b.Mode == record.ModeKernel && !isModule {
		return machine.KernelName
	}
	return b.Path
}

// Program returns the file of one of the header's BPF programs.
func (n *namer) Program(p *record.BPFProgram) *object.File {
	var data []byte
	if btf := n.btf.find(n.source.Header().BTF, p.BTFID, func(b *record.BTF) uint32 { return b.ID }); btf != nil {
		data = btf.Data
	}
	return n.Store.BPF(*p, data)
}

// file returns the file behind an object, or nil for generated code that was not saved.
func (n *namer) file(o *machine.Object) *object.File {
	file, ok := n.files[o]
	if ok {
		return file
	}
	if o.Kind != machine.Generated {
		file = n.Store.File(n.key(o))
	} else if strings.HasPrefix(o.Name, "bpf_prog_") {
		for _, id := range n.machine.Programs(o) {
			p := n.programs.find(n.source.Header().BPFPrograms, id, func(p *record.BPFProgram) uint32 { return p.ID })
			if p != nil && slices.ContainsFunc(p.Functions, func(f record.BPFFunction) bool { return f.Addr == o.Base }) {
				file = n.Program(p)
				break
			}
		}
	}
	n.files[o] = file
	return file
}

// Place returns the file that holds a location, or nil, and the address to look up
// in it. That of a return address lies in the call, which may end its function.
// Call it once the recording is read: a pipe may describe a file late.
func (n *namer) Place(l stack.Location) (*object.File, uint64) {
	if l.Object == nil {
		return nil, l.Position
	}
	file, addr := n.file(l.Object), l.Object.Base+l.Position
	if l.Object.Kind != machine.Generated {
		addr = file.Address(l.Position)
	}
	if l.Return {
		addr--
	}
	return file, addr
}

// Frame names a location.
func (n *namer) Frame(l stack.Location, lines bool) stack.Frame {
	f, found := n.frame(l, lines, lines)
	if len(found) > 0 {
		f.File, f.Line = found[0].File, found[0].Line
	}
	return f
}

// frame names a location and, with lines, returns what [object.File.Frames] does.
func (n *namer) frame(l stack.Location, lines, places bool) (stack.Frame, []object.Line) {
	f := stack.Frame{Object: stack.Unknown, Mode: l.Mode, Address: l.Position}
	o := l.Object
	if o == nil {
		return f, nil
	}
	f.Object, f.Path, f.Kind, f.Address = o.Name, o.Path, o.Kind, o.Base+l.Position
	if o.Kind == machine.Generated {
		f.Symbol, f.Start = o.Name, o.Base
	}
	var file *object.File
	var addr uint64
	switch {
	case !n.symbols:
	case o.Kind == machine.Anonymous:
		if line := n.nameJIT(&f, l); lines && line.Line != 0 {
			return f, []object.Line{line}
		}
	case o.Kind == machine.Generated:
		file, addr = n.Place(l)
	default:
		file, addr = n.name(&f, l, lines)
	}
	if file == nil || !lines {
		return f, nil
	}
	return f, file.Frames(addr, places)
}
