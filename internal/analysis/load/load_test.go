package load_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/filter"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/analysis/timerange"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	. "github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/record"
)

// The addresses of /app's functions.
const (
	base                = 0x10000
	main, parse, encode = base + 8, base + FunctionSize + 8, base + 2*FunctionSize + 8
)

func app(r *Recording) *Recording {
	return r.Add(Comm(1, 1, "app")).Program(1, 2, base, "/app", "main", "parse", "encode")
}

// read returns the profile, and the notices.
func read(t *testing.T, source *Recording, request load.Request, needs load.Needs) (*load.Profile, []string) {
	t.Helper()
	var notices []string
	request.Name = "the file"
	request.Notice = func(text string) { notices = append(notices, text) }
	p, err := request.Load(source, needs)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	return p, notices
}

// cells returns a line for each cell, in their order.
func cells(p *load.Profile) (lines []string) {
	for _, cell := range p.Cells {
		names := []string{p.Contexts[cell.Context].Comm}
		for _, id := range slices.Backward(p.Stacks(cell.Stack)) {
			names = append(names, p.Frames[id].Name())
		}
		lines = append(lines, fmt.Sprint(strings.Join(names, ";"), " ", cell.Samples))
	}
	return lines
}

var stacks = load.Needs{Keys: []aggregate.Key{aggregate.Comm}, Stacks: true, Names: true}

func TestFilters(t *testing.T) {
	source := app(New(t)).Add(
		Sample(1, 10, parse, main), Sample(1, 11, parse, main), Sample(1, 12, encode, main),
		Fork(1, 2, 2, 13), Comm(2, 14, "child"), Sample(2, 15, parse, main))
	for name, c := range map[string]struct {
		filter filter.Filter
		want   []string
	}{
		"none":   {filter.Filter{}, []string{"app;main;parse 2", "app;main;encode 1", "child;main;parse 1"}},
		"comm":   {filter.Filter{Comms: filter.Names{"child": true}}, []string{"child;main;parse 1"}},
		"pid":    {filter.Filter{PIDs: []int32{1}}, []string{"app;main;parse 2", "app;main;encode 1"}},
		"symbol": {filter.Filter{Symbols: filter.Names{"encode": true}}, []string{"app;main;encode 1"}},
		"time":   {filter.Filter{Times: timerange.Ranges{{First: 11, Last: 12}}}, []string{"app;main;parse 1", "app;main;encode 1"}},
	} {
		p, _ := read(t, source, load.Request{Filter: c.filter}, stacks)
		p.Narrow(0)
		if diff := cmp.Diff(c.want, cells(p)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestAProfileIsTheSameOnAnyNumberOfCores(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	source := app(New(t))
	for i := range uint64(20000) {
		chain := make([]uint64, 1+random.IntN(6))
		for j := range chain {
			chain[j] = base + 1 + random.Uint64N(3*FunctionSize-1)
		}
		source.Add(Sample(1, 10+i, chain...))
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	want, _ := read(t, source, load.Request{}, stacks)
	runtime.GOMAXPROCS(8)
	got, _ := read(t, source, load.Request{}, stacks)
	if !slices.Equal(want.Cells, got.Cells) || !slices.Equal(want.Frames, got.Frames) || !slices.Equal(cells(want), cells(got)) {
		t.Error("eight cores give other cells or frames than one")
	}
}

func TestKindsUnitsAndLabels(t *testing.T) {
	const program, jit = 0xffffffffc0001000, 0x900000
	s := Sample(1, 10, jit+1, main)
	s.Mode, s.IP, s.Cgroup = record.ModeKernel, program, 7
	s.Callchain = append([]uint64{record.ContextKernel, program, 0xffffffff81000000}, s.Callchain...)
	fault := Sample(1, 11, main)
	fault.Event = 1
	source := app(New(t, Clock(record.SampleCgroup), Faults(0))).Add(
		&record.Ksymbol{Addr: program, Len: 16, Name: "bpf_prog_0100000000000000_hot"},
		&record.Cgroup{CgroupID: 7, Path: "/web"}, Map(1, 3, jit, "//anon"), s, fault)
	p, _ := read(t, source, load.Request{}, load.Needs{Stacks: true, Labels: true})
	var kinds []stack.Kind
	for _, id := range p.Stacks(p.Cells[0].Stack) {
		kinds = append(kinds, p.Frames[id].Kind)
	}
	if want := []stack.Kind{stack.BPF, stack.Kernel, stack.JIT, stack.User}; !slices.Equal(kinds, want) {
		t.Errorf("the kinds are %v, want %v", kinds, want)
	}
	if p.Unit(0) != unit.Nanoseconds || p.Unit(1) != unit.Events {
		t.Errorf("the units are %v and %v", p.Unit(0), p.Unit(1))
	}
	if cgroup, _ := p.Contexts[0].Labels.Get(label.Cgroup); cgroup != "/web" {
		t.Errorf("the cgroup is %q", cgroup)
	}
}

func TestNotices(t *testing.T) {
	cut := Sample(1, 10, parse)
	cut.Callchain = unwind.Mark(cut.Callchain, unwind.NoInformation)
	for want, source := range map[string]*Recording{
		"the file has no samples":             app(New(t)),
		"100.0% of the 1 user stacks are cut": app(New(t)).Add(cut),
		"lost at least 3":                     app(New(t)).Add(&record.Lost{Stamp: record.Stamp{Time: 5}, ID: 1, Count: 3}),
		"no symbols for /no/such/file":        New(t).Add(Map(1, 1, base, "/no/such/file"), Sample(1, 2, main)),
	} {
		if _, notices := read(t, source, load.Request{}, stacks); !strings.Contains(strings.Join(notices, "\n"), want) {
			t.Errorf("want %q in %q", want, notices)
		}
	}
}

func TestWarningsComeInTheOrderOfTheRecording(t *testing.T) {
	source := New(t)
	var want []string
	for i := range uint64(3000) {
		path := fmt.Sprint("/no/such/", 3000-i)
		source.Add(Map(1, 2*i+1, base, path), Sample(1, 2*i+2, main))
		want = append(want, path)
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	_, notices := read(t, source, load.Request{}, load.Needs{Names: true})
	if !slices.EqualFunc(notices, want, func(notice, path string) bool { return strings.Contains(notice, path+":") }) {
		t.Errorf("%d notices, starting with %q", len(notices), notices[:2])
	}
}
