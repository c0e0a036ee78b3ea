package perfdata_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sideband-perf/sideband/internal/test/testfill"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func same[T any](t testing.TB, want, got T, options ...cmp.Option) {
	t.Helper()
	// cmp compares a slice of bytes one at a time, by reflection.
	options = append(options, cmp.FilterValues(func(a, b []byte) bool { return len(a)+len(b) > 0 }, cmp.Comparer(bytes.Equal)))
	if diff := cmp.Diff(want, got, append(options, cmpopts.EquateEmpty())...); diff != "" {
		t.Fatalf("%T (-want +got):\n%s", want, diff)
	}
}

func testEvents() []perfdata.Event {
	attr := record.Attr{
		Type: record.PMUSoftware, SamplePeriod: 1000, Flags: record.FlagSampleIDAll, ReadFormat: record.FormatID,
		SampleType: record.SampleIdentifier | record.SampleIP | record.SampleTID | record.SampleTime | record.SampleCallchain,
	}
	events := []perfdata.Event{
		{Name: "first", Attr: attr, IDs: []uint64{11, 12}, Group: "pair", Unit: "msec", Scale: 1e-6},
		{Name: "second", Attr: attr, IDs: []uint64{13, 14}, Member: true, CPUs: []int{0}},
	}
	events[1].Attr.Config = record.SoftwarePageFaults
	return events
}

// forms returns every way to write a recording.
func forms() map[string]perfdata.Options {
	return map[string]perfdata.Options{
		"file": {}, "file-z": {Compression: 1}, "pipe": {Pipe: true}, "pipe-z": {Pipe: true, Compression: 3},
		"big-file-z": {ByteOrder: binary.BigEndian, Compression: 1}, "big-pipe": {ByteOrder: binary.BigEndian, Pipe: true},
	}
}

func everyForm(t *testing.T, test func(*testing.T, perfdata.Options)) {
	for name, options := range forms() {
		t.Run(name, func(t *testing.T) { test(t, options) })
	}
}

func create(t testing.TB, header perfdata.Header, options perfdata.Options) (*perfdata.Writer, string) {
	t.Helper()
	f, err := os.Create(filepath.Join(t.TempDir(), "perf.data"))
	check(t, err)
	t.Cleanup(func() { check(t, f.Close()) })
	w, err := perfdata.NewWriter(f, testEvents(), header, options)
	check(t, err)
	return w, f.Name()
}

func contents(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

// testSample is sample i of a recording. Its stack does not compress.
func testSample(i int) *record.Sample {
	rng := rand.New(rand.NewPCG(uint64(i), 0))
	s := &record.Sample{Mode: record.ModeUser, IP: 0x1000, Period: 1000, Callchain: []uint64{record.ContextUser}}
	s.Stamp = record.Stamp{Event: i % 2, ID: uint64(11 + i%2*2), PID: 5, TID: 5, CPU: -1, Time: uint64(1000 + i)}
	for range 15 {
		s.Callchain = append(s.Callchain, rng.Uint64()>>1)
	}
	return s
}

func writeSamples(t testing.TB, w *perfdata.Writer, n, perRound int) {
	t.Helper()
	for i := range n {
		check(t, w.WriteRecord(testSample(i)))
		if i%perRound == perRound-1 {
			check(t, w.EndRound())
		}
	}
}

func wantSamples(t testing.TB, r *perfdata.Reader, n int) {
	t.Helper()
	got := samples(t, r)
	same(t, n, len(got))
	for i, s := range got {
		if want := testSample(i); s.Stamp != want.Stamp || s.Callchain[15] != want.Callchain[15] {
			t.Fatalf("sample %d is %+v, want %+v", i, s, want)
		}
	}
}

func testProgram(id uint32, size int) record.BPFProgram {
	return record.BPFProgram{
		ID: id, Type: 2, Name: "outer", Tag: [8]byte{1}, LoadTime: 5, UID: 6,
		Functions: []record.BPFFunction{
			{Addr: 0xffffffffc0001000, Code: bytes.Repeat([]byte{byte(id)}, size), Tag: [8]byte{1}, TypeID: 3},
			{Addr: 0xffffffffc0100000, Code: []byte{1, 2, 3}, Tag: [8]byte{2}, Instruction: 9, TypeID: 4},
		},
		Lines: []record.BPFLine{{Addr: 0xffffffffc0001004, Instruction: 1, File: 2, Source: 3, Line: 40, Column: 5}},
	}
}

func randomHeader(rng *rand.Rand) (h perfdata.Header) {
	testfill.Fill(rng, &h)
	h.Auxtrace, h.AuxtraceAt, h.Compression = false, nil, nil
	h.TracingData = bytes.Repeat([]byte("tracing!"), rng.IntN(20000))
	h.CommandLine = append(h.CommandLine, "", strings.Repeat("x", rng.IntN(100000)))
	h.Topology.CPUs = append(h.Topology.CPUs, perfdata.CPU{})
	h.Topology.Dies = append(h.Topology.Dies, "0")
	h.CPUsAvailable = uint32(len(h.Topology.CPUs))
	for i := range h.BuildIDs {
		h.BuildIDs[i].Mode &= 7
	}
	for i, p := range h.BPFPrograms {
		if len(p.Bytecode) == 0 { // References are to its instructions.
			h.BPFPrograms[i].References = nil
		}
		for i := range p.Lines {
			p.Lines[i].Line >>= 10
			p.Lines[i].Column >>= 22
		}
	}
	return h
}

func TestHeaderRoundTrips(t *testing.T) {
	everyForm(t, func(t *testing.T, options perfdata.Options) {
		rng := rand.New(rand.NewPCG(1, 2))
		for i := range 10 {
			want, start := randomHeader(rng), perfdata.Header{}
			if i%2 == 0 { // otherwise it is known only at the end
				start = want
			}
			w, path := create(t, start, options)
			writeSamples(t, w, 3, 2)
			*w.Header() = want
			check(t, w.Close())

			r := open(t, path)
			same(t, "second", r.Events()[1].Name)
			wantSamples(t, r, 3)
			same(t, nil, r.Warnings())
			same(t, want, *r.Header(), cmpopts.IgnoreFields(want, "Compression"))
			same(t, options.Compression > 0, r.Header().Compression != nil)
			same(t, testEvents(), r.Events(), cmpopts.IgnoreFields(perfdata.Event{}, "AttrSize"))
			if !options.Pipe {
				same(t, 64, r.Events()[0].AttrSize)
			}
		}
	})
}

func TestRingBytesMaySplitRecords(t *testing.T) {
	const n = 3000
	var ring bytes.Buffer
	source, err := perfdata.NewWriter(&ring, testEvents(), perfdata.Header{}, perfdata.Options{Pipe: true})
	check(t, err)
	ring.Reset()
	writeSamples(t, source, n, n+1)
	check(t, source.Flush())
	for _, level := range []int{0, 1, 22} {
		w, path := create(t, perfdata.Header{}, perfdata.Options{Compression: level})
		_, err := io.CopyBuffer(w, io.LimitReader(bytes.NewReader(ring.Bytes()), 1<<30), make([]byte, 70001))
		check(t, err, w.Close())
		wantSamples(t, open(t, path), n)
		stored, original := w.Written()
		if stored != int64(len(contents(t, path))) || original < int64(ring.Len()) {
			t.Errorf("Written gives %d and %d for %d bytes of records", stored, original, ring.Len())
		}
	}
}

// What is flushed can be read while the writer is still at work.
func TestLivePipe(t *testing.T) {
	for _, level := range []int{0, 1} {
		var pipe bytes.Buffer
		w, err := perfdata.NewWriter(&pipe, testEvents(), perfdata.Header{}, perfdata.Options{Pipe: true, Compression: level})
		check(t, err, w.WriteRecord(testSample(0)), w.Flush())
		r, err := perfdata.NewReader(iotest.HalfReader(&pipe))
		check(t, err)
		n := 0
		for raw, err := range r.Records() {
			check(t, err)
			if raw.Type != record.TypeSample {
				continue
			}
			same(t, n, len(r.Header().BPFPrograms))
			if n++; n < 5 {
				check(t, w.AddBPFProgram(testProgram(uint32(n), 100000)), w.WriteRecord(testSample(n)), w.Flush())
			}
		}
		same(t, 5, n)
	}
}

func TestManyProgramsTakeLittleMemory(t *testing.T) {
	const n, size = 10000, 2000
	heap := func() uint64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	w, path := create(t, perfdata.Header{}, perfdata.Options{})
	before := heap()
	for id := range uint32(n) {
		check(t, w.AddBPFProgram(testProgram(id, size)), w.AddBPFProgram(testProgram(0, size)))
	}
	if after := heap(); after > before+n*size/10 {
		t.Errorf("the heap grew by %d bytes", after-before)
	}
	check(t, w.Close())
	r := open(t, path)
	same(t, n, len(r.Header().BPFPrograms)) // from the feature
	same(t, testProgram(n-1, size), r.Header().BPFPrograms[n-1])
	wantSamples(t, r, 0)
	same(t, n, len(r.Header().BPFPrograms)) // the notes add nothing
}

func TestLongIDIndexIsSplit(t *testing.T) {
	w, path := create(t, perfdata.Header{}, perfdata.Options{})
	check(t, w.WriteRecord(&record.IDIndex{Entries: make([]record.IDEntry, 5000), Guests: true}), w.Close())
	r, entries := open(t, path), 0
	for raw, err := range r.Records() {
		decoded, decodeErr := r.Layout().Decode(raw)
		check(t, err, decodeErr)
		if index, ok := decoded.(*record.IDIndex); ok {
			entries += len(index.Entries)
		}
	}
	same(t, 5000, entries)
}

type fullDisk struct{ room int }

func (d *fullDisk) Write(p []byte) (int, error) {
	if d.room -= len(p); d.room < 0 {
		return 0, io.ErrShortWrite
	}
	return len(p), nil
}

func TestWriterReportsFailures(t *testing.T) {
	w, err := perfdata.NewWriter(&fullDisk{2000}, testEvents(), perfdata.Header{}, perfdata.Options{Pipe: true})
	check(t, err)
	for _, err := range []error{w.AddBTF(record.BTF{Data: make([]byte, 2000)}), w.WriteRecord(testSample(0)), w.EndRound(), w.Close()} {
		if !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("a full disk gives %v", err)
		}
	}

	writeOnly, err := os.OpenFile(filepath.Join(t.TempDir(), "x"), os.O_WRONLY|os.O_CREATE, 0o600)
	check(t, err)
	defer writeOnly.Close()
	refused := func(want string, dst io.Writer, events []perfdata.Event, options perfdata.Options) {
		if _, err := perfdata.NewWriter(dst, events, perfdata.Header{}, options); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	refused("reading and writing", writeOnly, testEvents(), perfdata.Options{})
	refused("Options.Pipe", io.Discard, testEvents(), perfdata.Options{})
	refused("level 23", io.Discard, testEvents(), perfdata.Options{Pipe: true, Compression: 23})
	sampled := perfdata.Event{Attr: record.Attr{SamplePeriod: 1}}
	refused("hold no id", io.Discard, []perfdata.Event{sampled, sampled}, perfdata.Options{Pipe: true})
	refused("destination", nil, nil, perfdata.Options{})
	refused("destination", (*os.File)(nil), testEvents(), perfdata.Options{})
}

func TestNilZeroAndClosedValues(t *testing.T) {
	closed, path := create(t, perfdata.Header{}, perfdata.Options{})
	check(t, closed.Close())
	for _, w := range []*perfdata.Writer{nil, {}, closed} {
		_, err := w.Write([]byte{1})
		for i, err := range []error{
			err, w.WriteRecord(nil), w.WriteRaw(record.Raw{}), w.AddBTF(record.BTF{}), w.AddBPFProgram(record.BPFProgram{}),
			w.EndRound(), w.Flush(), w.Close(),
		} {
			if err == nil {
				t.Errorf("call %d succeeds on a writer that is not open", i)
			}
		}
		w.Written()
		same(t, true, w.Header() != nil && w.Layout() != nil)
	}
	used := open(t, path)
	wantSamples(t, used, 0)
	for _, r := range []*perfdata.Reader{nil, {}, used} {
		var last error
		for _, err := range r.Records() {
			last = err
		}
		payload, err := io.ReadAll(r.Payload())
		check(t, err, r.Close(), r.Close())
		r.Progress()
		same(t, true, last != nil && r.Header() != nil && len(payload)+len(r.Warnings())+r.Info().UnknownNotes == 0)
		same(t, len(r.Events()), len(r.Layout().Attrs()))
	}
	for _, source := range []io.Reader{nil, (*os.File)(nil), (*bytes.Reader)(nil)} {
		if _, err := perfdata.NewReader(source); err == nil {
			t.Errorf("a nil %T is a recording", source)
		}
	}
}

func BenchmarkWrite(b *testing.B) {
	var ring bytes.Buffer
	source, err := perfdata.NewWriter(&ring, testEvents(), perfdata.Header{}, perfdata.Options{Pipe: true})
	check(b, err)
	for i := range 5000 {
		s := testSample(i % 500)
		s.Time += uint64(i) * 99991
		check(b, source.WriteRecord(s))
	}
	for _, level := range []int{0, 1} {
		b.Run(fmt.Sprint("level", level), func(b *testing.B) {
			w, err := perfdata.NewWriter(io.Discard, testEvents(), perfdata.Header{}, perfdata.Options{Pipe: true, Compression: level})
			check(b, err)
			b.SetBytes(int64(ring.Len()))
			b.ReportAllocs()
			for b.Loop() {
				_, err := w.Write(ring.Bytes())
				check(b, err, w.EndRound())
			}
		})
	}
}
