package carry_test

import (
	"errors"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sideband-perf/sideband/internal/capture/carry"
	"github.com/sideband-perf/sideband/internal/host/synth"
	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// A pipe is a writer that keeps records, and notes where among them each symbol came.
type pipe struct {
	carry.Writer // for what no test sends

	mu      sync.Mutex
	records []record.Raw
	symbols map[string]int
	markers int
}

func (p *pipe) WriteRaw(raw record.Raw) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.records = append(p.records, raw.Clone())
	if raw.Type == record.TypeFinishedRound {
		p.markers++
	}
	return nil
}

func (p *pipe) EndRound() error { return p.WriteRaw(record.Raw{Type: record.TypeFinishedRound}) }

func (p *pipe) Flush() error { return nil }

func (p *pipe) AddSymbols(note perfdata.Symbols) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range note.List {
		p.symbols[s.Name] = len(p.records)
	}
	return nil
}

func (p *pipe) has(name string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, ok := p.symbols[name]
	return ok
}

// A stream is made-up records of this process, whose own file has the symbols.
type stream struct {
	*carry.Sink
	t      *testing.T
	layout *record.Layout
	pipe   *pipe
}

func newStream(t *testing.T) *stream {
	event := synthetic.Clock(0)
	event.Attr.Flags |= record.FlagExcludeKernel
	s := &stream{t: t, layout: synthetic.New(t, event).Layout(), pipe: &pipe{symbols: map[string]int{}}}
	s.Sink = carry.New(s.pipe, s.layout)
	t.Cleanup(func() { _ = s.Close() })
	for rec, err := range synth.New(synth.Options{}).Threads([]int{os.Getpid()}) {
		s.must(err)
		s.put(rec)
	}
	return s
}

func (s *stream) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *stream) put(records ...record.Record) {
	for _, rec := range records {
		raw, err := s.layout.Encode(rec, nil)
		s.must(err)
		s.must(s.WriteRaw(raw))
	}
}

func entryOf(function any) uint64 { return uint64(reflect.ValueOf(function).Pointer()) }

func nameAt(addr uint64) string { return runtime.FuncForPC(uintptr(addr)).Name() }

func TestAPipesReaderMeetsEachSymbolFirst(t *testing.T) {
	s := newStream(t)
	functions := []any{strings.Fields, strings.Repeat, os.ReadFile, time.Parse, errors.Join, strconv.Unquote, os.Getwd}
	for i, f := range functions {
		s.put(synthetic.Sample(int32(os.Getpid()), uint64(i+1), entryOf(f)))
		s.must(s.EndRound())
		if i%3 == 2 { // The round before this one needs no later round to be named.
			before := nameAt(entryOf(functions[i-1]))
			testenv.Eventually(t, "the symbol of "+before, func() bool { return s.pipe.has(before) })
		}
	}
	s.must(s.Close())
	if s.pipe.markers < 2 {
		t.Errorf("%d rounds are marked", s.pipe.markers)
	}

	read, samples := 0, 0
	records := func(yield func(record.Raw, error) bool) {
		for read < len(s.pipe.records) && yield(s.pipe.records[read], nil) {
			read++
		}
	}
	var sample record.Sample
	for raw := range record.Order(records, s.layout) {
		if s.layout.Sample(raw, &sample) != nil {
			continue
		}
		samples++
		if at, ok := s.pipe.symbols[nameAt(sample.IP)]; !ok || at > read {
			t.Errorf("%s is needed at record %d, and comes at %d (%v)", nameAt(sample.IP), read, at, ok)
		}
	}
	if samples != len(functions) {
		t.Errorf("%d samples were read", samples)
	}
}

func TestASampleIsNamedByTheMappingsOfItsTime(t *testing.T) {
	s := newStream(t)
	pid := int32(os.Getpid())
	leaf, caller, late := entryOf(strings.Fields), entryOf(time.Parse), entryOf(os.Getwd)
	// The mapping that covers the program arrives a round before an older sample.
	cover := synthetic.Map(pid, 20, 0, "/no/such/file")
	cover.Len = 1 << 47
	s.put(cover)
	s.must(s.EndRound())
	s.put(synthetic.Sample(pid, 10, leaf, caller+1), synthetic.Sample(pid, 30, late))
	s.must(s.Close())
	if !s.pipe.has(nameAt(leaf)) || !s.pipe.has(nameAt(caller)) || s.pipe.has(nameAt(late)) {
		t.Errorf("carried: %v", s.pipe.symbols)
	}
	if !slices.ContainsFunc(s.Gaps(), func(gap string) bool { return strings.Contains(gap, "/no/such/file") }) {
		t.Errorf("the gaps are %q", s.Gaps())
	}
}

func TestAThreadOfThePastIsKeptThoughItIsGone(t *testing.T) {
	const gone = 1 << 23 // above any id that the kernel gives
	s := newStream(t)
	s.ExpectPast()
	s.put(synthetic.Fork(int32(os.Getpid()), gone, gone, 1))
	for range 2000 {
		s.must(s.EndRound())
	}
	s.put(synthetic.Sample(gone, 2, entryOf(os.Getwd)))
	s.must(s.Close())
	if !s.pipe.has("os.Getwd") {
		t.Errorf("carried: %v", s.pipe.symbols)
	}
}

func TestADamagedRecordStopsNamingAndSaysSo(t *testing.T) {
	s := newStream(t)
	s.must(s.WriteRaw(record.Raw{Type: record.TypeSample}))
	for range 3000 {
		s.must(s.EndRound())
	}
	s.must(s.Close())
	if gaps := s.Gaps(); len(gaps) != 1 || !strings.Contains(gaps[0], "stopped early") {
		t.Errorf("the gaps are %q", gaps)
	}
}
