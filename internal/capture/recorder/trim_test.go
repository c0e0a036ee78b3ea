package recorder

import (
	"bytes"
	"encoding/binary"
	"os"
	"testing"
	"time"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/stage"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/record"
)

const stackTop = 0x7000_0000

// dumpOf returns a sample of a stack that ends at top, in a dump that is filled to a size.
func (s *selfSampler) dumpOf(time uint64, stack []uint64, top uint64, filled int) *record.Sample {
	sample := synthetic.Sample(int32(os.Getpid()), time, stack[0])
	sample.UserRegs = record.Registers{ABI: 2, Values: []uint64{top - 8*uint64(len(stack)-1), stack[0]}}
	sample.UserStack = bytes.Repeat([]byte{0xee}, filled)
	sample.UserStackSize = DefaultDumpSize
	_, err := binary.Encode(sample.UserStack, binary.NativeEndian, stack[1:])
	s.must(err)
	return sample
}

// settle has a sample unwound, and returns how its stack ends.
func (s *selfSampler) settle(sample *record.Sample) (ending unwind.Ending) {
	s.put(sample)
	s.must(s.EndRound())
	s.must(s.EndRound())
	s.wait()
	for raw := range record.Split(s.out.records) {
		var stored record.Sample
		if raw.Type == record.TypeSample && s.stored.Sample(raw, &stored) == nil {
			_, ending = unwind.Unmark(stored.Callchain)
		}
	}
	return ending
}

// trimmed returns a sample as the backlog would hold it, and its size there.
func (s *selfSampler) trimmed(sample *record.Sample) (trimmed record.Sample, size int) {
	raw, err := s.sampled.Encode(sample, nil)
	s.must(err)
	for raw, err := range record.Split(s.trimmer.appendTrimmed(nil, raw)) {
		s.must(err)
		s.must(s.sampled.Sample(raw, &trimmed))
		size = len(raw.Body)
	}
	return trimmed, size
}

func TestOnlyTheStackIsCopiedOfADump(t *testing.T) {
	s := newSelfSampler(t)
	deep := s.stackAt(1000)
	full := s.dumpOf(2, deep, stackTop, DefaultDumpSize)
	if got, _ := s.trimmed(full); len(got.UserStack) != DefaultDumpSize || got.UserStackSize != DefaultDumpSize {
		t.Errorf("before the root is known, %d bytes of %d are kept", len(got.UserStack), got.UserStackSize)
	}
	s.settle(s.dumpOf(1, s.stackAt(1), stackTop, DefaultDumpSize))
	got, size := s.trimmed(full)
	if want := full.UserStack[:8*(len(deep)-1)]; !bytes.Equal(got.UserStack, want) || size > 256 {
		t.Errorf("kept %x in a record of %d bytes, want %x", got.UserStack, size, want)
	}
	if ending := s.settle(full); ending != unwind.Whole {
		t.Errorf("the trimmed stack has the ending %d", ending)
	}
	// As after an exec, this stack passes through the place of the old root.
	other := s.dumpOf(3, deep, stackTop+16, DefaultDumpSize)
	if ending := s.settle(other); ending != unwind.Whole {
		t.Errorf("a stack with another root has the ending %d", ending)
	}
}

func TestTrimmingStopsForAStackWithinAnother(t *testing.T) {
	s := newSelfSampler(t)
	s.settle(s.dumpOf(1, s.stackAt(1), stackTop, DefaultDumpSize))
	sample := s.dumpOf(2, s.stackAt(1), stackTop, DefaultDumpSize)
	trimmed, _ := s.trimmed(sample)
	cut := stage.Stack{Ending: unwind.NoDump, Pointers: trimmed.UserRegs.Values[:1]}
	s.trimmer.Merge(&replay.Event{Fields: &trimmed}, &cut)
	if got, _ := s.trimmed(sample); len(trimmed.UserStack) == DefaultDumpSize || len(got.UserStack) != DefaultDumpSize {
		t.Errorf("kept %d bytes before a trimmed stack was cut, and %d after", len(trimmed.UserStack), len(got.UserStack))
	}
}

func TestADumpThatEndsAtANewPlaceRaisesDoubt(t *testing.T) {
	s := newSelfSampler(t)
	for i, step := range []struct {
		filled int
		doubt  bool
	}{{DefaultDumpSize, false}, {4096, true}, {4096, false}, {64, true}} {
		s.trimmer.doubt = false
		got, _ := s.trimmed(s.dumpOf(1, s.stackAt(1), stackTop, step.filled))
		wasFull := uint64(len(got.UserStack)) == got.UserStackSize
		if s.trimmer.doubt != step.doubt || len(got.UserStack) != step.filled || wasFull != (step.filled == DefaultDumpSize) {
			t.Errorf("step %d: doubt is %t, with %d bytes of %d", i, s.trimmer.doubt, len(got.UserStack), got.UserStackSize)
		}
	}
}

func TestTheRecorderLooksLessOftenAsAnAlertAges(t *testing.T) {
	start := time.Unix(1, 0)
	s := schedule{alerted: start, due: start.Add(time.Hour)}
	for age, want := range map[time.Duration]time.Duration{
		0: minLookPause, 80 * time.Millisecond: 10 * time.Millisecond, time.Second: time.Hour - time.Second,
	} {
		if got := s.wait(start.Add(age)); got != want {
			t.Errorf("after %v it waits %v, want %v", age, got, want)
		}
	}
}

func TestEndlessDoubtsHurryFewRounds(t *testing.T) {
	var s schedule
	hurried := 0
	for ms := range int64(1000) {
		now := time.UnixMilli(ms)
		s.due = now.Add(time.Hour)
		s.doubt(now)
		if s.wait(now) == doubtPause {
			hurried++
		}
	}
	if hurried < 32 || hurried > 50 {
		t.Errorf("%d rounds were hurried in a second", hurried)
	}
}
