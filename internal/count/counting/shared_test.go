package counting

import (
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

var _ mixable = (*bpf.Shared)(nil)

// A mixingCounter learns of a missing switch when it is read, as a shared counter does.
type mixingCounter struct {
	perf.Counter
	mixes, mixed bool
}

func (c *mixingCounter) Mixed() bool { return c.mixed }

func (c *mixingCounter) Readings() ([]perf.Reading, error) {
	c.mixed = c.mixes
	return []perf.Reading{wholeReading(5, 1)}, nil
}

func TestOnlyMixedCountsAreInexact(t *testing.T) {
	var s Set
	s.add(record.Spec{Name: "faults"}, sourceBPF).counters = []perf.Counter{&mixingCounter{}, &mixingCounter{mixes: true}}
	s.add(record.Spec{Name: "cs"}, sourceBPF).counters = []perf.Counter{&mixingCounter{}}
	snapshot, err := s.Read()
	if err != nil {
		t.Fatal(err)
	}
	rows := Rules{Places: places(t, result.Whole)}.Rows(snapshot.Since(Snapshot{}))
	if len(rows) != 2 || rows[0].Inexact != Mixed || rows[0].Value != 10 || rows[1].Inexact != "" {
		t.Errorf("got %+v", rows)
	}
}

func TestATaskThatLostItsOnlySliceIsMarked(t *testing.T) {
	robbed := Count{Event: Event{Inexact: Mixed}, Readings: []perf.Reading{wholeReading(0, 0)}}
	rows := Rules{Places: places(t, result.Whole), HideIdle: true}.Rows(Snapshot{Counts: []Count{robbed}})
	if len(rows) != 1 || rows[0].State != result.NotCounted || rows[0].Inexact != Mixed {
		t.Errorf("got %+v", rows)
	}
}

func TestIdleThreadsAreHiddenIfAnotherHasTheMark(t *testing.T) {
	for value, want := range map[uint64]string{0: "idle", 5: "other"} {
		count := Count{Event: Event{Inexact: Mixed}, Readings: []perf.Reading{
			{Thread: 1, CPU: perf.Any, Count: perf.Count{Enabled: 9, Running: 9}},
			{Thread: 2, CPU: perf.Any, Count: perf.Count{Value: value, Enabled: 9, Running: 9}},
		}}
		threads := SplitNamedThreads([]result.Place{{ID: 1, Name: "idle"}, {ID: 2, Name: "other"}})
		rows := Rules{Places: threads, HideIdle: true}.Rows(Snapshot{Counts: []Count{count}})
		if len(rows) != 1 || !strings.HasPrefix(rows[0].Place.Name, want) || rows[0].Inexact != Mixed {
			t.Errorf("with %d, got %+v", value, rows)
		}
	}
}
