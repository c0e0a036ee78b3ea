// Package synth describes what was already running, from /proc and /sys, as the
// records that the kernel would have written had it been asked in time. They
// carry no time, so readers apply them before all others.
package synth

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/mapped"
)

// Options selects what is described.
type Options struct {
	Root       string // the folder that holds proc and sys; empty for this machine
	Data       bool   // mappings that are not executable, too
	NoMappings bool   // of processes: only their threads
	Namespaces bool

	// BuildID returns the build id of an ELF file. Without it, no record
	// carries a build id.
	BuildID func(*os.File) ([]byte, error)
}

// System reads one machine. It is not safe for concurrent use.
type System struct {
	options  Options
	buildIDs map[mapped.Key]cachedID
}

// New returns a System.
func New(options Options) *System {
	return &System{options: options, buildIDs: make(map[mapped.Key]cachedID)}
}

func (s *System) path(parts ...string) string {
	return s.options.Root + "/" + filepath.Join(parts...)
}

func (s *System) procPath(pid int, parts ...string) string {
	return s.path("proc", strconv.Itoa(pid), filepath.Join(parts...))
}

// text returns a small file without its last newline, or "" if it cannot be read.
func text(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSuffix(string(data), "\n")
}

// field returns the value of the first "key: value" line with that key.
func field(lines, key string) string {
	for line := range strings.Lines(lines) {
		if name, value, ok := strings.Cut(line, ":"); ok && strings.TrimSpace(name) == key {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// numbered returns the numbers of a folder's entries that are a prefix and a number.
func numbered(dir, prefix string) []int {
	entries, _ := os.ReadDir(dir)
	var numbers []int
	for _, entry := range entries {
		digits, ok := strings.CutPrefix(entry.Name(), prefix)
		if n, err := strconv.Atoi(digits); ok && err == nil && n >= 0 {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers
}
