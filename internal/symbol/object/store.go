// Package object gives names, source lines and code to the addresses in a
// recording, from ELF files, DWARF, Go's tables, kallsyms and BTF.
//
// A file whose build id differs from the recording's is never used.
package object

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/perfdata"
)

// Options says where to look for symbols, and what is known of the recorded machine.
type Options struct {
	SymFS    string // a folder that stands for the recorded machine's root
	Kallsyms string // a copy of the recorded kernel's /proc/kallsyms
	VMLinux  string // the recorded kernel's ELF image
	Cache    string // perf's build id cache; ~/.debug if empty
	Mangled  bool   // leave C++ and Rust names as the linker has them

	// Release is the recorded kernel's uname -r. Where the recording has no build
	// id for the kernel, a module or the vDSO, it must equal the running kernel's
	// for that kernel's symbols to be used.
	Release string
	// Arch is the recorded machine's uname -m; this machine's if empty.
	Arch string
	// Host is the recorded machine's name. A perf map in /tmp serves only this machine's recordings.
	Host string
	// Written is when the recording was last written, if known. A file without a build id must be no newer.
	Written time.Time
	// Monotonic says that the samples are timed by CLOCK_MONOTONIC. Only [Store.PickJIT] needs it.
	Monotonic bool
	// Trusting allows a perf map that belongs to another user.
	Trusting bool
	// JITExplained says that the user has been told already why some JIT describes no code.
	JITExplained bool
	// Running, if set, says that the samples are being taken now, and finds their processes' files.
	Running Running

	// Download, if set, is the last resort for a build id's "executable" or "debuginfo".
	// It returns the file's path, or "".
	Download func(id []byte, kind string) (string, error)

	// Warn is told, once for each file, why it has no symbols. Calls do not overlap.
	Warn func(string)
}

// Kind says how a file was mapped.
type Kind uint8

// The kinds of file.
const (
	User Kind = iota
	Kernel
	Module
)

// Key identifies a file as a recording describes it.
type Key struct {
	Path      string
	BuildID   string         // raw bytes; empty if the recording has none
	Inode     perfdata.Inode // of a file without a build id, if known
	Kind      Kind
	Reference string // for Kernel, the symbol that positions count from; _text if empty
}

// Store finds and caches files. It is safe for concurrent use.
type Store struct {
	options Options

	running, given func() (*kallsyms, error) // /proc/kallsyms and Options.Kallsyms
	kcore          func() (*elffile.Image, error)

	binaries sync.Map // by Key: its *elffile.Image

	warning sync.Mutex // held across Options.Warn
	warned  sync.Map   // the texts that warnOnce has given

	warnedOfJIT, warnedOfReuse, warnedOfMap, warnedOfUndated sync.Once

	mu      sync.Mutex
	files   map[Key]*File
	carried map[Key]*Carried
	jits    map[jitKey]*JIT
	opened  []*elffile.Image
	closed  bool
}

// NewStore returns an empty store. It does no I/O.
func NewStore(options Options) *Store {
	options.Cache = cmp.Or(options.Cache, elffile.DefaultCache(options.SymFS))
	s := &Store{options: options, files: map[Key]*File{}, carried: map[Key]*Carried{}, jits: map[jitKey]*JIT{}}
	s.running = sync.OnceValues(func() (*kallsyms, error) { return readKallsyms(procKallsyms) })
	s.given = sync.OnceValues(func() (*kallsyms, error) { return readKallsyms(options.Kallsyms) })
	s.kcore = sync.OnceValues(func() (*elffile.Image, error) { return s.open("/proc/kcore", "") })
	return s
}

// NewRunningStore returns a store for what runs on this machine now.
func NewRunningStore() *Store { return NewStore(Options{Release: runningRelease()}) }

// File returns the file that key describes. It does no I/O and never returns nil:
// a file that is missing or wrong has no symbols.
func (s *Store) File(key Key) *File {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.files[key]
	if f == nil {
		f = s.newFile(key.Path, func() (contents, error) {
			switch key.Kind {
			case Kernel:
				return s.loadKernel(key)
			case Module:
				return s.loadModule(key)
			default:
				return s.loadUser(key)
			}
		})
		s.files[key] = f
	}
	return f
}

// Close closes all files. Symbols that were loaded stay valid.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	for _, m := range s.opened {
		err = errors.Join(err, m.Close())
	}
	s.opened = nil
	s.closed = true
	return err
}

// open opens an ELF file until Close, if it has the build id. Any will do for an empty id.
func (s *Store) open(path, id string) (*elffile.Image, error) {
	return s.openFound(id, func() (*os.File, error) { return mapped.OpenRegular(path) })
}

// openFound is open for the file that find returns. Only some of the open files have a
// descriptor at any time, so find may be called again.
func (s *Store) openFound(id string, find func() (*os.File, error)) (*elffile.Image, error) {
	file, err := mapped.Open(find)
	if err != nil {
		return nil, err
	}
	m, err := elffile.FromSource(file.Name(), file, file.Info())
	if err != nil {
		return nil, err
	}
	if err := m.CheckID(id); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errors.Join(os.ErrClosed, m.Close())
	}
	s.opened = append(s.opened, m)
	return m, nil
}

func (s *Store) warnf(format string, args ...any) {
	if s.options.Warn != nil {
		s.warning.Lock()
		defer s.warning.Unlock()
		s.options.Warn(fmt.Sprintf(format, args...))
	}
}

func (s *Store) warnOnce(text string) {
	if _, given := s.warned.LoadOrStore(text, true); !given {
		s.warnf("%s", text)
	}
}

// places says where the recorded machine's files lie on this one.
func (s *Store) places() elffile.Places {
	return elffile.Places{Root: s.options.SymFS, Cache: s.options.Cache}
}

func (s *Store) rooted(parts ...string) string { return s.places().Rooted(parts...) }

func (s *Store) cached(id, name string) []string { return s.places().Cached(id, name) }

func (s *Store) debugByID(id string) []string { return s.places().DebugByID(id) }
