package object

import (
	"bytes"
	"compress/gzip"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/sideband-perf/sideband/internal/wire"
)

// maxExpanded bounds a compressed ELF file: MiniDebugInfo, or a module.
const maxExpanded = 256 << 20

// expandImage reads an ELF file that is compressed as its suffix says.
func expandImage(path, suffix string, packed io.Reader) (*image, error) {
	return guarded(func() (m *image, err error) {
		var r io.Reader
		switch suffix {
		case ".gz":
			r, err = gzip.NewReader(packed)
		case ".zst":
			var d *zstd.Decoder
			if d, err = zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxExpanded)); err == nil {
				defer d.Close()
			}
			r = d
		default:
			r, err = xz.NewReader(packed)
		}
		var data []byte
		if err == nil {
			data, err = io.ReadAll(io.LimitReader(r, maxExpanded+1))
		}
		if err == nil && len(data) > maxExpanded {
			err = fmt.Errorf("it expands to over %d MiB", maxExpanded>>20)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return newImage(path, bytes.NewReader(data), int64(len(data)))
	})
}

// addMiniDebug adds the symbols that Fedora and others keep, compressed, in a stripped binary.
func (t *table) addMiniDebug(m *image) error {
	data, err := m.data(m.Section(".gnu_debugdata"))
	if len(data) == 0 {
		return err
	}
	mini, err := expandImage("the MiniDebugInfo of "+m.path, ".xz", bytes.NewReader(data))
	if err != nil {
		return err
	}
	return t.addELF(mini, elf.SHT_SYMTAB)
}

// supplementLink returns the path and the id of the file that holds the DWARF which m
// shares with others, as dwz leaves it.
func (m *image) supplementLink() (path, id string) {
	if data, _ := m.data(m.Section(".gnu_debugaltlink")); len(data) > 0 {
		path, id, _ = strings.Cut(string(data), "\x00")
		return path, id
	}
	// DWARF 5's: a version, whether this is the supplement, a path and a counted checksum.
	data, _ := m.data(m.debugSection("sup"))
	if len(data) < 4 {
		return "", ""
	}
	path, rest, _ := strings.Cut(string(data[3:]), "\x00")
	c := wire.New([]byte(rest), false)
	return path, string(c.Bytes(uint64(c.U8())))
}

// findSupplement returns the dwz file of a debug file, or nil. It says so if one is missing.
func (s *Store) findSupplement(m *image) *image {
	link, id := m.supplementLink()
	if link == "" || id == "" {
		return nil
	}
	path := s.rooted(link)
	if !filepath.IsAbs(link) {
		// The link counts from the file itself, which .build-id only points to.
		real, err := filepath.EvalSymlinks(m.path)
		if err != nil {
			real = m.path
		}
		path = filepath.Join(filepath.Dir(real), link)
	}
	for _, path := range append([]string{path, link, s.rooted(filepath.Base(link))}, s.debugByID(id)...) {
		if found, err := s.open(path, ""); err == nil {
			if _, sum := found.supplementLink(); sameID(found.id, id) || sum == id && found.id != m.id {
				return found
			}
		}
	}
	if found := s.download(id, "debuginfo"); found != nil {
		return found
	}
	s.warnf("some inlined functions of %s have no names: they are in %s, with build id %x, which is missing.\nPut it in a folder DIR, and add --symfs DIR", m.path, link, id)
	return nil
}

// download returns a file from Options.Download, or nil.
func (s *Store) download(id, kind string) *image {
	if s.options.Download == nil || id == "" {
		return nil
	}
	path, err := s.options.Download([]byte(id), kind)
	if err != nil {
		s.warnf("%v", err)
	}
	if path == "" {
		return nil
	}
	return s.first(id, []string{path})
}

// CheckBuildID says why a file does not have a recording's build id.
func CheckBuildID(path string, id []byte) error {
	actual, err := BuildID(path)
	if err != nil && !errors.Is(err, ErrNoBuildID) {
		return err
	}
	if !sameID(string(actual), string(id)) {
		return &mismatchError{"the file", string(actual)}
	}
	return nil
}
