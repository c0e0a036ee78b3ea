package synth

import (
	"math"
	"strconv"
	"strings"
	"syscall"

	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/record"
)

// VDSOName is what recordings call the code that the kernel maps into every process.
const VDSOName = "[vdso]"

const anonymous = "//anon"

func (s *System) mappings(pid, tid int, maps string, yield func(record.Record, error) bool) bool {
	for line := range strings.Lines(maps) {
		m, ok := parseMapping(strings.TrimSuffix(line, "\n"))
		if !ok || m.Data && !s.options.Data {
			continue
		}
		m.PID, m.TID = int32(pid), int32(tid)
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
	id, known := s.buildIDs[key]
	if !known {
		if len(s.buildIDs) >= maxCachedFiles {
			clear(s.buildIDs)
		}
		id = usable(s.readBuildID(m))
		key.Path = strings.Clone(key.Path) // It may be a part of all the process's mappings.
		s.buildIDs[key] = id
	}
	return id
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
