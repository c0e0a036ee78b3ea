package python

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/sideband-perf/sideband/internal/replay/stage"
	"github.com/sideband-perf/sideband/internal/symbol/language"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/record"
)

func TestLineTablesOfEachForm(t *testing.T) {
	// Each is of a function at line 10, with 4 bytes there, 2 at line 12, and 4 at line 11.
	for minor, table := range map[uint16][]byte{
		9:  {4, 2, 2, 0xff},
		10: {4, 0, 2, 2, 2, 0xff, 2, 0x80},
		11: {0x81, 0x00, 0xe0, 1, 2, 0xe8, 3, 0xf8},
	} {
		lines := (&description{minor: minor, firstLine: 10, lines: table}).lineTable()
		for offset, want := range map[int32]int{-2: 10, 0: 10, 2: 10, 4: 12, 6: 11, 8: 11} {
			if got := lines.at(offset); got != want {
				t.Errorf("3.%d: offset %d is at line %d, want %d", minor, offset, got, want)
			}
		}
	}
	if got := (&description{minor: 12, firstLine: 10}).lineTable().at(0); got != 0 {
		t.Errorf("a table that was not read gives line %d", got)
	}
}

func TestRandomBytesParseWithinTheirSize(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		raw := make([]byte, random.IntN(200))
		for i := range raw {
			raw[i] = byte(random.IntN(256) * (random.IntN(4) / 3))
		}
		read, _ := parseReading(raw)
		_, d, _ := parseDescription(raw)
		lines := (&description{minor: uint16(oldest + random.IntN(3)), lines: raw}).lineTable()
		if len(read.frames) > len(raw) || len(d.lines) > len(raw) || len(lines) > len(raw)+2 {
			t.Fatalf("%x gives more than it holds", raw)
		}
	}
}

func TestASampleGetsOnlyItsOwnReading(t *testing.T) {
	const ms = uint64(time.Millisecond)
	all := readings{}
	for _, r := range []reading{{time: 102 * ms, ip: 2}, {time: 100 * ms, ip: 1}, {time: 101 * ms, cause: forWait}} {
		all.add(7, r)
	}
	find := func(tid int32, time, ip uint64, c cause) uint64 {
		r, _ := all.find(tid, time, ip, c)
		return r.time / ms
	}
	got := fmt.Sprint(
		find(7, 100*ms-5, 1, forSample), find(7, 102*ms-5, 1, forSample), find(7, 102*ms, 0, forWait),
		find(7, 101*ms, 3, forSample), find(7, 130*ms, 2, forSample), find(8, 100*ms, 1, forSample))
	if want := "100 100 101 0 0 0"; got != want {
		t.Errorf("got the readings at %s, want %s", got, want)
	}
	all.forget(200 * ms)
	if len(all) != 0 {
		t.Errorf("%v are kept", all)
	}
}

// woven merges native frames with calls of one Python frame each. A native frame is a letter:
// L for the loop, i for the rest of the interpreter and x for other code. Each takes 16 bytes of stack.
func woven(natives string, ending unwind.Ending, entries ...uint32) string {
	m := new(merger)
	s := &stage.Stack{Chain: []uint64{record.ContextUser}, Ending: ending}
	for i, letter := range natives {
		if letter == 'L' {
			m.loops = append(m.loops, i)
		}
		m.natives = append(m.natives, native{len(s.Chain), letter != 'x'})
		s.Chain = append(s.Chain, uint64(letter))
		s.Pointers = append(s.Pointers, 0x7f00_0000_1000+16*uint64(i))
	}
	for i, entry := range entries {
		m.frames = append(m.frames, language.ID(1).At(i+1, language.Interpreted))
		m.calls = append(m.calls, call{end: i + 1, entry: entry})
	}
	m.placeCalls(s)
	var shown []string
	for _, addr := range m.weave(s.Chain)[1:] {
		if !language.Is(addr) {
			shown = append(shown, string(rune(addr)))
			continue
		}
		shown = shown[:len(shown)-language.Frame(addr).Hidden()]
		if line, _ := language.Place(addr); line != 0 {
			shown = append(shown, fmt.Sprint(line))
		}
	}
	return strings.Join(shown, "")
}

func TestPythonFramesTakeTheirPlaceAmongNativeOnes(t *testing.T) {
	const noAddress = 1
	in := func(native uint32) uint32 { return 0x1000 + 16*native + 8 | 1 }
	for name, c := range map[string]struct{ got, want string }{
		"an extension between two calls":        {woven("iLixiLix", unwind.Whole, noAddress, noAddress), "1x2x"},
		"what an extension calls stays":         {woven("ixiLix", unwind.Whole, noAddress), "ix1x"},
		"a call that has yet to link its frame": {woven("LxLx", unwind.Whole, noAddress), "Lx1x"},
		"a part of the loop without a symbol":   {woven("iixiLx", unwind.Whole, in(1), in(4)), "1x2x"},
		"calls beyond the dump":                 {woven("Lxi", unwind.LanguageWhole, in(0), in(9), in(12)), "1x23"},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %s, want %s", name, c.got, c.want)
		}
	}
}
