package stage_test

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/replay/stage"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	. "github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/record"
)

// check runs stages, and compares a line for each event.
func check(t *testing.T, source replay.Source, options replay.Options, line func(*replay.Batch, *replay.Event) string, want ...string) {
	t.Helper()
	var got []string
	for b, err := range replay.New(source, options).Batches() {
		if err != nil {
			t.Fatal(err)
		}
		for i := range b.Events {
			got = append(got, line(b, &b.Events[i]))
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func parallel(stages ...func() replay.Stage) replay.Options { return replay.Options{Parallel: stages} }

func addresses(_ *replay.Batch, e *replay.Event) string {
	text := fmt.Sprint("ending ", e.Ending, ":")
	for link := range record.Chain(e.Mode, e.Callchain) {
		text += fmt.Sprintf(" %x", link.Addr)
	}
	return text
}

func TestFilterCountsWhatItDrops(t *testing.T) {
	source := New(t).Add(Sample(1, 1, 0x10), Sample(2, 2, 0x10), Sample(1, 3, 0x10))
	filter := stage.Filter(func(e *replay.Event) bool { return e.Task.PID == 2 })
	check(t, source, parallel(filter), func(b *replay.Batch, e *replay.Event) string { return fmt.Sprint(e.Time, b.Dropped) }, "2 2")
}

func TestDeltasSplitAGroupsCounts(t *testing.T) {
	leader, member := Clock(record.SampleRead), Faults(record.SampleRead)
	leader.Attr.ReadFormat = record.FormatGroup | record.FormatID
	source := New(t, leader, member)
	for i, counts := range [][2]uint64{{100, 5}, {250, 5}, {300, 9}} {
		s := Sample(1, uint64(i+1), 0x10)
		s.Readout.Values = []record.Value{{ID: 1, Count: counts[0]}, {ID: 2, Count: counts[1]}}
		source.Add(s)
	}
	options := replay.Options{Ordered: []replay.Stage{stage.Deltas(source.Layout())}}
	check(t, source, options, func(_ *replay.Batch, e *replay.Event) string { return fmt.Sprint(e.Index, e.Weight, e.Unit) },
		"0 100 nanoseconds", "1 5 count", "0 150 nanoseconds", "0 50 nanoseconds", "1 4 count")
}

func TestInheritedCountsArePerThread(t *testing.T) {
	for flags, want := range map[record.Flags][]string{
		record.FlagInherit: {"1 100", "2 130", "1 100", "2 240"},
		0:                  {"1 100", "2 30", "1 70", "2 40"},
	} {
		event := Clock(record.SampleRead)
		event.Attr.ReadFormat = record.FormatGroup | record.FormatID
		event.Attr.Flags |= flags
		reading := func(tid int32, time, count uint64) *record.Sample {
			s := Sample(1, time, 0x10)
			s.TID = tid
			s.Readout.Values = []record.Value{{ID: 1, Count: count}}
			return s
		}
		// The last sample is of a new thread with an old id.
		source := New(t, event).Add(reading(1, 1, 100), reading(2, 2, 130), reading(1, 3, 200), Fork(1, 1, 2, 4), reading(2, 5, 240))
		options := replay.Options{Ordered: []replay.Stage{stage.Deltas(source.Layout())}}
		check(t, source, options, func(_ *replay.Batch, e *replay.Event) string { return fmt.Sprint(e.Task.TID, e.Weight) }, want...)
	}
}

func TestDeferredChainsAreJoinedAcrossBatches(t *testing.T) {
	inKernel := func(pid int32, time, addr, cookie uint64) *record.Sample {
		s := Sample(pid, time, addr)
		s.Mode, s.Callchain = record.ModeKernel, []uint64{record.ContextKernel, addr, record.ContextUserDeferred, cookie}
		return s
	}
	source := New(t).Add(inKernel(1, 1, 0xa, 6), inKernel(1, 2, 0xb, 7), inKernel(2, 3, 0xc, 7)).Round().Round().Round().
		Add(Sample(3, 4, 0xd), &record.DeferredCallchain{Stamp: record.Stamp{PID: 1, TID: 1, Time: 5}, Cookie: 7, Callchain: []uint64{1, 2}})
	options := replay.Options{
		Rounds:  true,
		Records: func(t record.Type) bool { return t == record.TypeDeferredCallchain },
		Ordered: []replay.Stage{stage.Deferred()},
	}
	never := fmt.Sprint("ending ", unwind.NeverCame)
	check(t, source, options, addresses, "ending 0: d", never+": a", "ending 0: b 1 2", never+": c")
}

func TestUnwindFollowsFramePointersInADump(t *testing.T) {
	const sp, bp, bpBit, spBit, ipBit = 0x7000, 0x7010, 6, 7, 8
	event := Clock(record.SampleRegsUser | record.SampleStackUser)
	event.Attr.SampleRegsUser = 1<<bpBit | 1<<spBit | 1<<ipBit
	s := Sample(1, 2, 0x1100)
	s.Callchain = nil
	s.UserRegs = record.Registers{ABI: 2, Values: []uint64{bp, sp, 0x1100}}
	for _, word := range []uint64{0, 0, sp + 0x20, 0x1200, 0, 0x1300} {
		s.UserStack = binary.LittleEndian.AppendUint64(s.UserStack, word)
	}
	source := New(t, event).Add(Map(1, 1, 0x1000, "//anon"), s)
	options := stage.Unwinding{
		Machine: func(*replay.Batch) elf.Machine { return elf.EM_X86_64 },
		Table:   func(*machine.Object) *unwind.Table { return nil },
	}
	check(t, source, parallel(stage.Unwind(options)), addresses, fmt.Sprint("ending ", unwind.NoInformation, ": 1100 1200 1300"))
	options.Depth = 2
	check(t, source, parallel(stage.Unwind(options)), addresses, fmt.Sprint("ending ", unwind.Unclear, ": 1100 1200"))
}

func TestLocate(t *testing.T) {
	userOnly := Sample(1, 3, 0x1001, 0x1002)
	userOnly.Mode, userOnly.IP = record.ModeKernel, 0xf
	bare := Sample(1, 4, 0x1001)
	bare.Callchain = nil
	source := New(t).Add(Map(1, 1, 0x1000, "/app"), Sample(1, 2, 0x1001, 0x1002, 0x1003), userOnly, bare)
	line := func(b *replay.Batch, e *replay.Event) string {
		positions := func(ids []stack.LocationID) (text string) {
			for _, id := range ids {
				text += fmt.Sprintf("%x", b.Locations[id].Position)
			}
			return text
		}
		return strings.TrimSpace(positions(e.Frames) + " " + positions(e.Chain))
	}
	check(t, source, parallel(stage.Locate(stage.Locating{})), line, "123 123", "f12 12", "1")
	check(t, source, parallel(stage.Locate(stage.Locating{Depth: 2})), line, "12 12", "f1 12", "1")
	check(t, source, parallel(stage.Locate(stage.Locating{Depth: 1})), line, "1", "f", "1")
}

func TestLocateKeepsModesAndReturnAddresses(t *testing.T) {
	const kernel, user = record.ModeKernel, record.ModeUser
	at := func(addr uint64, mode record.Mode, isReturn bool) stack.Location {
		return stack.Location{Position: addr, Mode: mode, Return: isReturn}
	}
	for name, c := range map[string]struct {
		chain []uint64
		want  []stack.Location
	}{
		"both modes": {
			[]uint64{record.ContextKernel, 1, 2, record.ContextUser, 3, 4},
			[]stack.Location{at(1, kernel, false), at(2, kernel, true), at(3, user, false), at(4, user, true)},
		},
		"precise": {[]uint64{record.ContextKernel, 9, 2}, []stack.Location{at(1, kernel, false), at(2, kernel, true)}},
		"cookie":  {[]uint64{record.ContextKernel, 1, record.ContextUserDeferred, 77}, []stack.Location{at(1, kernel, false)}},
	} {
		t.Run(name, func(t *testing.T) {
			source := New(t).Add(&record.Sample{Mode: kernel, IP: 1, Callchain: c.chain})
			line := func(b *replay.Batch, e *replay.Event) string {
				var got []stack.Location
				for _, id := range e.Frames {
					got = append(got, b.Locations[id])
				}
				return fmt.Sprint(got)
			}
			check(t, source, parallel(stage.Locate(stage.Locating{})), line, fmt.Sprint(c.want))
		})
	}
}

func TestABoundedNumberingStartsAfresh(t *testing.T) {
	const samples, depth = 4000, 100
	source := New(t)
	for i := range uint64(samples) {
		chain := make([]uint64, depth)
		for j := range chain {
			chain[j] = i*depth + uint64(j)
		}
		source.Add(Sample(1, i+1, chain...))
	}
	numberings := map[*stack.Locations]bool{}
	for b, err := range replay.New(source, parallel(stage.Locate(stage.Locating{Limit: 1 << 18}))).Batches() {
		if err != nil {
			t.Fatal(err)
		}
		numberings[b.Numbering] = true
		for _, e := range b.Events {
			if got := b.Locations[e.Frames[depth-1]].Position; got != e.Time*depth-1 {
				t.Fatalf("the sample at %d ends in %d", e.Time, got)
			}
		}
	}
	if len(numberings) != 2 {
		t.Errorf("%d numberings of %d locations", len(numberings), samples*depth)
	}
}
