package replay_test

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	. "github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/record"
)

// describe runs an engine, and returns a line for each event.
func describe(t *testing.T, source replay.Source, options replay.Options, line func(*replay.Event) string) (lines []string) {
	t.Helper()
	for b, err := range replay.New(source, options).Batches() {
		if err != nil {
			t.Fatal(err)
		}
		for i := range b.Events {
			lines = append(lines, line(&b.Events[i]))
		}
	}
	return lines
}

func TestEventsKeepTheStateOfTheirTime(t *testing.T) {
	// The second ring's samples are read after all that the first one's records changed.
	source := New(t).
		Add(Comm(1, 10, "sh"), Map(1, 11, 0x1000, "/sh"), Fork(1, 2, 2, 30), Comm(1, 40, "cc"), Map(1, 41, 0x1000, "/cc")).
		Add(Sample(1, 20, 0x1100), Sample(1, 50, 0x1100), Sample(2, 60, 0x1100))
	got := describe(t, source, replay.Options{}, func(e *replay.Event) string {
		o, _ := e.Task.User.Find(e.IP)
		return fmt.Sprint(e.Time, " ", e.Task.Comm, " ", o.Path)
	})
	if diff := cmp.Diff([]string{"20 sh /sh", "50 cc /cc", "60 sh /sh"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestBatchesKeepOrderAndContentsOnAnyNumberOfCores(t *testing.T) {
	const n = 5000
	source := New(t, Clock(0), Faults(record.SampleRaw))
	for i := range uint64(n) {
		s := Sample(1, i+1, slices.Repeat([]uint64{i}, int(1+i%90))...)
		s.Event, s.Raw = int(i%2), bytes.Repeat([]byte{byte(i)}, 4+8*int(i%50))
		source.Add(s)
	}
	double := func() replay.Stage {
		return func(b *replay.Batch) {
			for i := range b.Events {
				b.Events[i].Weight *= 2
			}
		}
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, cores := range []int{1, 2, 8} {
		runtime.GOMAXPROCS(cores)
		var i uint64
		describe(t, source, replay.Options{Parallel: []func() replay.Stage{double}}, func(e *replay.Event) string {
			var raw []byte
			want := unit.Nanoseconds
			if i%2 == 1 {
				raw, want = bytes.Repeat([]byte{byte(i)}, 4+8*int(i%50)), unit.Events
			}
			chain := slices.Repeat([]uint64{i}, int(1+i%90))
			if e.Time != i+1 || e.Weight != 2000 || e.Unit != want || !slices.Equal(e.Callchain[1:], chain) || !bytes.Equal(e.Fields.Raw, raw) {
				t.Fatalf("%d cores: event %d is %+v", cores, i, e)
			}
			i++
			return ""
		})
		if i != n {
			t.Errorf("%d cores gave %d events", cores, i)
		}
	}
}

func TestAnErrorFollowsWhatCameBeforeIt(t *testing.T) {
	stray := Sample(1, 2, 0x10)
	stray.ID = 99
	source := New(t, Clock(0), Faults(0)).Add(Sample(1, 1, 0x10), stray)
	source.Err = errors.New("cut off")
	engine := replay.New(source, replay.Options{})
	events := 0
	var last error
	for b, err := range engine.Batches() {
		last = err
		if err == nil {
			events += len(b.Events)
		}
	}
	if events != 1 || engine.Strays != 1 || !errors.Is(last, source.Err) {
		t.Errorf("%d events, %d strays, and then %v", events, engine.Strays, last)
	}
}

func TestAPanicInAStageIsAnError(t *testing.T) {
	broken := func(*replay.Batch) { panic("broken stage") }
	for name, options := range map[string]replay.Options{
		"ordered":  {Ordered: []replay.Stage{broken}},
		"parallel": {Parallel: []func() replay.Stage{func() replay.Stage { return broken }}},
	} {
		var last error
		for _, last = range replay.New(New(t).Add(Sample(1, 1, 0x10)), options).Batches() {
		}
		if last == nil || !strings.Contains(last.Error(), "broken stage") {
			t.Errorf("%s: %v", name, last)
		}
	}
}

func TestLeavingEarlyStopsTheReader(t *testing.T) {
	source := New(t)
	for i := range uint64(1000) {
		source.Add(Sample(1, i+1, 0x10)).Round()
	}
	read := 0
	count := func(*replay.Batch) { read++ }
	for range replay.New(source, replay.Options{Rounds: true, Ordered: []replay.Stage{count}}).Batches() {
		break
	}
	if most := 4*runtime.GOMAXPROCS(0) + 3; read > most {
		t.Errorf("read %d batches for one that was used", read)
	}
}

func TestOtherRecordsAndLabels(t *testing.T) {
	inGroup := Sample(2, 4, 0x10)
	inGroup.Cgroup = 7
	source := New(t, Clock(record.SampleCgroup)).
		Add(Comm(1, 1, "sh"), Fork(1, 2, 2, 2), &record.Cgroup{Stamp: record.Stamp{Time: 3}, CgroupID: 7, Path: "/web"}, inGroup, Sample(2, 5, 0x10))
	options := replay.Options{Cgroups: true, Records: func(t record.Type) bool { return t == record.TypeFork }}
	got := describe(t, source, options, func(e *replay.Event) string {
		cgroup, _ := e.Labels.Get(label.Cgroup)
		return fmt.Sprint(e.Other != nil, " ", e.Task.TID, " ", e.Task.Comm, " ", cgroup)
	})
	if diff := cmp.Diff([]string{"true 2 sh ", "false 2 sh /web", "false 2 sh "}, got); diff != "" {
		t.Error(diff)
	}
}

func TestALiveEngineForgets(t *testing.T) {
	const processes, gap = 3000, uint64(11 * time.Millisecond)
	source := New(t).Add(Comm(1, 1, "make"))
	for i := range uint64(processes) {
		pid, at := int32(i+2), (i+1)*gap
		source.Add(Fork(1, pid, pid, at), Map(pid, at+1, 0x1000, fmt.Sprint("/bin/", i)))
		if i%100 != 0 { // The others' exits were lost.
			source.Add(Exit(pid, pid, at+2))
		}
		source.Add(Sample(pid, at+3, 0x1100)).Round()
	}
	probes := &machine.Probes{Now: func() time.Time { return time.Time{} }, ThreadExists: func(pid, _ int32) bool { return pid == 1 }}
	var gone machine.Gone
	for b, err := range replay.New(source, replay.Options{Live: probes}).Batches() {
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range b.Events {
			if o, _ := e.Task.User.Find(e.IP); o == nil || e.Task.Comm != "make" {
				t.Fatalf("process %d was forgotten before its last sample", e.Task.PID)
			}
		}
		gone.Processes = append(gone.Processes, b.Gone.Processes...)
		gone.Objects = append(gone.Objects, b.Gone.Objects...)
	}
	// What is left is the last second's processes, and the files since the last sweep.
	if len(gone.Processes) < processes-110 || len(gone.Objects) < processes-420 {
		t.Errorf("forgot only %d processes and %d files of %d", len(gone.Processes), len(gone.Objects), processes)
	}
}
