package script

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/stored"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func TestCaveatsOfCountsAreTold(t *testing.T) {
	readings := []perf.Reading{{CPU: 0, Thread: perf.Any, Count: perf.Count{Value: 77, Enabled: 1, Running: 1}}}
	round := stored.Round{Final: true, Snapshot: counting.Snapshot{Counts: []counting.Count{
		{Event: counting.Event{Spec: record.Spec{Name: "plain"}}, Readings: readings},
		{Event: counting.Event{Spec: record.Spec{Name: "hidden"}, AtLeast: "hits are hidden"}, Readings: readings},
		{Event: counting.Event{Spec: record.Spec{Name: "mixed"}, Inexact: "a switch is missing"}, Readings: readings},
	}}}
	var file, out bytes.Buffer
	w := stored.Writer{To: &file, Options: perfdata.Options{Pipe: true}}
	check(t, errors.Join(w.Write(round), w.Close()))
	stderr, status := scriptWith(&file, &out, "-i", "-")
	const want = "sideband: the count of hidden is a lower bound: hits are hidden\n" +
		"sideband: the count of mixed is inexact: a switch is missing\n"
	if status != 0 || stderr != want || strings.Count(out.String(), " 77 ") != 3 {
		t.Errorf("status %d\n%s%s", status, &out, stderr)
	}
}
