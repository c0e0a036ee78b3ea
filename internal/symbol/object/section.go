package object

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/debuginfo"
	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/symbol/inflate"
)

// A lazySection reads only the chunks of a section that are asked for. Of a compressed
// one, it expands no more than up to the last of those.
type lazySection struct {
	image   *elffile.Image
	section *elf.Section
	fail    func(error)

	data   []byte              // untouched pages cost nothing
	loaded []bool              // by chunk
	expand func(end int) error // fills data up to there; nil unless it is compressed
}

const chunkSize = 32 << 10

func newLazySection(m *elffile.Image, s *elf.Section, fail func(error)) debuginfo.Section {
	if s == nil || s.Type == elf.SHT_NOBITS {
		return func(_, _ uint64) []byte { return nil }
	}
	return (&lazySection{image: m, section: s, fail: fail}).bytes
}

func (l *lazySection) bytes(offset, size uint64) []byte {
	if l.data == nil {
		l.check(l.open())
	}
	total := uint64(len(l.data))
	if offset >= total || size == 0 {
		return nil
	}
	end := offset + min(size, total-offset)
	if !l.check(l.load(offset/chunkSize, (end-1)/chunkSize)) {
		return nil
	}
	return l.data[offset:end:end]
}

// check leaves the section empty after an error.
func (l *lazySection) check(err error) bool {
	if err != nil {
		l.data = []byte{}
		l.fail(fmt.Errorf("section %s of %s: %w", l.section.Name, l.image.Path, err))
	}
	return err == nil
}

func (l *lazySection) open() error {
	s, fileSize := l.section, uint64(l.image.Raw.Size())
	if s.Offset > fileSize || s.FileSize > fileSize-s.Offset {
		return io.ErrUnexpectedEOF
	}
	var stream io.Reader
	if s.Flags&elf.SHF_COMPRESSED != 0 || strings.HasPrefix(s.Name, ".zdebug") {
		stream = s.Open() // sets the size of a .zdebug section
		if s.Size/elffile.MaxExpansion > fileSize {
			return fmt.Errorf("it claims to be over %d times the size of the file", elffile.MaxExpansion)
		}
	}
	l.data, l.loaded = make([]byte, s.Size), make([]bool, s.Size/chunkSize+1)
	if stream != nil {
		l.expand = l.expander(stream)
	}
	return nil
}

// expander takes debug/elf's reader of the section. The common format has a faster one,
// which leaves out the checksum, since reading stops before that.
func (l *lazySection) expander(stream io.Reader) func(end int) error {
	var header struct {
		elf.Chdr64
		Zlib [2]byte
	}
	s := l.section
	raw := io.NewSectionReader(l.image.Raw, int64(s.Offset), int64(s.FileSize))
	if s.Flags&elf.SHF_COMPRESSED != 0 && l.image.Class == elf.ELFCLASS64 &&
		binary.Read(raw, l.image.ByteOrder, &header) == nil && header.Type == uint32(elf.COMPRESS_ZLIB) {
		return inflate.New(l.data, raw).Fill
	}
	filled := 0
	return func(end int) (err error) {
		if end > filled {
			_, err = io.ReadFull(stream, l.data[filled:end])
			filled = end
		}
		return err
	}
}

func (l *lazySection) load(first, last uint64) (err error) {
	limit := func(chunk uint64) uint64 { return min((chunk+1)*chunkSize, uint64(len(l.data))) }
	if l.expand != nil {
		return l.expand(int(limit(last)))
	}
	for chunk := first; chunk <= last && err == nil; chunk++ {
		start := chunk * chunkSize
		if !l.loaded[chunk] {
			_, err = l.image.Raw.ReadAt(l.data[start:limit(chunk)], int64(l.section.Offset+start))
			l.loaded[chunk] = true
		}
	}
	return err
}
