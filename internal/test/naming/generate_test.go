package naming

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// weight is what a view gives a function.
type weight struct{ Samples, Period uint64 }

// weights has, by function, its own weight and that with all that it calls.
type weights struct{ Self, Total map[string]weight }

func newWeights() weights { return weights{map[string]weight{}, map[string]weight{}} }

// add takes a stack with the innermost function first, in which none repeats.
func (w weights) add(stack []string, samples, period uint64) {
	addTo := func(sums map[string]weight, name string) {
		sums[name] = weight{sums[name].Samples + samples, sums[name].Period + period}
	}
	addTo(w.Self, stack[0])
	for _, name := range stack {
		addTo(w.Total, name)
	}
}

// A generator makes up a machine's history, and keeps the true weights for each event.
type generator struct {
	*synthetic.Recording
	random  *rand.Rand
	grouped bool
	now     uint64
	threads []*thread
	truth   []weights
}

type thread struct {
	*process
	tid    int32
	counts [2]uint64
}

type process struct {
	pid  int32
	born uint64
	code map[uint64]string // by address
	jits uint64            // the functions that it has generated
}

// All programs lie at one address, and so do all JITs. Ids are few, so they are soon reused.
const programBase, jitBase, maxID = 0x400000, 0x7f000000, 12

var eventNames = []string{"cpu-clock", "task-clock"}

func generate(t *testing.T, seed uint64) *generator {
	t.Helper()
	g := &generator{random: rand.New(rand.NewPCG(seed, 0)), grouped: seed%2 == 1, now: 10}
	events := []perfdata.Event{synthetic.Clock(0), synthetic.Clock(0)}
	for i := range events {
		events[i].Name = eventNames[i]
		a := &events[i].Attr
		a.Config = uint64(i)
		a.Flags |= record.FlagInherit
		if g.grouped {
			a.SampleType |= record.SampleRead
			a.ReadFormat = record.FormatGroup | record.FormatID
		}
		g.truth = append(g.truth, newWeights())
	}
	g.Recording = synthetic.New(t, events...)
	g.threads = []*thread{{process: &process{pid: 1}, tid: 1}}
	g.exec(g.threads[0])
	for range 400 {
		g.now += 1000
		g.step(g.threads[g.random.IntN(len(g.threads))])
	}
	g.Round()
	return g
}

func (g *generator) step(t *thread) {
	others := func(other *thread) bool { return other != t && other.process == t.process }
	alone := !slices.ContainsFunc(g.threads, others)
	switch choice := g.random.IntN(30); {
	case choice < 3:
		g.fork(t, choice == 0)
	case choice == 3 && alone:
		g.exec(t)
	case choice == 4 || choice == 5:
		g.compile(t)
	case (choice == 6 || choice == 7) && t.tid != 1 && (alone || t.tid != t.pid):
		g.Add(synthetic.Exit(t.pid, t.tid, g.now))
		g.threads = slices.DeleteFunc(g.threads, func(other *thread) bool { return other == t })
	case choice == 8:
		g.Round()
	default:
		g.sample(t)
	}
}

func (g *generator) fork(parent *thread, asThread bool) {
	id := 2 + g.random.Int32N(maxID)
	if slices.ContainsFunc(g.threads, func(t *thread) bool { return t.tid == id }) {
		return
	}
	child := &thread{process: parent.process, tid: id}
	if !asThread {
		child.process = &process{pid: id, born: g.now, code: maps.Clone(parent.code)}
	}
	g.Add(synthetic.Fork(parent.pid, child.pid, id, g.now))
	g.threads = append(g.threads, child)
}

func (g *generator) exec(t *thread) {
	program := fmt.Sprint("app", g.random.IntN(3))
	comm := synthetic.Comm(t.pid, g.now, program)
	comm.Exec = true
	t.code = map[uint64]string{}
	var functions []string
	for i := range uint64(5) {
		functions = append(functions, fmt.Sprint("fn_", program, "_", i))
		t.code[programBase+i*synthetic.FunctionSize] = functions[i]
	}
	g.Add(comm).Program(t.pid, g.now+1, programBase, "/"+program, functions...)
}

// compile adds a function to a process's map. It covers what the process has inherited at that address.
func (g *generator) compile(t *thread) {
	addr := jitBase + t.jits*synthetic.FunctionSize
	t.jits++
	t.code[addr] = fmt.Sprint("fn_jit_", g.now)
	m := synthetic.Map(t.pid, g.now, addr, "//anon")
	m.Len = synthetic.FunctionSize
	g.Add(m)
	g.Header().Symbols = append(g.Header().Symbols, perfdata.Symbols{
		Source: perfdata.FromPerfMap, PID: t.pid, Inode: perfdata.Inode{Generation: max(t.born, 1)},
		List: []perfdata.Symbol{{Name: t.code[addr], Start: addr, End: addr + m.Len}},
	})
}

func (g *generator) sample(t *thread) {
	starts := slices.Sorted(maps.Keys(t.code))
	var chain []uint64
	var stack []string
	for _, i := range g.random.Perm(len(starts))[:1+g.random.IntN(4)] {
		chain = append(chain, starts[i]+1+g.random.Uint64N(8))
		stack = append(stack, t.code[starts[i]])
	}
	period := func() uint64 { return (1 + g.random.Uint64N(3)) * uint64(time.Millisecond) }
	s := synthetic.Sample(t.pid, g.now, chain...)
	s.TID, s.Period = t.tid, period()
	if g.grouped {
		for event := range t.counts {
			counted := period()
			t.counts[event] += counted
			s.Readout.Values = append(s.Readout.Values, record.Value{ID: uint64(event + 1), Count: t.counts[event]})
			g.truth[event].add(stack, 1, counted)
		}
	} else {
		s.Event = g.random.IntN(len(g.truth))
		g.truth[s.Event].add(stack, 1, s.Period)
	}
	g.Add(s)
}
