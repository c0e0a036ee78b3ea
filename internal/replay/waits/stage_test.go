package waits_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/session"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/internal/replay/waits"
	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func offCPU(fields record.SampleType) perfdata.Event {
	e := synthetic.Clock(fields)
	e.Name, e.Attr.Config = waits.EventName, record.SoftwareBPFOutput
	return e
}

func wait(time, length uint64, d waits.Details) *record.Sample {
	s := synthetic.Sample(7, time, 0x1010)
	s.Event, s.Period, s.Transaction = 1, length, d.Pack()
	return s
}

func check(t *testing.T, r *synthetic.Recording, want ...string) {
	t.Helper()
	s := session.New(r, session.Options{Labels: label.Wanted{All: true}, Wall: true})
	defer s.Close()
	var got []string
	for b, err := range s.Batches() {
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range b.Events {
			line := fmt.Sprintf("%d at %d: %s at %#x", e.Task.TID, e.Time, unit.Time(e.Weight), e.IP)
			for _, value := range e.Labels.All() {
				line += " " + value
			}
			if e.Unit != unit.Nanoseconds {
				t.Errorf("%s is in %v", line, e.Unit)
			}
			got = append(got, line)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestOurLayout(t *testing.T) {
	early := wait(900, 500, waits.Details{State: waits.Uninterruptible, Waker: 9})
	early.Weight = 100
	r := synthetic.New(t, synthetic.Clock(0), offCPU(waits.Fields))
	r.Add(synthetic.Comm(9, 1, "writer"), early,
		wait(900, 100, waits.Details{State: waits.Runnable, Waker: waits.Interrupt}))
	check(t, r, "7 at 800: 500 ns at 0x1010 uninterruptible writer/9", "7 at 900: 100 ns at 0x1010 runnable interrupt")
}

func TestPerfsSums(t *testing.T) {
	r := synthetic.New(t, synthetic.Clock(0), offCPU(0))
	r.Add(synthetic.Sample(7, 5000, 0x1020), wait(0xffffffff00000001, 2e9, waits.Details{}))
	check(t, r, "7 at 5000: 1.000 us at 0x1020 running", "7 at 5000: 2.000 s at 0x1010 blocked")
}

func TestPerfsRawLayout(t *testing.T) {
	e := offCPU(record.SampleRaw)
	e.Attr.SampleType &^= record.SampleCallchain
	whole, damaged := wait(5000, 1, waits.Details{}), wait(6000, 1, waits.Details{})
	whole.Raw, _ = binary.Append(nil, binary.NativeEndian,
		[]uint64{12<<32 | 11, 3e6, 3, record.ContextUser, 0x2020, 0x3030, 0})
	damaged.Raw = whole.Raw[:30]
	check(t, synthetic.New(t, synthetic.Clock(0), e).Add(whole, damaged),
		"12 at 5000: 3.000 ms at 0x2020 blocked", "7 at 6000: 1 ns at 0x1010 blocked")
}

func TestTimeInTheKernelOfAUser(t *testing.T) {
	clock := synthetic.Clock(0)
	clock.Attr.Flags |= record.FlagExcludeKernel
	asleep := waits.Details{State: waits.Sleeping}
	r := synthetic.New(t, clock, offCPU(waits.Fields))
	r.Add(wait(2000, 500, asleep), synthetic.Sample(7, 4000, 0x1020), wait(6000, 500, asleep))
	check(t, r, "7 at 2000: 500 ns at 0x1010 sleeping", "7 at 4000: 1.000 us at 0x1020 running",
		"7 at 6000: 500 ns at 0x1010 sleeping", "7 at 6000: 2.500 us at 0x40 running")
}
