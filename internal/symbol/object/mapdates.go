package object

import (
	"bytes"
	"slices"
	"sort"

	"github.com/sideband-perf/sideband/perfdata"
)

// V8 reuses the addresses of code that it has collected, and a perf map has no times. But V8 adds
// each entry as it makes the code, so a recorder that follows the file can date them. An entry
// gets the time of the last reading that lacked it, in place of its rank.

// firstDate is above every rank. It is the date of the entries that the first reading found.
const firstDate = 1 << 32

// rank returns the time of the entry that comes next.
func (p *perfMap) rank(name []byte) uint64 {
	p.entries++
	// Other JITs may describe their code long after it ran.
	p.isV8 = p.isV8 || bytes.HasPrefix(name, []byte("JS:")) || bytes.HasPrefix(name, []byte("LazyCompile:"))
	if p.isV8 && p.lastRead != 0 {
		p.entries = max(p.entries, p.lastRead)
	}
	return p.entries
}

// Date has a picker date the entries of a perf map. Call it before each Take, with the time by CLOCK_MONOTONIC.
func (p *JITPicker) Date(now uint64) {
	if m, ok := p.parser.(*perfMap); ok {
		m.lastRead = max(p.takenAt, firstDate)
		p.takenAt = now
	}
}

// listedAt returns the latest entry that is no newer than a time, or else the first.
func (h history) listedAt(list []perfdata.Symbol, time uint64) *perfdata.Symbol {
	newer := sort.Search(len(h.symbols), func(i int) bool { return list[h.symbols[i]].Time > time })
	return &list[h.symbols[max(newer-1, 0)]]
}

// Listed is Loaded for a perf map. It returns 0 unless the recording carries several dated entries for the address.
func (j *JIT) Listed(addr, time uint64) uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	h, list := j.perfMap.carried.history(addr), j.perfMap.carried.list
	if len(h.symbols) < 2 || list[h.symbols[len(h.symbols)-1]].Time < firstDate {
		return 0
	}
	return max(h.listedAt(list, time).Time, firstDate)
}

// warnOfUndated says once that JavaScript functions have shared an address, and the last was taken.
func (j *JIT) warnOfUndated(h history, list []perfdata.Symbol) {
	last := j.shown(list[h.symbols[len(h.symbols)-1]].Name)
	if !j.tiered[last] || !slices.ContainsFunc(h.symbols, func(i int32) bool { return j.shown(list[i].Name) != last }) {
		return
	}
	j.store.warnedOfUndated.Do(func() {
		j.store.warnf("some JIT code of process %d may have a wrong name: several functions were at its address in turn, "+
			"and the last is shown.\nTo tell them apart, record into a file with sideband record -k mono", j.pid)
	})
}
