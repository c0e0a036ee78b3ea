package object

import (
	"cmp"
	"debug/elf"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/record"
)

// Symbol is a function or variable, which covers the addresses [Start, End).
type Symbol = elffile.Symbol

// Line is a place in the source. What is unknown is left empty.
type Line struct {
	Function, File string
	Line           int
	Text           string // the source itself, for BPF programs, which carry it

	FirstLine int32 // of the function's declaration; known only for Go
}

// contents is what was found for a file. Every part may be missing.
type contents struct {
	symbols  elffile.Table
	unnamed  *unnamed // nil unless the file is stripped
	machine  elf.Machine
	modified time.Time
	base     uint64            // added to a position, where there are no segments
	segments []elffile.Segment // from file offsets to addresses
	code     func(addr, size uint64) ([]byte, error)
	lines    func() (lineSource, error)
	imports  func(addr uint64) (string, bool)
	isGo     func(addr uint64) bool
}

// A lineSource returns the frames at an address, innermost first, with mangled names.
// Unless places is set, it may leave out files and lines. All cores call it.
type lineSource func(addr uint64, places bool) ([]Line, error)

// File is a binary, a kernel, a module or a BPF program. It is safe for concurrent use.
type File struct {
	store   *Store
	path    string
	program *record.BPFProgram

	loaded sync.Once
	load   func() (contents, error)
	contents
	err error

	warned, warnedOfLines sync.Once

	names []atomic.Pointer[string] // by index in symbols

	prepared     atomic.Bool
	opened       sync.Once
	source       lineSource
	linesErr     atomic.Pointer[error] // the first
	inlinedNames sync.Map              // as they are shown
}

func (s *Store) newFile(path string, load func() (contents, error)) *File {
	return &File{store: s, path: path, load: load}
}

// Load reads the symbols now, where the other methods would on first use.
func (f *File) Load() {
	f.loaded.Do(func() {
		f.contents, f.err = elffile.Guarded(f.load)
		f.load = nil
		f.names = make([]atomic.Pointer[string], len(f.symbols.Entries))
		clear(f.names) // Reading fresh pages before writing them would fault each twice.
	})
}

// Address turns a position into the address that the other methods take. A position
// is a file offset for User, an offset from the reference symbol for Kernel, an offset
// from the module's start for Module, and the run-time address for a BPF program.
func (f *File) Address(pos uint64) uint64 {
	f.Load()
	addr := f.base + pos
	for _, s := range f.segments {
		if pos >= s.Offset {
			addr = pos - s.Offset + s.Addr
			if pos-s.Offset < s.Size {
				break
			}
		}
	}
	return addr
}

// ask loads the file for a caller that wants names, and so should hear why there are none.
func (f *File) ask() {
	f.Load()
	if f.err != nil {
		f.warned.Do(func() { f.store.warnf("no symbols for %s: %v", f.path, f.err) })
	}
}

// Symbol returns the symbol that covers addr. In a stripped file its name may be a placeholder.
func (f *File) Symbol(addr uint64) (Symbol, bool) {
	f.ask()
	return f.Find(addr)
}

// Find is like Symbol, but does not warn if the file has no symbols.
func (f *File) Find(addr uint64) (Symbol, bool) {
	f.Load()
	if i, ok := f.symbols.Find(addr); ok {
		return f.symbol(i), true
	}
	if f.unnamed != nil {
		if s := f.unnamed.find(addr, gapAt(&f.symbols, addr)); s.Name != "" {
			return s, true
		}
	}
	return Symbol{}, false
}

// Symbols returns every symbol, in the order of their addresses.
func (f *File) Symbols() []Symbol {
	f.ask()
	all := make([]Symbol, len(f.symbols.Entries))
	for i := range all {
		all[i] = f.symbol(i)
	}
	return all
}

func (f *File) symbol(i int) Symbol {
	e := f.symbols.Entries[i]
	name := f.names[i].Load()
	if name == nil {
		// All cores get the same bytes, by which a histogram knows a function quickly.
		f.names[i].CompareAndSwap(nil, new(f.shown(f.symbols.BestName(e))))
		name = f.names[i].Load()
	}
	return Symbol{Name: *name, Start: e.Start, End: e.End}
}

func (f *File) shown(name string) string { return f.store.shown(name) }

func (s *Store) shown(name string) string {
	if s.options.Mangled {
		return name
	}
	return elffile.Demangled(name)
}

// Import returns the name of a symbol of another file: the one whose address the dynamic
// linker stores at addr, or for a module, the kernel's that starts there.
func (f *File) Import(addr uint64) (string, bool) {
	f.Load()
	if f.imports == nil {
		return "", false
	}
	name, ok := f.imports(addr)
	return f.shown(name), ok
}

// Lines returns the source lines of the instruction at addr: that of the innermost
// inlined function first, then those of the calls that lead to it. It returns
// nothing where the file has no line for addr.
func (f *File) Lines(addr uint64) []Line {
	if lines := f.Frames(addr, true); len(lines) > 0 && lines[0].Line != 0 {
		return lines
	}
	return nil
}

// Frames is like Lines, but also knows functions whose lines are unknown. Unless
// places is set, it may leave all files and lines out, which is faster.
func (f *File) Frames(addr uint64, places bool) []Line {
	f.ask()
	lines, err := f.frames(addr, places)
	if err != nil {
		f.warnedOfLines.Do(func() { f.store.warnf("source lines are missing for %s: %v", f.path, err) })
	}
	return lines
}

// Prepare reads now what Frames will need for addr, and keeps any warning for then.
func (f *File) Prepare(addr uint64) {
	f.Load()
	// Once Go's table is open, there is nothing in it to read ahead.
	if f.prepared.Swap(true) && f.isGo != nil && f.isGo(addr) {
		return
	}
	_, _ = f.frames(addr, false)
}

// frames also returns the first error that any call has met.
func (f *File) frames(addr uint64, places bool) ([]Line, error) {
	var own string
	if i, ok := f.symbols.Find(addr); ok {
		own = f.symbol(i).Name
	}
	if strings.HasSuffix(own, "@plt") {
		return nil, nil // no unit covers it, and finding that out means reading them all
	}
	lines, err := elffile.Guarded(func() ([]Line, error) { return f.mangledLines(addr, places) })
	for i := range lines {
		name := &lines[i].Function
		if i == len(lines)-1 && own != "" {
			*name = own // a function has one name, whichever alias the debug information prefers
			break
		}
		*name = f.inlinedName(*name)
	}
	if err != nil {
		f.linesErr.CompareAndSwap(nil, new(err))
	}
	if first := f.linesErr.Load(); first != nil {
		return lines, *first
	}
	return lines, nil
}

func (f *File) inlinedName(mangled string) string {
	shown, ok := f.inlinedNames.Load(mangled)
	if !ok {
		shown, _ = f.inlinedNames.LoadOrStore(mangled, f.shown(mangled))
	}
	return shown.(string)
}

func (f *File) mangledLines(addr uint64, places bool) (lines []Line, err error) {
	f.opened.Do(func() {
		if f.lines != nil {
			f.source, err = f.lines()
		}
	})
	if err != nil || f.source == nil {
		return nil, err
	}
	return f.source(addr, places)
}

// oneAtATime guards a source that fills caches.
func oneAtATime(source lineSource) lineSource {
	var mu sync.Mutex
	return func(addr uint64, places bool) ([]Line, error) {
		mu.Lock()
		defer mu.Unlock()
		return source(addr, places)
	}
}

// Code returns a symbol's machine code. The caller must not change it.
func (f *File) Code(symbol Symbol) ([]byte, error) {
	f.Load()
	if f.code == nil {
		return nil, cmp.Or(f.err, errors.New("no file holds its code"))
	}
	return elffile.CodeOf(symbol, f.code)
}

// HasCode reports whether a file was found to ask for code.
func (f *File) HasCode() bool {
	f.Load()
	return f.code != nil
}

// Machine returns the architecture of the file's code.
func (f *File) Machine() elf.Machine {
	f.Load()
	if f.machine != elf.EM_NONE {
		return f.machine
	}
	return machineOf(cmp.Or(f.store.options.Arch, runtime.GOARCH))
}

// Modified returns when the file was last written, or the zero time if that is unknown.
func (f *File) Modified() time.Time {
	f.Load()
	return f.modified
}

func machineOf(arch string) elf.Machine {
	switch arch {
	case "x86_64", "amd64":
		return elf.EM_X86_64
	case "aarch64", "arm64":
		return elf.EM_AARCH64
	}
	return elf.EM_NONE
}
