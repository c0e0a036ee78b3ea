package stored

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func example() Round {
	count := func(name string, change func(*counting.Count)) counting.Count {
		c := counting.Count{Readings: []perf.Reading{
			{CPU: 1, Thread: perf.Any, Count: perf.Count{Value: 100, Enabled: 10, Running: 5}},
			{CPU: 3, Thread: perf.Any, Count: perf.Count{Value: 7, Enabled: 10, Running: 10}},
		}}
		c.Spec.Name, c.Source = name, counting.SourcePlain
		change(&c)
		return c
	}
	return Round{At: time.Second, Final: true, Snapshot: counting.Snapshot{Span: time.Second / 2, Counts: []counting.Count{
		count("scaled", func(c *counting.Count) { c.Spec.Scale, c.Spec.Unit = 0.5, "Joules" }),
		count("hidden", func(c *counting.Count) { c.AtLeast = "a BPF program hides hits" }),
		count("mixed", func(c *counting.Count) { c.Inexact = counting.Mixed }),
		count("absent", func(c *counting.Count) { c.Err = errors.ErrUnsupported }),
		count("spoiled", func(c *counting.Count) { c.Err = errors.New("a CPU went offline") }),
		count("probe", func(c *counting.Count) { c.Spec.Probe, c.Missed.ProbeMissed = new(record.Probe), record.Figure{N: 3} }),
		count("program", func(c *counting.Count) { c.Source, c.Program = "bpf", result.Program{ID: 9, Name: "filter"} }),
	}}}
}

func write(t testing.TB, round Round, rules counting.Rules) []byte {
	var file bytes.Buffer
	w := Writer{To: &file, Options: perfdata.Options{Pipe: true}, Rules: rules, Settings: Settings{Split: result.PerCPU}}
	if err := errors.Join(w.Write(round), w.Close()); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func read(data []byte) (rows []result.Row, err error) {
	file, err := perfdata.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	r := NewReader(file)
	for round, err := range r.Rounds() {
		if err != nil {
			return nil, err
		}
		rules, err := r.Rules(r.Settings.Split)
		if err != nil {
			return nil, err
		}
		rows = rules.Rows(round.Snapshot)
	}
	return rows, nil
}

func perCPU() counting.Rules {
	places, _ := counting.SplitLocated([]int{1, 3}, result.PerCPU, false, nil) // Nothing has to be located.
	return counting.Rules{Places: places}
}

func TestCaveatsSurvive(t *testing.T) {
	got, err := read(write(t, example(), perCPU()))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(perCPU().Rows(example().Snapshot), got); diff != "" || len(got) != 14 {
		t.Errorf("%d rows (-counted +read):\n%s", len(got), diff)
	}
}

func TestOldPerfGivesIndexesOfCPUs(t *testing.T) {
	r := Reader{cpus: []int{1, 3}, threads: []record.Thread{{TID: -1}}}
	for _, stats := range [][]record.Stat{{{CPU: 0}, {CPU: 1}}, {{CPU: 1}, {CPU: 3}}} {
		if got := r.readings(&eventState{stats: stats}); got[0].CPU != 1 || got[1].CPU != 3 {
			t.Errorf("%v became %v", stats, got)
		}
	}
}

func TestDamageNeverPanics(t *testing.T) {
	whole := write(t, example(), perCPU())
	for i := range whole {
		damaged := bytes.Clone(whole)
		damaged[i] ^= 0xff
		_, _ = read(damaged)
	}
	if _, err := read(whole[:len(whole)/2]); err == nil {
		t.Error("half of a recording was read without an error")
	}
}
