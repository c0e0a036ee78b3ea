package object

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/sideband-perf/sideband/internal/wire"
)

// An image is an open ELF file.
type image struct {
	*elf.File
	path     string
	id       string
	raw      *io.SectionReader
	closer   io.Closer
	modified time.Time
	held     uint64 // the bytes that it has: fewer than its size if it has holes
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

func openImage(path string) (*image, error) {
	file, _, err := OpenRegular(path)
	if err != nil {
		return nil, err
	}
	return imageOf(file)
}

// imageOf takes over a regular file.
func imageOf(file *os.File) (*image, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	m, err := newImage(file.Name(), file, info.Size())
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	m.closer, m.modified = file, info.ModTime()
	return m, nil
}

func newImage(path string, r io.ReaderAt, size int64) (*image, error) {
	m := &image{path: path, raw: io.NewSectionReader(r, 0, size), held: uint64(size)}
	var err error
	if m.File, err = guarded(func() (*elf.File, error) { return elf.NewFile(m.raw) }); err != nil {
		return nil, fmt.Errorf("%s is not a whole ELF file: %w", path, err)
	}
	m.id = m.buildID()
	return m, nil
}

func (m *image) Close() error { return m.closer.Close() }

// read returns a part of the file, which is checked against the file's size first.
func (m *image) read(offset, size uint64) ([]byte, error) {
	if total := uint64(m.raw.Size()); offset > total || size > min(total-offset, m.held) {
		return nil, fmt.Errorf("%s is cut short or damaged", m.path)
	}
	data := make([]byte, size)
	if _, err := m.raw.ReadAt(data, int64(offset)); err != nil && size > 0 {
		return nil, fmt.Errorf("reading %s: %w", m.path, err)
	}
	return data, nil
}

// maxExpansion is how many times the size of its file a compressed section may be.
const maxExpansion = 64

// data returns a section's bytes, uncompressed; none if s is nil or takes no room in the file.
func (m *image) data(s *elf.Section) ([]byte, error) {
	if s == nil || s.Type == elf.SHT_NOBITS {
		return nil, nil
	}
	if s.Flags&elf.SHF_COMPRESSED == 0 && !strings.HasPrefix(s.Name, ".zdebug") {
		return m.read(s.Offset, s.Size)
	}
	r := s.Open() // sets the size of a .zdebug section
	if s.Size/maxExpansion > m.held {
		return nil, fmt.Errorf("section %s of %s claims to be over %d times the size of the file", s.Name, m.path, maxExpansion)
	}
	data := make([]byte, s.Size)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, fmt.Errorf("section %s of %s: %w", s.Name, m.path, err)
	}
	return data, nil
}

// code returns the bytes that are loaded at addr.
func (m *image) code(addr, size uint64) ([]byte, error) {
	for _, p := range m.Progs {
		if at := addr - p.Vaddr; p.Type == elf.PT_LOAD && addr >= p.Vaddr && at < p.Filesz {
			return m.read(p.Off+at, min(size, p.Filesz-at))
		}
	}
	return nil, fmt.Errorf("%s has no code at %#x", m.path, addr)
}

// debugOnly reports whether the file's code was removed from it.
func (m *image) debugOnly() bool {
	text := m.Section(".text")
	return text != nil && text.Type == elf.SHT_NOBITS
}

// A segment is a part of a file that is loaded at an address.
type segment struct{ offset, addr, size uint64 }

func (m *image) segments() []segment {
	var segments []segment
	var next uint64
	debugOnly := m.debugOnly()
	for _, p := range m.Progs {
		if p.Type != elf.PT_LOAD {
			continue
		}
		s := segment{p.Off, p.Vaddr, p.Filesz}
		if debugOnly {
			// The binary's offsets are lost, but linkers put each segment at the first
			// free offset that agrees with its address.
			s.offset, s.size = next+(p.Vaddr-next)&(max(p.Align, 1)-1), p.Memsz
			next = s.offset + s.size
		}
		segments = append(segments, s)
	}
	return segments
}

// maxNotes bounds the search for a build id, which is among the first notes.
const maxNotes = 1 << 16

func (m *image) buildID() string {
	search := func(offset, size, align uint64) string {
		notes, _ := m.read(offset, min(size, maxNotes)) // unreadable notes hold no id
		return noteBuildID(notes, m.ByteOrder, align)
	}
	for _, s := range m.Sections {
		if s.Type == elf.SHT_NOTE {
			if id := search(s.Offset, s.FileSize, s.Addralign); id != "" {
				return id
			}
		}
	}
	for _, p := range m.Progs {
		if p.Type == elf.PT_NOTE {
			if id := search(p.Off, p.Filesz, p.Align); id != "" {
				return id
			}
		}
	}
	return ""
}

func noteBuildID(notes []byte, order binary.ByteOrder, align uint64) string {
	const gnuBuildID = 3
	if align != 8 {
		align = 4
	}
	c := wire.New(notes, wire.IsBig(order))
	padded := func(size uint32) []byte {
		c.Bytes(-uint64(c.Pos()) % align)
		return c.Bytes(uint64(size))
	}
	for c.Len() > 0 && c.Err() == nil {
		nameSize, size, kind := c.U32(), c.U32(), c.U32()
		name := c.Bytes(uint64(nameSize))
		if id := padded(size); kind == gnuBuildID && string(name) == "GNU\x00" && c.Err() == nil {
			return string(id)
		}
		padded(0)
	}
	return ""
}
