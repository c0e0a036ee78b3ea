package object

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/perfdata"
)

// dumpWriter makes jitdumps.
type dumpWriter struct {
	bytes.Buffer
	order binary.ByteOrder
}

func newDump(order binary.ByteOrder, flags uint64) *dumpWriter {
	d := &dumpWriter{order: order}
	d.Write(d.encode([]uint32{dumpMagic, 1, dumpHeaderSize, 62, 0, 7}, []uint64{1, flags}))
	return d
}

func (d *dumpWriter) encode(fields ...any) (data []byte) {
	for _, field := range fields {
		data, _ = binary.Append(data, d.order, field)
	}
	return data
}

func (d *dumpWriter) record(kind uint32, time uint64, fields ...any) {
	body := d.encode(fields...)
	d.Write(d.encode(kind, uint32(dumpPrefixSize+len(body)), time, body))
}

func (d *dumpWriter) load(time, addr, size, index uint64, name string) {
	d.record(dumpLoad, time, []uint64{0, addr, addr, size, index}, []byte(name+"\x00"), make([]byte, size))
}

// eventful has lines, a reused address, a move, and a record of an unknown kind.
func eventful(order binary.ByteOrder, flags uint64) []byte {
	d := newDump(order, flags)
	d.record(dumpLines, 9, []uint64{0x1000, 2, 0x1000}, []uint32{3, 0}, []byte("a.js\x00"), uint64(0x1010), []uint32{4, 0}, []byte("\xff\x00"))
	d.load(10, 0x1000, 0x20, 1, "first")
	d.record(99, 11, uint64(0))
	d.record(dumpMove, 20, []uint64{0, 0x2000, 0x1000, 0x2000, 0x20, 1})
	d.load(30, 0x1008, 0x40, 2, "second")
	return d.Bytes()
}

// supplied returns the JIT of process 7, whose file is given by SymFS.
func supplied(t testing.TB, name string, data []byte) (*JIT, *[]string) {
	t.Helper()
	dir, warnings := t.TempDir(), new([]string)
	if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
		t.Fatal(err)
	}
	return NewStore(Options{SymFS: dir, Warn: func(w string) { *warnings = append(*warnings, w) }}).jit(jitKey{pid: 7}), warnings
}

func TestJITDumpNamesByTime(t *testing.T) {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		jit, warnings := supplied(t, "jit-7.dump", eventful(order, 0))
		for _, c := range []struct {
			addr, time uint64
			want       string
		}{
			{0x1000, 15, "first a.js:3"}, {0x1010, 15, "first a.js:4"}, {0x1010, 30, "second :0"}, {0x2011, 25, "first a.js:4"},
			{0x1048, 35, " :0"}, {0x1040, 0, "second :0"}, {0x1010, 0, " :0"}, {0x1010, 5, " :0"},
		} {
			symbol, line, _ := jit.Symbol(Key{Path: "/app/jit-7.dump"}, c.addr, c.time)
			if got := fmt.Sprintf("%s %s:%d", symbol.Name, line.File, line.Line); got != c.want {
				t.Errorf("%v: %#x at %d is %q, want %q", order, c.addr, c.time, got, c.want)
			}
		}
		if len(*warnings) != 1 || !strings.Contains((*warnings)[0], "-k mono") {
			t.Errorf("warnings: %q", *warnings)
		}
	}
}

func TestJITDumpWithCycleTimesNamesNoReusedAddress(t *testing.T) {
	jit, warnings := supplied(t, "jit-7.dump", eventful(binary.LittleEndian, 1))
	if symbol, _, ok := jit.Symbol(Key{Path: "jit-7.dump"}, 0x1010, 15); ok || len(*warnings) != 1 {
		t.Errorf("got %v, and warnings %q", symbol, *warnings)
	}
}

func TestPerfMapAsPeopleSaveIt(t *testing.T) {
	for text, warning := range map[string]string{
		"1a00 10 old\n1a00 20 JS:*f a.js:1\n":                      "",
		"\ufeff0X1A00\t0x20  JS:*f a.js:1 \r\n\r\n":                "",
		"1 1 a\r1a00 20 JS:*f a.js:1\r2 1 b\r":                     "",
		"\n  0000000000001a00 20 JS:*f a.js:1":                     "",
		"Title\n1a00 20 JS:*f a.js:1\nffffffffffffffff 10 wraps\n": "line 1 is not START SIZE NAME, in hexadecimal and UTF-8. Skipped 2",
	} {
		jit, warnings := supplied(t, "perf-7.map", []byte(text))
		symbol, _, _ := jit.Symbol(Key{}, 0x1a08, 0)
		got := strings.Join(*warnings, "")
		if symbol != (Symbol{Name: "JS:*f a.js:1", Start: 0x1a00, End: 0x1a20}) || !strings.Contains(got, warning) || warning == "" && got != "" {
			t.Errorf("%q gives %v, and warnings %q", text, symbol, got)
		}
	}
	jit, warnings := supplied(t, "perf-7.map", []byte("1 2 f\n1 2 "+strings.Repeat("x", maxJITName)))
	if _, _, ok := jit.Symbol(Key{}, 1, 0); ok || !strings.Contains(strings.Join(*warnings, ""), "line 2 is longer than 64 KiB") {
		t.Errorf("an endless line gives %v, and warnings %q", ok, *warnings)
	}
}

func TestPerfMapOfAnotherProcessIsNotUsed(t *testing.T) {
	pid := int32(1<<30 + os.Getpid())
	path := mapped.PerfMapPath(pid)
	if err := os.WriteFile(path, []byte("10 10 f\n"), 0o600); err != nil {
		t.Skip(err)
	}
	defer os.Remove(path)
	for want, c := range map[string]struct {
		host string
		note perfdata.Symbols
	}{
		"":                       {},
		"is from elsewhere":      {host: "elsewhere"},
		"older than the process": {note: perfdata.Symbols{Path: path, Modified: uint64(time.Now().Add(time.Hour).UnixNano())}},
		"had no /tmp/perf-1.map": {note: perfdata.Symbols{Path: mapped.PerfMapPath(1)}},
	} {
		var got string
		s := NewStore(Options{Host: c.host, Warn: func(w string) { got += w }})
		c.note.Source, c.note.PID = perfdata.FromPerfMap, pid
		s.Carry(c.note)
		if _, _, ok := s.jit(jitKey{pid: pid}).Symbol(Key{}, 0x10, 0); ok != (want == "") || !strings.Contains(got, want) {
			t.Errorf("want %q: named is %v, and the warning %q", want, ok, got)
		}
	}
}

// A JIT's buffer reaches its file in pieces, long after the code ran.
func TestJITPickerFollowsAGrowingFile(t *testing.T) {
	for source, data := range map[perfdata.SymbolSource][]byte{
		perfdata.FromJITDump: eventful(binary.NativeEndian, 0),
		perfdata.FromPerfMap: []byte("1000 20 first\n2000 20 unhit\n1008 40 second"),
	} {
		file, err := os.Create(filepath.Join(t.TempDir(), "jit"))
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		picker := NewJITPicker(source)
		var names []string
		for i := range data {
			picker.Hit(0x1010)
			_, _ = file.Write(data[i : i+1])
			list, err := picker.Take(file, i == len(data)-1)
			if err != nil {
				t.Fatal(err)
			}
			for _, s := range list {
				names = append(names, s.Name)
			}
		}
		if diff := cmp.Diff([]string{"first", "second"}, names); diff != "" {
			t.Errorf("source %d: %s", source, diff)
		}
	}
}

func TestPerfMapThatIsWrittenAnew(t *testing.T) {
	var p perfMap
	var names []string
	for _, text := range []string{"10 10 a\n", "20 10 bb\n30 10 c\n"} {
		if err := p.parse(strings.NewReader(text), int64(len(text)), false, func(s perfdata.Symbol) { names = append(names, s.Name) }); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff([]string{"a", "bb", "c"}, names); diff != "" {
		t.Error(diff)
	}
}

func nameMany(t testing.TB, functions uint64, loop func() bool) {
	d := newDump(binary.LittleEndian, 0)
	addr := func(i uint64) uint64 { return 1<<32 + i*7919%functions*64 } // in no order
	for i := range functions {
		d.load(i+1, addr(i), 48, i, fmt.Sprint("f", i))
	}
	for loop() {
		jit, _ := supplied(t, "jit-7.dump", d.Bytes())
		for i := range functions {
			if symbol, _, _ := jit.Symbol(Key{Path: "jit-7.dump"}, addr(i)+47, functions); symbol.Name != fmt.Sprint("f", i) {
				t.Fatalf("function %d is %v", i, symbol)
			}
		}
	}
}

func TestJITDumpOfManyFunctions(t *testing.T) {
	functions, done := uint64(100_000), false
	if testing.Short() {
		functions = 1000
	}
	nameMany(t, functions, func() bool { done = !done; return done })
}

func BenchmarkJITDump(b *testing.B) {
	for _, n := range []uint64{100_000, 400_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) { nameMany(b, n, b.Loop) })
	}
}

// fuzzJIT checks that reading a file in two steps gives what reading it at once does.
func fuzzJIT(f *testing.F, parser func() jitParser) {
	f.Fuzz(func(t *testing.T, data []byte, cut uint16) {
		read := func(sizes ...int) (symbols ranges, err error) {
			p := parser()
			for i := 0; i < len(sizes) && err == nil; i++ {
				err = p.parse(bytes.NewReader(data[:sizes[i]]), int64(sizes[i]), i == len(sizes)-1, symbols.add)
			}
			return symbols, err
		}
		whole, wholeErr := read(len(data))
		parts, partsErr := read(min(int(cut), len(data)), len(data))
		if (wholeErr == nil) != (partsErr == nil) || !cmp.Equal(whole.list, parts.list) {
			t.Fatalf("at once: %v, %v\nin steps: %v, %v", whole.list, wholeErr, parts.list, partsErr)
		}
		for _, s := range whole.list[:min(len(whole.list), 20)] {
			if len(whole.covering(s.Start)) == 0 || len(whole.covering(s.End-1)) == 0 {
				t.Fatalf("%v is not found", s)
			}
		}
	})
}

func FuzzJITDump(f *testing.F) {
	f.Add(eventful(binary.LittleEndian, 0), uint16(100))
	f.Add(eventful(binary.BigEndian, 1), uint16(3))
	fuzzJIT(f, func() jitParser { return new(jitDump) })
}

func FuzzPerfMap(f *testing.F) {
	f.Add([]byte("1000 20 a b\r\n0x10 0xfffffffffffffff0 c\n\nx\n1 ffffffffffffff00 d"), uint16(9))
	fuzzJIT(f, func() jitParser { return new(perfMap) })
}
