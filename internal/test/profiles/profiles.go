// Package profiles makes profiles from lines of text, for direct tests of aggregation and the views.
package profiles

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/test/synthetic"
)

// Base is the address of the first function. A stack's addresses lie 8 bytes into their functions.
const Base = 0x10000

type line struct {
	comm           string
	functions      []string
	samples, event int
	period         uint64
}

func parse(t testing.TB, text string) line {
	t.Helper()
	l := line{period: 1000}
	var stack string
	fields := []any{&stack, &l.samples, &l.period, &l.event}
	if _, err := fmt.Sscan(text, fields[:len(strings.Fields(text))]...); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	names := strings.Split(stack, ";")
	l.comm, l.functions = names[0], names[1:]
	return l
}

// Recording takes lines of the form "COMMAND;CALLER;CALLEE SAMPLES [PERIOD [EVENT]]". The period
// is 1000 unless given. Event 0 is cpu-clock, and 1 is page-faults. Each command is a process of
// /app, numbered from 1, and the samples are a millisecond apart from the first second on.
func Recording(t testing.TB, texts ...string) *synthetic.Recording {
	t.Helper()
	var lines []line
	var functions, comms []string
	for _, text := range texts {
		l := parse(t, text)
		lines = append(lines, l)
		comms = appendNew(comms, l.comm)
		functions = appendNew(functions, l.functions...)
	}
	r := synthetic.New(t, synthetic.Clock(0), synthetic.Faults(0)).Program(1, 1, Base, "/app", functions...)
	for i, comm := range comms {
		pid := int32(i) + 1
		if pid > 1 {
			r.Add(synthetic.Fork(1, pid, pid, 2))
		}
		r.Add(synthetic.Comm(pid, 2, comm))
	}
	time := uint64(1e9)
	for _, l := range lines {
		var chain []uint64
		for _, name := range slices.Backward(l.functions) {
			chain = append(chain, Base+uint64(slices.Index(functions, name))*synthetic.FunctionSize+8)
		}
		for range l.samples {
			s := synthetic.Sample(int32(slices.Index(comms, l.comm))+1, time, chain...)
			s.Event, s.ID = l.event, uint64(l.event)+1
			s.Period = l.period
			r.Add(s)
			time += 1e6
		}
	}
	return r
}

func appendNew(list []string, names ...string) []string {
	for _, name := range names {
		if !slices.Contains(list, name) {
			list = append(list, name)
		}
	}
	return list
}

// Of returns the profile of [Recording]'s lines, with all that any view tells apart.
func Of(t testing.TB, lines ...string) *load.Profile {
	t.Helper()
	keys := []aggregate.Key{aggregate.Comm, aggregate.TID, aggregate.CPU}
	p, err := load.Request{}.Load(Recording(t, lines...), load.Needs{Keys: keys, Stacks: true, Names: true, Moments: true, Timeline: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	return p
}
