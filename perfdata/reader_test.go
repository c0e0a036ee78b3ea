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
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func fromBytes(t testing.TB, data []byte) *perfdata.Reader {
	t.Helper()
	r, err := perfdata.NewReader(bytes.NewReader(data))
	check(t, err)
	return r
}

// readAll returns the error that a recording ends with.
func readAll(data []byte) error {
	r, err := perfdata.NewReader(bytes.NewReader(data))
	if err != nil {
		return err
	}
	for raw, err := range r.Records() {
		if err != nil {
			return err
		}
		_, _ = r.Layout().Decode(raw)
	}
	r.Events()
	return nil
}

func wantWarning(t *testing.T, r *perfdata.Reader, text string) {
	t.Helper()
	if w := r.Warnings(); len(w) != 1 || !strings.Contains(w[0], text) {
		t.Fatalf("warnings %q, want one with %q", w, text)
	}
}

func rawBytes(kind record.Type, body []byte) []byte {
	head := binary.LittleEndian.AppendUint32(nil, uint32(kind))
	return append(binary.LittleEndian.AppendUint32(head, uint32(8+len(body))<<16), body...)
}

// pipeWith returns a pipe of testEvents that goes on with the given bytes.
func pipeWith(t testing.TB, rest ...[]byte) []byte {
	var pipe bytes.Buffer
	_, err := perfdata.NewWriter(&pipe, testEvents(), perfdata.Header{}, perfdata.Options{Pipe: true, ByteOrder: binary.LittleEndian})
	check(t, err)
	return append(pipe.Bytes(), slices.Concat(rest...)...)
}

func sampleBytes(t testing.TB, numbers ...int) (data []byte) {
	layout := fromBytes(t, pipeWith(t)).Layout()
	for _, i := range numbers {
		raw, err := layout.Encode(testSample(i), nil)
		check(t, err)
		data = append(data, rawBytes(raw.Type, raw.Body)...)
	}
	return data
}

func TestKilledWriter(t *testing.T) {
	for _, level := range []int{0, 1} {
		w, path := create(t, perfdata.Header{Hostname: "host", TracingData: []byte("formats")}, perfdata.Options{Compression: level})
		check(t, w.AddBPFProgram(testProgram(1, 10)))
		writeSamples(t, w, 1000, 100)
		r := open(t, path)
		same(t, "first host formats", fmt.Sprintf("%s %s %s", r.Events()[0].Name, r.Header().Hostname, r.Header().TracingData))
		wantSamples(t, r, 1000)
		same(t, 1, len(r.Header().BPFPrograms))
		same(t, nil, r.Header().BPFCapture)
		wantWarning(t, r, "not finished")
	}
}

func TestCutAnywhere(t *testing.T) {
	everyForm(t, func(t *testing.T, options perfdata.Options) {
		w, path := create(t, perfdata.Header{Hostname: "host"}, options)
		start, _ := w.Written()
		var ends []int64 // of the samples
		for i := range 4 {
			check(t, w.WriteRecord(testSample(i)), w.Flush())
			end, _ := w.Written()
			ends = append(ends, end)
		}
		check(t, w.Close())
		data := contents(t, path)
		for size := int64(0); size < int64(len(data)); size += 13 {
			if size < start {
				var damage *perfdata.FormatError
				if err := readAll(data[:size]); err != nil && !errors.As(err, &damage) {
					t.Fatalf("%d bytes give %v", size, err)
				}
				continue
			}
			r := fromBytes(t, data[:size])
			complete, between := slices.BinarySearch(ends, size)
			if between {
				complete++
			}
			wantSamples(t, r, complete)
			same(t, "second", r.Events()[1].Name)
			if !options.Pipe || !between && size != start {
				wantWarning(t, r, "cut off")
			}
		}
	})
}

func TestDamageGivesItsOffset(t *testing.T) {
	w, path := create(t, perfdata.Header{}, perfdata.Options{ByteOrder: binary.LittleEndian})
	at, _ := w.Written()
	writeSamples(t, w, 10, 5)
	check(t, w.Close())
	for _, c := range []struct {
		offset int64
		value  uint64
		want   string
	}{
		{0, 0x41414141, `which begins "PERFILE2"`},
		{8, 20, "a header of 16 or 104 bytes"},
		{16, 0, "at least one event"},
		{24, 1 << 60, "the events within the file"},
		{40, 1 << 60, "the records within the file"},
		{at, 9, "expected a record"},
		{at, 0xfff0<<48 | 9, "expected a SAMPLE record of 65520 bytes"},
	} {
		data := contents(t, path)
		binary.LittleEndian.PutUint64(data[c.offset:], c.value)
		var damage *perfdata.FormatError
		if err := readAll(data); !errors.As(err, &damage) || damage.Offset != c.offset || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q at %#x", err, c.want, c.offset)
		}
	}
	if _, err := perfdata.NewReader(io.MultiReader(bytes.NewReader(contents(t, path)))); !strings.Contains(fmt.Sprint(err), "file's name") {
		t.Errorf("a file in a pipe gives %v", err)
	}
	if err := readAll(pipeWith(t, []byte("text in the middle"), make([]byte, 1<<20))); err == nil {
		t.Error("a megabyte of a pipe is dropped without an error")
	}
}

func TestUnknownThingsAreCounted(t *testing.T) {
	note := func(version, kind byte) []byte {
		return rawBytes(record.TypeEventType, append([]byte("SIDEBAND"), version, 0, kind, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0))
	}
	for want, unknown := range map[string][]byte{
		"records of unknown types: 1":           rawBytes(40000, make([]byte, 8)),
		"header features of unknown kinds: 1":   rawBytes(record.TypeFeature, []byte{200, 0, 0, 0, 0, 0, 0, 0, 1}),
		"kinds that need a newer sideband: 1":   note(1, 99),
		"version 2, and this reads version 1":   note(2, 1),
		"damaged header feature HOSTNAME":       rawBytes(record.TypeFeature, []byte{3, 0, 0, 0, 0, 0, 0, 0, 1}),
		"damaged note":                          rawBytes(record.TypeEventType, []byte("SIDEBAND")),
		"damaged header feature CPU_TOPOLOGY a": rawBytes(record.TypeFeature, []byte{13, 0, 0, 0, 0, 0, 0, 0, 255, 255, 255, 255}),
	} {
		r := fromBytes(t, pipeWith(t, sampleBytes(t, 0), unknown, sampleBytes(t, 1)))
		wantSamples(t, r, 2)
		wantWarning(t, r, want)
	}
}

func compress(t testing.TB, data []byte) []byte {
	z, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	check(t, err)
	return z.EncodeAll(data, nil)
}

func TestCompressedPiecesSplitAnywhere(t *testing.T) {
	var pieces []byte
	for piece := range slices.Chunk(compress(t, sampleBytes(t, 0, 1, 2, 3)), 37) {
		sized := append(binary.LittleEndian.AppendUint64(nil, uint64(len(piece))), piece...)
		pieces = append(pieces, rawBytes(record.TypeCompressed2, append(sized, 0, 0, 0))...)
	}
	r := fromBytes(t, pipeWith(t, pieces, sampleBytes(t, 4)))
	wantSamples(t, r, 5)
	same(t, nil, r.Warnings())
}

func TestDecompressionIsBounded(t *testing.T) {
	limit := []byte{27, 7: 0, 12: 1, 26: 1, 27: 0} // a piece expands to 64 KiB
	for want, data := range map[string][]byte{
		"expand to at most": compress(t, bytes.Repeat(rawBytes(record.TypeFinishedRound, nil), 1<<17)),
		"plain records":     compress(t, rawBytes(record.TypeCompressed, nil)),
		"zstd data":         {0x28, 0xb5, 0x2f, 0xfd, 0, 0xf0, 0, 0, 0}, // a window of a terabyte
	} {
		err := readAll(pipeWith(t, rawBytes(record.TypeFeature, limit), rawBytes(record.TypeCompressed, data)))
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCPURangesAreBounded(t *testing.T) {
	everyCPU := rawBytes(record.TypeEventUpdate, []byte{3, 8: 11, 16: 2, 22: 0xfe, 23: 0xff})
	same(t, 65535, len(fromBytes(t, pipeWith(t, everyCPU)).Events()[0].CPUs))
	if err := readAll(pipeWith(t, bytes.Repeat(everyCPU, 100))); !strings.Contains(fmt.Sprint(err), "CPUs") {
		t.Errorf("got %v", err)
	}
}

func TestStoppingEarly(t *testing.T) {
	data := pipeWith(t, rawBytes(record.TypeCompressed, compress(t, sampleBytes(t, 0, 1))), sampleBytes(t, 2, 3))
	for stop := 1; stop <= 4; stop++ {
		n := 0
		for raw, err := range fromBytes(t, data).Records() {
			check(t, err)
			if raw.Type == record.TypeSample {
				if n++; n == stop {
					break
				}
			}
		}
		same(t, stop, n)
	}
}

func TestPayloads(t *testing.T) {
	trace := bytes.Repeat([]byte("trace"), 100000)
	auxtrace := rawBytes(record.TypeAuxtrace, append(binary.LittleEndian.AppendUint64(nil, uint64(len(trace))), make([]byte, 32)...))
	r := fromBytes(t, pipeWith(t, auxtrace, trace, auxtrace, trace, sampleBytes(t, 0)))
	var seen []record.Type
	for raw, err := range r.Records() {
		check(t, err)
		if raw.Type != record.TypeAuxtrace && raw.Type != record.TypeSample {
			continue
		}
		if seen = append(seen, raw.Type); len(seen) == 1 { // the second payload is left unread
			got, err := io.ReadAll(r.Payload())
			check(t, err)
			same(t, true, bytes.Equal(trace, got))
		}
	}
	same(t, []record.Type{record.TypeAuxtrace, record.TypeAuxtrace, record.TypeSample}, seen)
}

func TestNamesFromAttrs(t *testing.T) {
	const plain, user = record.FlagExcludeGuest, record.FlagExcludeKernel | record.FlagExcludeHypervisor
	for want, attr := range map[string]record.Attr{
		"cycles":                {Flags: plain},
		"instructions:upp":      {Config: record.HardwareInstructions, Flags: user, Precise: 2},
		"dummy:HG":              {Type: record.PMUSoftware, Config: record.SoftwareDummy},
		"LLC-store-misses":      {Type: record.PMUCache, Config: 0x10102, Flags: plain},
		"raw 0x1a8":             {Type: record.PMURaw, Config: 0x1a8, Flags: plain},
		"mem:0x1000:rw":         {Type: record.PMUBreakpoint, Config1: 0x1000, BreakpointType: 3, Flags: plain},
		"sched:sched_switch":    {Type: record.PMUTracepoint, Config: 7},
		"unknown tracepoint 8":  {Type: record.PMUTracepoint, Config: 8},
		"unknown attr type: 10": {Type: 10},
	} {
		body, err := attr.Append(nil, nil, 96)
		check(t, err)
		pipe := slices.Concat([]byte("PERFILE2\x10\x00\x00\x00\x00\x00\x00\x00"), rawBytes(record.TypeAttr, body),
			rawBytes(record.TypeEventType, []byte("\x07\x00\x00\x00\x00\x00\x00\x00sched:sched_switch")))
		same(t, want, fromBytes(t, pipe).Events()[0].Name)
	}
}

func TestNamesFromTracingData(t *testing.T) {
	r := open(t, filepath.Join(testenv.Corpus(t), "LinuxTracepoints/perf.data"))
	unnamed := slices.Clone(r.Events())
	for i := range unnamed {
		unnamed[i].Name = ""
	}
	var pipe bytes.Buffer
	_, err := perfdata.NewWriter(&pipe, unnamed, perfdata.Header{TracingData: r.Header().TracingData}, perfdata.Options{Pipe: true})
	check(t, err)
	for i, e := range fromBytes(t, pipe.Bytes()).Events() {
		if e.Attr.Type == record.PMUTracepoint {
			same(t, r.Events()[i].Name, e.Name)
		}
	}
}

// directoryHeader returns a finished file whose only feature marks a directory.
func directoryHeader(t *testing.T) []byte {
	w, path := create(t, perfdata.Header{}, perfdata.Options{ByteOrder: binary.LittleEndian})
	end, _ := w.Written()
	check(t, w.Close())
	data := contents(t, path)[:end]
	binary.LittleEndian.PutUint64(data[72:], 1<<perfdata.FeatureDirectory)
	for _, word := range []uint64{uint64(end) + 16, 8, 1} {
		data = binary.LittleEndian.AppendUint64(data, word)
	}
	return data
}

func TestDirectoryIsMergedInRounds(t *testing.T) {
	const n, rings, batch = 30000, 4, 300
	dir, rng := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	var files [3][]int // the last holds two rings
	var pending [rings][]int
	drain := func(ring int) {
		files[min(ring, 2)], pending[ring] = append(files[min(ring, 2)], pending[ring]...), nil
	}
	for i := range n {
		ring := rng.IntN(rings)
		if pending[ring] = append(pending[ring], i); len(pending[ring]) == batch {
			drain(ring)
		}
	}
	for ring := range rings {
		drain(ring)
	}
	check(t, os.WriteFile(filepath.Join(dir, "data"), directoryHeader(t), 0o600), os.WriteFile(filepath.Join(dir, "data.3"), nil, 0o600))
	for i, numbers := range files {
		data := sampleBytes(t, numbers...)
		if i == 1 {
			stream := compress(t, data)
			data = nil
			for piece := range slices.Chunk(stream, 50000) {
				data = append(data, rawBytes(record.TypeCompressed, piece)...)
			}
		}
		check(t, os.WriteFile(filepath.Join(dir, fmt.Sprint("data.", i)), data, 0o600))
	}
	wantSamples(t, open(t, dir), n)

	r, held := open(t, filepath.Join(dir, "data")), 0
	counted := func(yield func(record.Raw, error) bool) {
		for raw, err := range r.Records() {
			if held++; held > n/4 {
				t.Fatalf("Order holds %d of %d records", held, n)
			}
			yield(raw, err)
		}
	}
	for _, err := range record.Order(counted, r.Layout()) {
		check(t, err)
		held--
	}
	done, total := r.Progress()
	same(t, total, done)

	_, unfinished := create(t, perfdata.Header{}, perfdata.Options{ByteOrder: binary.LittleEndian})
	check(t, os.WriteFile(filepath.Join(dir, "data"), contents(t, unfinished), 0o600))
	r = open(t, dir)
	wantSamples(t, r, n)
	wantWarning(t, r, "not finished")
}

func bigRecording(t testing.TB, n int, options perfdata.Options) string {
	w, path := create(t, perfdata.Header{}, options)
	writeSamples(t, w, n, 1000)
	check(t, w.Close())
	return path
}

func countRecords(t testing.TB, path string) (n int) {
	r, err := perfdata.Open(path)
	check(t, err)
	for _, err := range r.Records() {
		n++
		if err != nil {
			t.Fatal(err)
		}
	}
	check(t, r.Close())
	return n
}

func TestNoAllocationPerRecord(t *testing.T) {
	for _, level := range []int{0, 1} {
		path := bigRecording(t, 20000, perfdata.Options{Compression: level})
		if n := testing.AllocsPerRun(1, func() { countRecords(t, path) }); n > 400 {
			t.Errorf("level %d: %v allocations", level, n)
		}
	}
}

func BenchmarkRead200000(b *testing.B) {
	for _, level := range []int{0, 1} {
		path := bigRecording(b, 200000, perfdata.Options{Compression: level})
		b.Run(fmt.Sprint("level", level), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				countRecords(b, path)
			}
		})
	}
}

// Bad bytes give a FormatError or a warning, whichever part of a recording they are in.
func FuzzReader(f *testing.F) {
	header := randomHeader(rand.New(rand.NewPCG(1, 2)))
	header.CommandLine, header.BPFPrograms = nil, []record.BPFProgram{testProgram(1, 4)}
	header.TracingData = []byte("\x17\x08\x44tracing0.6\x00\x00\x08\x00\x10\x00\x00header_page\x00")
	for _, options := range forms() {
		w, path := create(f, header, options)
		writeSamples(f, w, 3, 2)
		check(f, w.Close())
		f.Add(contents(f, path))
	}
	attr, err := record.Attr{Type: record.PMUTracepoint}.Append(nil, nil, 64)
	check(f, err)
	f.Add(slices.Concat(pipeWith(f)[:16], rawBytes(record.TypeAttr, attr), rawBytes(record.TypeTracingData, []byte{32, 7: 0}), header.TracingData))
	f.Fuzz(func(t *testing.T, data []byte) {
		var damage *perfdata.FormatError
		if err := readAll(data); err != nil && !errors.As(err, &damage) && !strings.Contains(err.Error(), "directory") {
			t.Fatalf("an error without an offset: %v", err)
		}
	})
}
