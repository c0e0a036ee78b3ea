package object

import (
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/sideband-perf/sideband/perfdata"
)

// maxJITHits bounds the addresses that are remembered of one JIT.
const maxJITHits = 1 << 20

// JITPicker picks the symbols that are hit out of a perf map or a jitdump. A JIT may
// describe its code long after that has run, and may put other code in its place, so
// an address that was hit picks every symbol that ever covers it.
type JITPicker struct {
	parser  jitParser
	symbols ranges
	picked  map[int32]bool
	hits    []uint64 // sorted
	fresh   []uint64
	err     error
	takenAt uint64 // as Date was last told
	code    int    // the bytes of machine code that have been picked
}

// JITFile is a perf map or a jitdump, which grows.
type JITFile interface {
	io.ReaderAt
	Stat() (fs.FileInfo, error)
}

// NewJITPicker returns a picker for [perfdata.FromPerfMap] or [perfdata.FromJITDump].
func NewJITPicker(source perfdata.SymbolSource) *JITPicker {
	p := &JITPicker{parser: new(perfMap), picked: map[int32]bool{}}
	if source == perfdata.FromJITDump {
		p.parser = new(jitDump)
	}
	return p
}

// Expect says when a jitdump must have been begun. If it tells of another time, its times are left out.
func (p *JITPicker) Expect(begun Period) {
	if dump, ok := p.parser.(*jitDump); ok {
		dump.begun = begun
	}
}

// Hit notes an address.
func (p *JITPicker) Hit(addr uint64) {
	if _, known := slices.BinarySearch(p.hits, addr); !known && len(p.fresh) < maxJITHits {
		p.fresh = append(p.fresh, addr)
	}
}

// Take reads what file has gained, and returns the symbols that are newly picked. The
// file is nil while it does not exist. An error is returned once, and ends the reading.
func (p *JITPicker) Take(file JITFile, final bool) (list []perfdata.Symbol, err error) {
	known := len(p.symbols.list)
	if file != nil && p.err == nil {
		if p.err = readJIT(p.parser, file, final, p.symbols.add); p.err != nil {
			err = p.err
		}
	}
	pick := func(i int32) {
		if !p.picked[i] {
			p.picked[i], list = true, append(list, p.withCode(file, p.symbols.list[i]))
		}
	}
	for i := known; i < len(p.symbols.list); i++ {
		s := &p.symbols.list[i]
		if at, _ := slices.BinarySearch(p.hits, s.Start); at < len(p.hits) && p.hits[at] < s.End {
			pick(int32(i))
		}
	}
	if len(p.fresh) == 0 {
		return list, err
	}
	slices.Sort(p.fresh)
	p.fresh = slices.Compact(p.fresh)
	for _, addr := range p.fresh {
		for _, i := range p.symbols.covering(addr) {
			pick(i)
		}
	}
	if len(p.hits)+len(p.fresh) <= maxJITHits {
		p.hits = append(p.hits, p.fresh...)
		slices.Sort(p.hits)
	} else if err == nil {
		err = fmt.Errorf("over %d of its addresses were hit", maxJITHits)
	}
	p.fresh = p.fresh[:0]
	return list, err
}

// withCode adds a symbol's machine code, if the file is a jitdump that holds it.
func (p *JITPicker) withCode(file JITFile, s perfdata.Symbol) perfdata.Symbol {
	if dump, ok := p.parser.(*jitDump); ok && file != nil && p.code < maxCarriedCode {
		s.Code = dump.readCode(file, &s)
		p.code += len(s.Code)
	}
	return s
}

func readJIT(parser jitParser, file JITFile, final bool, add func(perfdata.Symbol)) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return parser.parse(file, info.Size(), final, add)
}
