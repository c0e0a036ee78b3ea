package live_test

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/live"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/names"
	"github.com/sideband-perf/sideband/internal/replay/session"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// A script is a stream that a test writes while the profiler reads it.
type script struct {
	*live.Profiler
	t        *testing.T
	layout   *record.Layout
	play     func(*script)
	yield    func(record.Raw, error) bool
	programs []record.BPFProgram
	btf      []record.BTF
	rounds   uint64
}

const steady = 1 // the only thread that goes on existing

func play(t *testing.T, play func(*script)) { playMoved(t, nil, play) }

func playMoved(t *testing.T, move func(aggregate.Context) aggregate.Context, play func(*script)) {
	attr := record.Attr{SampleType: record.SampleIP | record.SampleTID | record.SamplePeriod | record.SampleCallchain}
	s := &script{t: t, layout: record.NewLayout(binary.NativeEndian), play: play}
	if err := s.layout.Add(attr, nil); err != nil {
		t.Fatal(err)
	}
	probes := &machine.Probes{Now: time.Now, ThreadExists: func(_, tid int32) bool { return tid == steady }}
	naming := session.Options{Detail: names.Detail{Symbols: true}, Live: probes}
	s.Profiler = live.New(s, live.Options{Session: naming, Stacks: 512, Move: move})
	defer s.Close()
	if err := s.Run(); err != nil {
		t.Fatal(err)
	}
}

func (s *script) Records() iter.Seq2[record.Raw, error] {
	return func(yield func(record.Raw, error) bool) {
		s.yield = yield
		s.play(s)
	}
}

func (s *script) Layout() *record.Layout   { return s.layout }
func (s *script) Events() []perfdata.Event { return []perfdata.Event{{Attr: s.layout.Attrs()[0]}} }
func (s *script) Header() perfdata.Header  { return perfdata.Header{} }

func (s *script) TakeBPF() (programs []record.BPFProgram, btf []record.BTF) {
	programs, btf, s.programs, s.btf = s.programs, s.btf, nil, nil
	return programs, btf
}

func (s *script) write(records ...record.Record) {
	for _, r := range records {
		if !s.yield(s.layout.Encode(r, nil)) {
			s.t.Fatalf("the profiler stopped at %+v", r)
		}
	}
}

// endRound returns once the profiler has taken the round in.
func (s *script) endRound() {
	s.yield(record.Raw{Type: record.TypeFinishedRound}, nil)
	for s.rounds++; s.Rounds() < s.rounds; {
		runtime.Gosched()
	}
}

// load loads a BPF program of one instruction.
func (s *script) load(id uint32, addr uint64) {
	s.programs = append(s.programs, record.BPFProgram{ID: id, BTFID: id, Functions: []record.BPFFunction{{Addr: addr, Code: make([]byte, 1024)}}})
	s.btf = append(s.btf, record.BTF{ID: id, Data: make([]byte, 4096)})
	s.write(&record.Ksymbol{Addr: addr, Len: 16, Name: fmt.Sprintf("bpf_prog_%016x", id)}, &record.BPFEvent{Kind: record.BPFLoad, ProgramID: id})
}

func (s *script) sample(tid int32, mode record.Mode, chain ...uint64) {
	sample := &record.Sample{Mode: mode, IP: chain[0], Period: 1, Callchain: chain}
	sample.PID, sample.TID = tid, tid
	s.write(sample)
}

func shares(p *aggregate.Profile) map[string]float64 {
	h, shares := aggregate.NewHistogram(p, aggregate.Options{Events: []int{0}, Keys: []aggregate.Key{aggregate.Comm}}), map[string]float64{}
	for _, row := range h.Rows {
		shares[row.Labels[0]] = float64(row.Self[0].Period) / float64(h.Totals[0].Period)
	}
	return shares
}

func TestSamplesMoveToAnotherEvent(t *testing.T) {
	move := func(aggregate.Context) aggregate.Context { return aggregate.Context{Event: 1} }
	playMoved(t, move, func(s *script) {
		s.sample(1, record.ModeUser, 1)
		s.endRound()
		if got := s.Refresh(true).Contexts; len(got) != 1 || got[0].Event != 1 {
			t.Errorf("got %+v, want one context of event 1", got)
		}
	})
}

func TestDecay(t *testing.T) {
	play(t, func(s *script) {
		s.sample(1, record.ModeUser, 1)
		s.endRound()
		s.Refresh(false)
		s.sample(2, record.ModeUser, 1)
		s.endRound()
		if got := shares(s.Refresh(true))[":1"]; math.Abs(got-7.0/15) > 1e-9 {
			t.Errorf("a sample of the last refresh has %v beside a new one, want 7/15", got)
		}
		if got := shares(s.Refresh(false)); len(got) != 0 {
			t.Errorf("%v is left after zeroing", got)
		}
	})
}

func TestMemoryIsBounded(t *testing.T) {
	testenv.NeedHost(t)
	const perRound, rounds, kernel = 32, 576, 1 << 63
	play(t, func(s *script) {
		s.write(&record.Comm{PID: steady, TID: steady, Name: "steady"})
		s.load(1, kernel)
		next := int32(2)
		// Each process has a binary, a BPF program and stacks of its own.
		churn := func() uint64 {
			for round := range rounds {
				for range perRound {
					pid, addr := next, kernel+uint64(next)<<12
					next++
					s.write(&record.Comm{PID: pid, TID: pid, Name: "brief"},
						&record.Mmap{Mode: record.ModeUser, PID: pid, TID: pid, Addr: 4096, Len: 4096, Path: fmt.Sprint("/no/such/", pid)})
					s.load(uint32(pid), addr)
					s.sample(pid, record.ModeUser, 4096, 4100, 4200)
					s.sample(pid, record.ModeKernel, addr, kernel)
					s.sample(steady, record.ModeKernel, kernel)
					s.write(&record.Ksymbol{Addr: addr, Len: 16, Removed: true})
				}
				s.endRound()
				if round == rounds-1 {
					s.Refresh(false)
				}
			}
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			return stats.HeapAlloc
		}
		churn()
		before, after := churn(), churn()
		t.Logf("heap: %d MB, then %d MB", before>>20, after>>20)
		if after > before+before/8 {
			t.Errorf("the heap grew from %d to %d bytes", before, after)
		}
		p := s.Refresh(false)
		if got := shares(p); math.Abs(got["steady"]-1.0/3) > 0.001 || got[live.Other] == 0 {
			t.Errorf("the shares are %v, want a third for steady, and some evicted", got)
		}
		h := aggregate.NewHistogram(p, aggregate.Options{Events: []int{0}, Keys: []aggregate.Key{aggregate.Symbol}, KeepContext: func(c *aggregate.Context) bool { return c.Comm == "steady" }})
		if _, _, err := s.Annotate(h.Rows[0].Frame, func(*aggregate.Context) bool { return true }, nil); err != nil {
			t.Errorf("the program that stayed loaded cannot be annotated: %v", err)
		}
	})
}
