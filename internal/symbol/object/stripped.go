package object

import (
	"fmt"
	"math"
	"path"
	"sort"
	"strings"
	"sync"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
)

// unnamed gives a placeholder to each function of a stripped file that only its unwind table
// knows. It is safe for concurrent use.
type unnamed struct {
	file    string
	extents func() []unwind.Extent
	names   sync.Map // by start, so that all cores get the same bytes
}

func newUnnamed(binary *elffile.Image, mappedFrom string) *unnamed {
	u := &unnamed{file: path.Base(strings.TrimSuffix(mappedFrom, " (deleted)"))}
	u.file = strings.Trim(u.file, "[]")
	u.extents = sync.OnceValue(func() []unwind.Extent {
		frames, header, err := ehFrames(binary)
		if err != nil || !canUnwind(binary) {
			return nil // Its addresses stay apart.
		}
		return unwind.Functions(binary.Machine, frames, header)
	})
	return u
}

// IsPlaceholder reports whether a name only says where a function of a stripped file starts.
func IsPlaceholder(name string) bool {
	return strings.HasPrefix(name, "[") && strings.HasSuffix(name, "]") && strings.Contains(name, "+0x")
}

// find returns the function at an address that lies in a gap between symbols. If the unwind
// table has none there, it returns the part of the gap that it has none in. A nil u has none at all.
func (u *unnamed) find(addr uint64, gap unwind.Extent) Symbol {
	found := Symbol{Start: gap.Start, End: gap.End}
	if u == nil {
		return found
	}
	all := u.extents()
	next := sort.Search(len(all), func(i int) bool { return all[i].Start > addr })
	if next < len(all) {
		found.End = min(found.End, all[next].Start)
	}
	if next == 0 {
		return found
	}
	function := all[next-1]
	if addr >= function.End {
		found.Start = max(found.Start, function.End)
		return found
	}
	found.Start, found.End = max(found.Start, function.Start), min(found.End, function.End)
	name, ok := u.names.Load(found.Start)
	if !ok {
		name, _ = u.names.LoadOrStore(found.Start, fmt.Sprintf("[%s+%#x]", u.file, found.Start))
	}
	found.Name = name.(string)
	return found
}

// gapAt returns the addresses around addr that no symbol covers.
func gapAt(symbols *elffile.Table, addr uint64) unwind.Extent {
	entries := symbols.Entries
	next := sort.Search(len(entries), func(i int) bool { return entries[i].Start > addr })
	gap := unwind.Extent{End: math.MaxUint64}
	if next < len(entries) {
		gap.End = entries[next].Start
	}
	for i := next - 1; i >= 0; i = int(entries[i].Outer) {
		gap.Start = max(gap.Start, entries[i].End)
	}
	return gap
}
