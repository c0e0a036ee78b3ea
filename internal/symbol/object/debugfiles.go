package object

import (
	"compress/gzip"
	"errors"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/wire"
)

// supplementLink returns the path and the id of the file that holds the DWARF which m
// shares with others, as dwz leaves it.
func supplementLink(m *elffile.Image) (path, id string) {
	if data, _ := m.SectionData(m.Section(".gnu_debugaltlink")); len(data) > 0 {
		path, id, _ = strings.Cut(string(data), "\x00")
		return path, id
	}
	// DWARF 5's: a version, whether this is the supplement, a path and a counted checksum.
	data, _ := m.SectionData(m.DebugSection("sup"))
	if len(data) < 4 {
		return "", ""
	}
	path, rest, _ := strings.Cut(string(data[3:]), "\x00")
	c := wire.New([]byte(rest), false)
	return path, string(c.Bytes(uint64(c.U8())))
}

// findSupplement returns the dwz file of a debug file, or nil. It says so if one is missing.
func (s *Store) findSupplement(m *elffile.Image) *elffile.Image {
	link, id := supplementLink(m)
	if link == "" || id == "" {
		return nil
	}
	path := s.rooted(link)
	if !filepath.IsAbs(link) {
		// The link counts from the file itself, which .build-id only points to.
		real, err := filepath.EvalSymlinks(m.Path)
		if err != nil {
			real = m.Path
		}
		path = filepath.Join(filepath.Dir(real), link)
	}
	for _, path := range append([]string{path, link, s.rooted(filepath.Base(link))}, s.debugByID(id)...) {
		if found, err := s.open(path, ""); err == nil {
			if _, sum := supplementLink(found); elffile.SameID(found.ID, id) || sum == id && found.ID != m.ID {
				return found
			}
		}
	}
	if found := s.download(id, "debuginfo"); found != nil {
		return found
	}
	s.warnf("some inlined functions of %s have no names: they are in %s, with build id %x, which is missing.\n"+
		"Put it in a folder DIR, and add --symfs DIR", m.Path, link, id)
	return nil
}

// download returns a file from Options.Download, or nil.
func (s *Store) download(id, kind string) *elffile.Image {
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
	if !elffile.SameID(string(actual), string(id)) {
		return &elffile.MismatchError{Path: "the file", ID: string(actual)}
	}
	return nil
}

// decompressor returns the reader for a file name's suffix.
func decompressor(suffix string) elffile.Decompressor {
	switch suffix {
	case ".gz":
		return func(packed io.Reader) (io.ReadCloser, error) { return gzip.NewReader(packed) }
	case ".zst":
		return func(packed io.Reader) (io.ReadCloser, error) {
			d, err := zstd.NewReader(packed,
				zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(elffile.MaxExpanded))
			if err != nil {
				return nil, err
			}
			return d.IOReadCloser(), nil
		}
	default:
		return elffile.XZ
	}
}
