package recorder

import (
	"encoding/binary"
	"errors"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sideband-perf/sideband/internal/host/synth"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/record"
)

// memorySink keeps the records that it is given.
type memorySink struct {
	Stream
	records []byte
	err     error
}

func (m *memorySink) Write(records []byte) (int, error) {
	m.records = append(m.records, records...)
	return len(records), m.err
}

func (m *memorySink) WriteRaw(raw record.Raw) error {
	m.records = raw.Append(m.records)
	return m.err
}

func (m *memorySink) EndRound() error { return m.err }

// selfSampler makes up samples of this process, whose own file has the unwind table.
type selfSampler struct {
	*testing.T
	*unwinding
	out     memorySink
	entries []uint64 // of some functions
	root    uint64   // the return address that each goroutine begins with
}

func newSelfSampler(t *testing.T) *selfSampler {
	if runtime.GOARCH != "amd64" {
		t.Skip("the stacks are made up as amd64 has them")
	}
	const stackPointer, instructionPointer = 1 << 7, 1 << 8
	dumps := synthetic.Clock(dumpFields)
	dumps.Attr.SampleRegsUser = stackPointer | instructionPointer
	dumps.Attr.SampleStackUser = DefaultDumpSize

	s := &selfSampler{T: t}
	s.unwinding = startUnwinding(&s.out, synthetic.New(t, dumps).Layout(), synthetic.New(t).Layout(), synth.Probes(""), nil, new(languages))
	t.Cleanup(func() { _ = s.close() })
	for _, f := range []any{strings.Fields, strings.Repeat, os.ReadFile, time.Parse, errors.Join} {
		s.entries = append(s.entries, uint64(reflect.ValueOf(f).Pointer()))
	}
	callers := make([]uintptr, 64)
	s.root = uint64(callers[runtime.Callers(0, callers)-1])
	for rec, err := range synth.New(synth.Options{}).Threads([]int{os.Getpid()}) {
		s.must(err)
		s.put(rec)
	}
	return s
}

func (s *selfSampler) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *selfSampler) put(rec record.Record) {
	raw, err := s.sampled.Encode(rec, nil)
	s.must(err)
	s.must(s.WriteRaw(raw))
}

// stackAt returns the stack at a time. Each function has only begun, so its frame is its return address.
func (s *selfSampler) stackAt(time uint64) []uint64 {
	stack := []uint64{s.entries[0]}
	for n := uint64(len(s.entries)); time > 0; time /= n {
		stack = append(stack, s.entries[time%n]+1)
	}
	return append(stack, s.root)
}

func (s *selfSampler) sampleAt(time uint64) {
	stack := s.stackAt(time)
	sample := synthetic.Sample(int32(os.Getpid()), time, stack[0])
	sample.UserRegs = record.Registers{ABI: 2, Values: []uint64{0x7000_0000, stack[0]}}
	sample.UserStack = make([]byte, DefaultDumpSize)
	sample.UserStackSize = DefaultDumpSize
	_, err := binary.Encode(sample.UserStack, binary.NativeEndian, stack[1:])
	s.must(err)
	s.put(sample)
}

// check checks that the sink has the samples from time 1 to last, in order and with whole stacks.
func (s *selfSampler) check(last uint64) {
	s.Helper()
	var sample record.Sample
	var time uint64
	for raw, err := range record.Split(s.out.records) {
		s.must(err)
		if raw.Type != record.TypeSample {
			continue
		}
		time++
		s.must(s.stored.Sample(raw, &sample))
		chain, ending := unwind.Unmark(sample.Callchain)
		if sample.Time != time || ending != unwind.Whole || !slices.Equal(chain[1:], s.stackAt(time)) {
			s.Fatalf("sample %d is at %d, with %x and ending %d; want %x", time, sample.Time, chain, ending, s.stackAt(time))
		}
	}
	if time != last {
		s.Errorf("%d samples, want %d", time, last)
	}
}

func TestDumpsBecomeChainsInTimeOrder(t *testing.T) {
	const rounds, perRound, rings = 30, 100, 2
	s := newSelfSampler(t)
	for round := range uint64(rounds) {
		for ring := range uint64(rings) {
			for i := ring; i < perRound; i += rings {
				s.sampleAt(1 + round*perRound + i)
			}
		}
		s.must(s.EndRound())
		if round%10 == 5 {
			s.wait()
			s.check(round * perRound) // The last round is held back.
		}
	}
	s.must(s.finish())
	s.check(rounds * perRound)
	if n := len(s.loans.batches); n > 10 {
		t.Errorf("%d batches of the backlog were never given back", n)
	}
}

func TestAFailureOfUnwindingIsReportedAndBlocksNothing(t *testing.T) {
	for name, fail := range map[string]func(*selfSampler){
		"disk full": func(s *selfSampler) {
			s.wait()
			s.out.err = errors.New("disk full")
			s.sampleAt(1)
		},
		"cannot unwind": func(s *selfSampler) { s.must(s.WriteRaw(record.Raw{Type: record.TypeSample})) },
	} {
		s := newSelfSampler(t)
		fail(s)
		for range 2 * backlogBytes / batchBytes {
			_ = s.EndRound() // It fails as soon as the engine has come that far.
		}
		s.wait()
		if err := s.EndRound(); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("got %v, want %q", err, name)
		}
	}
}

func TestQuickRoundsFollowEachTimedOne(t *testing.T) {
	s := schedule{settling: 2}
	now := time.Unix(1, 0)
	var pauses []time.Duration
	for range 4 {
		s.roundAt(now)
		s.roundAt(now.Add(time.Millisecond)) // A ring asks for one.
		pauses = append(pauses, s.due.Sub(now))
		now = s.due
	}
	if want := []time.Duration{roundInterval, settlePause, settlePause, roundInterval}; !slices.Equal(pauses, want) {
		t.Errorf("the pauses are %v, want %v", pauses, want)
	}
}

func TestWaitsGetTheDumpSizeThatWasAskedFor(t *testing.T) {
	sampled := record.Spec{CallGraph: Unwound, Attr: record.Attr{SampleStackUser: DefaultUnwoundSize}}
	for byDefault, want := range map[bool]uint32{true: DefaultDumpSize, false: DefaultUnwoundSize} {
		options := Options{FitDumps: byDefault}
		if got := options.waitStacks(sampled, Unwound).SampleStackUser; got != want {
			t.Errorf("with the size as a default %t, waits' dumps have %d bytes, want %d", byDefault, got, want)
		}
	}
}
