package object

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/perfdata"
)

// Carried holds what a recording carries of one file. It is safe for concurrent use.
type Carried struct {
	store *Store
	key   Key

	mu          sync.Mutex
	first       perfdata.Symbols
	parts       mapped.Sparse
	symbols     ranges
	names       map[int32]string
	overwritten bool // it had several contents under one identity

	warned, searched sync.Once
	useful           bool // the original may have more than is carried
}

// Carry takes in symbols from the recording.
func (s *Store) Carry(note perfdata.Symbols) {
	key := Key{Path: note.Path, BuildID: string(note.BuildID), Inode: note.Inode}
	switch note.Source {
	case perfdata.FromFile:
	case perfdata.FromKernel:
		key.Kind = Kernel
	case perfdata.FromModule:
		key.Kind = Module
	case perfdata.FromPerfMap, perfdata.FromJITDump:
		s.jit(jitKey{note.PID, note.Inode.Generation}).carry(note)
		return
	default:
		return
	}
	s.mu.Lock()
	c := s.carried[key]
	if c == nil {
		c = &Carried{store: s, key: key, first: note, names: map[int32]string{}}
		s.carried[key] = c
	}
	s.mu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if key.BuildID == "" && (note.Size != c.first.Size || note.Modified != c.first.Modified) {
		c.overwritten = true
	}
	if len(note.Parts) > 0 {
		c.parts = sorting.Collect(slices.Values(note.Parts), func(a, b perfdata.FilePart) int {
			return cmp.Compare(a.Offset, b.Offset)
		})
	}
	for _, symbol := range note.List {
		c.symbols.add(symbol)
	}
}

// Carried returns what the recording has carried of a file so far, or nil.
func (s *Store) Carried(key Key) *Carried {
	key.Reference = ""
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.carried[key]
}

// Address is [File.Address], for the addresses of carried symbols.
func (c *Carried) Address(pos uint64) uint64 { return addressOf(c.first.Segments, pos) }

func addressOf(segments []perfdata.Segment, pos uint64) uint64 {
	addr := pos
	for _, s := range segments {
		if pos >= s.Position {
			addr = pos - s.Position + s.Addr
			if pos-s.Position < s.Size {
				break
			}
		}
	}
	return addr
}

// Symbol returns the symbol that covers addr, and whether the recorder looked there.
// The symbol has no name if it found none.
func (c *Carried) Symbol(addr uint64) (symbol Symbol, looked bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := c.symbols.covering(addr)
	if c.overwritten || len(found) == 0 {
		return Symbol{}, false
	}
	i := found[len(found)-1]
	s := &c.symbols.list[i]
	name, ok := c.names[i]
	if !ok {
		name = c.store.shown(s.Name)
		c.names[i] = name
	}
	return Symbol{Name: name, Start: s.Start, End: s.End}, true
}

// Original returns the file itself, for what is not carried, or nil if it is not at hand.
// With lines, it says once what is lost by that. It never reads kallsyms, which has no more.
func (c *Carried) Original(key Key, lines bool) *File {
	f := c.store.File(key)
	c.searched.Do(func() { c.useful = key.Kind == User || key.Kind == Kernel && c.store.findVMLinux(key) != nil })
	if !c.useful {
		return nil
	}
	f.Load()
	if len(f.symbols.Entries) > 0 || f.err == nil {
		return f
	}
	if lines && c.first.HasLines {
		c.warned.Do(func() {
			c.store.warnf("%s has its names from the recording, but no source lines or inlined functions: %v",
				key.Path, f.err)
		})
	}
	return nil
}

// check says why a file without a build id is not the one whose symbols are carried.
// A copy that the user supplies has a time of its own.
func (c *Carried) check(m *elffile.Image, supplied bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.overwritten:
		return errOverwritten
	case uint64(m.Raw.Size()) != c.first.Size, !supplied && uint64(m.Modified.UnixNano()) != c.first.Modified:
		return fmt.Errorf("%s has changed since the recording", m.Path)
	}
	return nil
}

var errOverwritten = errors.New("it has no build id, and was overwritten during the recording.\n" +
	"Link it with --build-id")

// image returns the carried parts of a file as an ELF file with holes, or nil.
func (c *Carried) image() *elffile.Image {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.overwritten || len(c.parts) == 0 {
		return nil
	}
	m, err := elffile.New(c.key.Path, c.parts, int64(min(c.first.Size, 1<<62)))
	if err != nil {
		return nil
	}
	m.Held = c.parts.Size()
	return m
}
