package mapped

import (
	"cmp"
	"debug/elf"
	"io"
	"slices"
	"sort"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/perfdata"
)

// Sparse is some parts of a file, in the order of their offsets. Reading elsewhere fails.
type Sparse []perfdata.FilePart

// ReadAt implements [io.ReaderAt].
func (s Sparse) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		at := uint64(offset) + uint64(n)
		i := sort.Search(len(s), func(i int) bool { return s[i].Offset > at }) - 1
		if i < 0 || at-s[i].Offset >= uint64(len(s[i].Data)) {
			return n, io.EOF
		}
		n += copy(p[n:], s[i].Data[at-s[i].Offset:])
	}
	return n, nil
}

// Size returns the bytes that the parts have together.
func (s Sparse) Size() (size uint64) {
	for _, part := range s {
		size += uint64(len(part.Data))
	}
	return size
}

// A span is the offsets from start up to end.
type span struct{ start, end int64 }

func totalSize(spans []span) (size int64) {
	for _, s := range spans {
		size += s.end - s.start
	}
	return size
}

// neededSpans returns all of an ELF file but the sections that neither names nor unwinding
// use. Of any other file, such as the memory of a JIT, it returns enough to tell that it is none.
func neededSpans(file io.ReaderAt, size int64) []span {
	binary, err := elffile.New("", file, size)
	if err != nil {
		return []span{{0, min(size, headerSize)}}
	}
	var spans []span
	var next int64
	for _, unused := range unusedSpans(binary, size) {
		if unused.start > next {
			spans = append(spans, span{next, unused.start})
		}
		next = max(next, unused.end)
	}
	return append(spans, span{next, size})
}

// headerSize covers the header of a file, and that of a compressed section, which debug/elf reads too.
const headerSize = 64

// unusedSpans returns a binary's data and DWARF, in order.
func unusedSpans(binary *elffile.Image, size int64) (spans []span) {
	for _, s := range binary.Sections {
		within := s.Offset <= uint64(size) && s.FileSize <= uint64(size)-s.Offset
		if s.Type == elf.SHT_PROGBITS && within && s.FileSize > headerSize && isUnused(s.Name) {
			spans = append(spans, span{int64(s.Offset) + headerSize, int64(s.Offset + s.FileSize)})
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return spans
}

func isUnused(section string) bool {
	switch section {
	case ".data", ".rodata", ".ldata", ".lrodata", ".noptrdata":
		return true
	case ".debug_frame", ".zdebug_frame":
		return false
	}
	return strings.HasPrefix(section, ".debug_") || strings.HasPrefix(section, ".zdebug_")
}

func readSpans(file io.ReaderAt, spans []span) (Sparse, error) {
	parts := make(Sparse, len(spans))
	for i, s := range spans {
		parts[i] = perfdata.FilePart{Offset: uint64(s.start), Data: make([]byte, s.end-s.start)}
		if _, err := file.ReadAt(parts[i].Data, s.start); err != nil {
			return nil, err
		}
	}
	return parts, nil
}
