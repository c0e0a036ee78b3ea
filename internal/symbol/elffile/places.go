package elffile

import (
	"cmp"
	"encoding/hex"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
)

// Places says where the files of a machine lie.
type Places struct {
	Root  string // a folder that stands for the machine's root; this machine's if empty
	Cache string // perf's build id cache
}

// DefaultCache returns where perf keeps its build id cache, for the machine whose root is given.
func DefaultCache(root string) string {
	if root != "" {
		return filepath.Join(root, ".debug")
	}
	return cmp.Or(os.Getenv("PERF_BUILDID_DIR"), filepath.Join(cmp.Or(os.Getenv("HOME"), "/"), ".debug"))
}

const debugRoot = "/usr/lib/debug"

// Rooted returns where a path of the machine lies on this one.
func (p Places) Rooted(parts ...string) string {
	return filepath.Join(p.Root, filepath.Join(parts...))
}

// ByBuildID returns the place of an id in a .build-id tree under dir.
func ByBuildID(dir, id string) string {
	digits := hex.EncodeToString([]byte(id))
	return filepath.Join(dir, ".build-id", digits[:2], digits[2:])
}

// Cached returns the paths at which perf's cache may keep one of an id's files.
func (p Places) Cached(id, name string) []string {
	if id == "" {
		return nil
	}
	entry := ByBuildID(p.Cache, id)
	return []string{filepath.Join(entry, name), entry} // in old caches, the entry is the file itself
}

// DebugByID returns the paths at which the debug file of an id may lie.
func (p Places) DebugByID(id string) []string {
	if id == "" {
		return nil
	}
	paths := []string{ByBuildID(p.Rooted(debugRoot), id) + ".debug", p.Cached(id, "debug")[0]}
	if p.Root != "" {
		paths = append(paths, ByBuildID(debugRoot, id)+".debug")
	}
	return paths
}

// FindDebug returns the separate debug file of a binary that was mapped from path, or else the binary.
// It tries each place with open, which works like [Open]. The caller closes all that open has returned.
func (p Places) FindDebug(binary *Image, path string, open func(path, id string) (*Image, error)) *Image {
	if binary.HasDWARF() && binary.hasSymtab() {
		return binary
	}
	paths := p.DebugByID(binary.ID)
	name, sum, linked := binary.debugLink()
	if linked {
		dir := filepath.Dir(path)
		paths = append(paths, p.Rooted(dir, name), p.Rooted(dir, ".debug", name), p.Rooted(debugRoot, dir, name))
	}
	if binary.ID != "" {
		paths = append(paths, p.Rooted(debugRoot, path+".debug"), p.Rooted(debugRoot, path))
	}
	for _, path := range paths {
		m, err := open(path, binary.ID)
		if err != nil || binary.ID == "" && !m.hasChecksum(sum) {
			continue
		}
		if m.HasDWARF() || m.hasSymtab() {
			return m
		}
	}
	return binary
}

// debugLink returns the name and the checksum of the file that .gnu_debuglink names.
func (m *Image) debugLink() (name string, sum uint32, ok bool) {
	data, err := m.SectionData(m.Section(".gnu_debuglink"))
	if err != nil || len(data) < 8 {
		return "", 0, false
	}
	return string(CString(data, 0)), m.ByteOrder.Uint32(data[len(data)-4:]), true
}

func (m *Image) hasChecksum(sum uint32) bool {
	hash := crc32.NewIEEE()
	_, err := io.Copy(hash, io.NewSectionReader(m.Raw, 0, m.Raw.Size()))
	return err == nil && hash.Sum32() == sum
}
