package synth

import (
	"math"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/record"
)

// VDSOName is what recordings call the code that the kernel maps into every process.
const VDSOName = "[vdso]"

const anonymous = "//anon"

func (s *System) mappings(pid, tid int, maps string, yield func(record.Record, error) bool) bool {
	var all []record.Mmap
	for line := range strings.Lines(maps) {
		if m, ok := parseMapping(strings.TrimSuffix(line, "\n")); ok {
			m.PID, m.TID = int32(pid), int32(tid)
			all = append(all, m)
		}
	}
	for i, m := range all {
		if m.Data && !s.options.Data {
			continue
		}
		if text, ok := s.movedText(all, i); ok {
			m = text
			all[i] = m // It may be the neighbour of another part.
		}
		m.BuildID = s.BuildID(&m)
		m.TID = m.PID
		if !yield(&m, nil) {
			return false
		}
	}
	return true
}

// BuildID returns the build id of the file behind a mapping that is known by its
// inode, or nil. Another file that has taken its path is never read.
func (s *System) BuildID(m *record.Mmap) []byte {
	if s.options.BuildID == nil || m.Data {
		return nil
	}
	// A 32-bit process has another vDSO than ours.
	if m.Inode == 0 && (m.Path != VDSOName || m.Addr <= math.MaxUint32) {
		return nil
	}
	key := mapped.MappingOf(m).Key
	cached, known := s.buildIDs[key]
	written := s.written(m)
	if !known || !cached.written.Equal(written) {
		if len(s.buildIDs) >= maxCachedFiles {
			clear(s.buildIDs)
		}
		cached = cachedID{usable(s.readBuildID(m)), written}
		key.Path = strings.Clone(key.Path) // It may be a part of all the process's mappings.
		s.buildIDs[key] = cached
	}
	return cached.id
}

// A cachedID is good until its file is overwritten, which leaves the inode as it was.
type cachedID struct {
	id      []byte
	written time.Time
}

// written returns when the file of a mapping was last written, or the zero time if it is out of reach.
func (s *System) written(m *record.Mmap) time.Time {
	for _, path := range [...]string{s.options.Root + m.Path, s.options.Root + mapped.RootOf(m.TID) + m.Path} {
		var stat syscall.Stat_t
		if m.Inode != 0 && syscall.Stat(path, &stat) == nil && stat.Ino == m.Inode {
			return time.Unix(stat.Mtim.Unix())
		}
	}
	return time.Time{}
}

func (s *System) readBuildID(m *record.Mmap) ([]byte, error) {
	if m.Inode == 0 {
		return object.VDSOBuildID()
	}
	mapping := mapped.MappingOf(m)
	mapping.Root = s.options.Root
	file, err := mapping.Open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return s.options.BuildID(file)
}

// usable returns a build id if it was found and a record has room for it.
func usable(id []byte, err error) []byte {
	if err != nil || len(id) > maxBuildID {
		return nil
	}
	return id
}

const (
	maxBuildID     = 20
	maxCachedFiles = 4096
)

// parseMapping parses a line of /proc/PID/maps:
//
//	start-end rwxp offset major:minor inode path
func parseMapping(line string) (record.Mmap, bool) {
	ok := true
	word := func(end string) string {
		var w string
		w, line, _ = strings.Cut(line, end)
		return w
	}
	number := func(end string, base, bits int) uint64 {
		n, err := strconv.ParseUint(word(end), base, bits)
		ok = ok && err == nil
		return n
	}
	start, end, access := number("-", 16, 64), number(" ", 16, 64), word(" ")
	m := record.Mmap{Mode: record.ModeUser, Addr: start, Len: end - start, Flags: syscall.MAP_PRIVATE}
	m.FileOffset = number(" ", 16, 64)
	m.Major, m.Minor = uint32(number(":", 16, 32)), uint32(number(" ", 16, 32))
	m.Inode = number(" ", 10, 64)
	if !ok || len(access) != 4 || end <= start {
		return record.Mmap{}, false
	}
	for i, bit := range [...]uint32{syscall.PROT_READ, syscall.PROT_WRITE, syscall.PROT_EXEC} {
		if access[i] != '-' {
			m.Prot |= bit
		}
	}
	if access[3] == 's' {
		m.Flags = syscall.MAP_SHARED
	}
	m.Data = m.Prot&syscall.PROT_EXEC == 0
	m.Path = strings.ReplaceAll(strings.TrimLeft(line, " "), `\012`, "\n")
	if m.Path == "" || strings.HasPrefix(m.Path, "[anon:") || strings.HasPrefix(m.Path, "/anon_hugepage") {
		m.Path = anonymous
	}
	return m, true
}
