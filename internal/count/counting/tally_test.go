package counting

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// places splits four CPUs, of which the odd ones are in socket 10 and the even ones in socket 2.
func places(t *testing.T, split result.Split) *Places {
	t.Helper()
	sysfs := fstest.MapFS{}
	for cpu, socket := range []string{"2", "10", "2", "10"} {
		dir := fmt.Sprintf("devices/system/cpu/cpu%d/topology/", cpu)
		sysfs[dir+"physical_package_id"] = &fstest.MapFile{Data: []byte(socket)}
		sysfs[dir+"core_id"] = &fstest.MapFile{Data: []byte("0")}
	}
	p, err := SplitCPUs(sysfs, []int{0, 1, 2, 3}, split, true)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// counted returns a count whose readings, one for each CPU, are a value and the percentage of the time that it ran.
func counted(spec record.Spec, readings ...[2]uint64) Count {
	c := Count{Event: Event{Spec: spec}}
	for cpu, r := range readings {
		c.Readings = append(c.Readings, perf.Reading{CPU: cpu, Thread: perf.Any, Count: perf.Count{Value: r[0], Enabled: 100, Running: r[1]}})
	}
	return c
}

func tallied(rules Rules, runs ...[]Count) string {
	tally := Tally{Rules: rules}
	for _, run := range runs {
		tally.Add(Snapshot{Counts: run, Span: time.Second})
	}
	var words []string
	for _, r := range tally.Rows() {
		value := [...]any{result.Counted: r.Value, result.NotCounted: "unknown" + r.Reason, result.NotSupported: "unsupported"}[r.State]
		words = append(words, fmt.Sprint(r.Place.Name, r.Event, "=", value))
	}
	return strings.Join(words, " ")
}

func TestTally(t *testing.T) {
	type all = []Count
	type reading = [2]uint64
	a := record.Spec{Name: "a"}
	whole := Rules{Places: places(t, result.Whole)}
	sockets := Rules{Places: places(t, result.PerSocket)}
	each := []reading{{1, 100}, {10, 100}, {2, 100}, {20, 100}}
	multiplexed := all{counted(a, reading{10, 10}, reading{10, 100})}
	units := all{
		counted(record.Spec{Name: "a", PMU: "m0"}, reading{1, 100}),
		counted(record.Spec{Name: "a", PMU: "m1"}, reading{2, 100}),
		counted(record.Spec{Name: "a", PMU: "m0"}, reading{10, 100}),
		counted(record.Spec{Name: "a", PMU: "m1"}, reading{20, 100}),
	}
	failed := Count{Event: Event{Spec: record.Spec{Name: "a", PMU: "m1"}, Err: errors.New(", for a reason")}}
	lacking := Count{Event: Event{Spec: record.Spec{Name: "b"}, Err: errors.ErrUnsupported}}
	for name, test := range map[string][2]string{
		"each CPU is scaled alone":   {tallied(whole, multiplexed), "a=110"},
		"no scale":                   {tallied(Rules{Places: whole.Places, NoScale: true}, multiplexed), "a=20"},
		"never ran":                  {tallied(whole, all{counted(a, reading{0, 0})}), "a=unknown"},
		"a run without a counter":    {tallied(whole, all{counted(a, reading{4, 100})}, all{counted(a, reading{0, 0})}, all{counted(a, reading{8, 100})}), "a=6"},
		"pools in numeric order":     {tallied(sockets, all{counted(a, each...), lacking}), "S2a=3 S2b=unsupported S10a=30 S10b=unsupported"},
		"once for each package":      {tallied(whole, all{counted(record.Spec{Name: "a", PerPackage: true, Scale: 0.5}, each...)}), "a=5.5"},
		"units merge, repeats don't": {tallied(whole, units), "a=3 a=30"},
		"a namesake without a unit":  {tallied(whole, all{units[0], counted(a, reading{5, 100})}), "a=1 a=5"},
		"no merge":                   {tallied(Rules{Places: whole.Places, NoMerge: true}, units[:2]), "a [m0]=1 a [m1]=2"},
		"part of a sum is no sum":    {tallied(whole, all{units[0], failed}), "a=unknown, for a reason"},
	} {
		if test[0] != test[1] {
			t.Errorf("%s: got %q, want %q", name, test[0], test[1])
		}
	}
}

func TestSince(t *testing.T) {
	at := func(value, enabled, running uint64) Snapshot {
		readings := []perf.Reading{{Count: perf.Count{Value: value, Enabled: enabled, Running: running}}}
		return Snapshot{Counts: []Count{
			{Event: Event{Spec: record.Spec{Name: "total"}}, Readings: readings},
			{Event: Event{Spec: record.Spec{Name: "level", Snapshot: true}}, Readings: readings},
		}}
	}
	later := at(150, 200, 150)
	rules := Rules{Places: new(Places)}
	if got, want := tallied(rules, later.Since(at(100, 100, 100)).Counts), "total=100 level=150"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got, want := tallied(rules, later.Counts), "total=200 level=150"; got != want {
		t.Errorf("the snapshot itself: got %q, want %q", got, want)
	}
}
