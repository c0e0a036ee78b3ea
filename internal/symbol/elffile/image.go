// Package elffile reads ELF files: their sections, build ids and symbols, and where their debug files lie.
//
// It knows nothing of recordings, source lines or unwinding, so that a program which only
// looks a function up by name does not link those.
package elffile

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"
)

// An Image is an open ELF file. It is safe for concurrent use.
type Image struct {
	*elf.File
	Path     string
	ID       string // the build id's raw bytes, or ""
	Raw      *io.SectionReader
	Source   Source    // what Close closes; nil if the image owns nothing
	Modified time.Time // zero if unknown
	Held     uint64    // the bytes that it has: fewer than its size if it has holes

	goRead  sync.Once
	goBytes []byte
	goErr   error
}

// A Source holds the bytes of a file. It need not keep a descriptor open between reads.
type Source interface {
	io.ReaderAt
	io.Closer
}

// Open opens an ELF file, if it has the build id. Any will do for an empty id.
func Open(path, id string) (*Image, error) {
	file, info, err := OpenRegular(path)
	if err != nil {
		return nil, err
	}
	m, err := FromSource(path, file, info)
	if err != nil {
		return nil, err
	}
	if err := m.CheckID(id); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// FromFile takes over a regular file, and closes it on failure.
func FromFile(file *os.File) (*Image, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return FromSource(file.Name(), file, info)
}

// FromSource takes over the source of the file that info describes, and closes it on failure.
func FromSource(path string, source Source, info fs.FileInfo) (*Image, error) {
	m, err := New(path, source, info.Size())
	if err != nil {
		return nil, errors.Join(err, source.Close())
	}
	m.Source = source
	m.Modified = info.ModTime()
	return m, nil
}

// New reads the headers of a file, which stays the caller's. The path serves only in messages.
func New(path string, r io.ReaderAt, size int64) (*Image, error) {
	raw := io.NewSectionReader(r, 0, size)
	file, err := Guarded(func() (*elf.File, error) { return elf.NewFile(raw) })
	if err != nil {
		return nil, fmt.Errorf("%s is not a whole ELF file: %w", path, err)
	}
	m := &Image{File: file, Path: path, Raw: raw, Held: uint64(size)}
	m.ID = m.buildID()
	return m, nil
}

// Close closes the source, if there is one.
func (m *Image) Close() error {
	if m.Source == nil {
		return nil
	}
	return m.Source.Close()
}

// OpenRegular opens a file that a recording or a binary names. It refuses a FIFO or
// a device, for which the opening alone may block or have effects.
func OpenRegular(path string) (*os.File, fs.FileInfo, error) {
	irregular := &fs.PathError{Op: "open", Path: path, Err: errors.New("not a regular file")}
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, nil, irregular
	}
	// The path may have come to name something else meanwhile.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, nil, err
	}
	if info, err = file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, nil, errors.Join(irregular, file.Close())
	}
	return file, info, nil
}

// Read returns a part of the file, which is checked against the file's size first.
func (m *Image) Read(offset, size uint64) ([]byte, error) {
	if total := uint64(m.Raw.Size()); offset > total || size > min(total-offset, m.Held) {
		return nil, fmt.Errorf("%s is cut short or damaged", m.Path)
	}
	data := make([]byte, size)
	if _, err := m.Raw.ReadAt(data, int64(offset)); err != nil && size > 0 {
		return nil, fmt.Errorf("reading %s: %w", m.Path, err)
	}
	return data, nil
}

// MaxExpansion is how many times the size of its file a compressed section may be.
const MaxExpansion = 64

// SectionData returns a section's bytes, uncompressed; none if s is nil or takes no room in the file.
func (m *Image) SectionData(s *elf.Section) ([]byte, error) {
	if s == nil || s.Type == elf.SHT_NOBITS {
		return nil, nil
	}
	if s.Flags&elf.SHF_COMPRESSED == 0 && !strings.HasPrefix(s.Name, ".zdebug") {
		return m.Read(s.Offset, s.Size)
	}
	r := s.Open() // sets the size of a .zdebug section
	if s.Size/MaxExpansion > m.Held {
		return nil, fmt.Errorf("section %s of %s claims to be over %d times the size of the file",
			s.Name, m.Path, MaxExpansion)
	}
	data := make([]byte, s.Size)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, fmt.Errorf("section %s of %s: %w", s.Name, m.Path, err)
	}
	return data, nil
}

// Code returns the bytes that are loaded at addr.
func (m *Image) Code(addr, size uint64) ([]byte, error) {
	for _, p := range m.Progs {
		if at := addr - p.Vaddr; p.Type == elf.PT_LOAD && addr >= p.Vaddr && at < p.Filesz {
			return m.Read(p.Off+at, min(size, p.Filesz-at))
		}
	}
	return nil, fmt.Errorf("%s has no code at %#x", m.Path, addr)
}

// Instructions is like Code, but says so if the code was removed from the file.
func (m *Image) Instructions(addr, size uint64) ([]byte, error) {
	if m.DebugOnly() {
		return nil, fmt.Errorf("only its debug file was found, %s, which holds no code", m.Path)
	}
	return m.Code(addr, size)
}

// DebugOnly reports whether the file's code was removed from it.
func (m *Image) DebugOnly() bool {
	text := m.Section(".text")
	return text != nil && text.Type == elf.SHT_NOBITS
}

// A Segment is a part of a file that is loaded at an address.
type Segment struct{ Offset, Addr, Size uint64 }

// Segments returns where the parts of the file are loaded.
func (m *Image) Segments() []Segment {
	var segments []Segment
	var next uint64
	debugOnly := m.DebugOnly()
	for _, p := range m.Progs {
		if p.Type != elf.PT_LOAD {
			continue
		}
		s := Segment{p.Off, p.Vaddr, p.Filesz}
		if debugOnly {
			// The binary's offsets are lost, but linkers put each segment at the first
			// free offset that agrees with its address.
			s.Offset = next + (p.Vaddr-next)&(max(p.Align, 1)-1)
			s.Size = p.Memsz
			next = s.Offset + s.Size
		}
		segments = append(segments, s)
	}
	return segments
}

// Guarded turns a panic into an error: the standard library's ELF, DWARF and Go
// table readers are not hardened against damaged files.
func Guarded[T any](read func() (T, error)) (result T, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the file is damaged (%v)", p)
		}
	}()
	return read()
}

// DebugSection returns a section of DWARF, such as "info", or nil.
func (m *Image) DebugSection(name string) *elf.Section {
	return cmp.Or(m.Section(".debug_"+name), m.Section(".zdebug_"+name))
}

// HasDWARF reports whether the file holds debug information.
func (m *Image) HasDWARF() bool {
	info := m.DebugSection("info")
	return info != nil && info.Type != elf.SHT_NOBITS
}

func (m *Image) hasSymtab() bool { return m.SectionByType(elf.SHT_SYMTAB) != nil }
