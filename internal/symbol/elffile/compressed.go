package elffile

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"

	"github.com/ulikunitz/xz"
)

// MaxExpanded bounds a compressed ELF file: MiniDebugInfo, or a module.
const MaxExpanded = 256 << 20

// A Decompressor reads one format of compression. Callers supply it, so that a program links only those it needs.
type Decompressor func(packed io.Reader) (io.ReadCloser, error)

// XZ is the Decompressor of MiniDebugInfo and of most modules.
func XZ(packed io.Reader) (io.ReadCloser, error) {
	r, err := xz.NewReader(packed)
	return io.NopCloser(r), err
}

// Expand reads a compressed ELF file into memory.
func Expand(path string, packed io.Reader, decompress Decompressor) (*Image, error) {
	data, err := Guarded(func() ([]byte, error) {
		r, err := decompress(packed)
		if err != nil {
			return nil, err
		}
		defer r.Close()
		return io.ReadAll(io.LimitReader(r, MaxExpanded+1))
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(data) > MaxExpanded {
		return nil, fmt.Errorf("%s: it expands to over %d MiB", path, MaxExpanded>>20)
	}
	return New(path, bytes.NewReader(data), int64(len(data)))
}

// addMiniDebug adds the symbols that Fedora and others keep, compressed, in a stripped binary.
func (t *Table) addMiniDebug(m *Image) error {
	data, err := m.SectionData(m.Section(".gnu_debugdata"))
	if len(data) == 0 {
		return err
	}
	mini, err := Expand("the MiniDebugInfo of "+m.Path, bytes.NewReader(data), XZ)
	if err != nil {
		return err
	}
	return t.AddELF(mini, elf.SHT_SYMTAB)
}
