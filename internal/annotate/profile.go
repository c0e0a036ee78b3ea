// Package annotate joins a function's machine code and source with the samples that
// fell on each instruction.
package annotate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/aggregate"
	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/internal/object"
	"github.com/sideband-perf/sideband/internal/session"
	"github.com/sideband-perf/sideband/internal/stack"
	"github.com/sideband-perf/sideband/record"
)

// Weights holds an amount of samples for each event. Events past its end have none.
type Weights []aggregate.Weight

// Of returns an event's weight.
func (w Weights) Of(event int) aggregate.Weight {
	if event >= len(w) {
		return aggregate.Weight{}
	}
	return w[event]
}

// Sum returns the weight of several events together.
func (w Weights) Sum(events []int) (sum aggregate.Weight) {
	for _, event := range events {
		sum.Samples += w.Of(event).Samples
		sum.Period += w.Of(event).Period
	}
	return sum
}

func (w *Weights) add(event int, weight aggregate.Weight) {
	if missing := event + 1 - len(*w); missing > 0 {
		*w = append(*w, make(Weights, missing)...)
	}
	(*w)[event].Samples += weight.Samples
	(*w)[event].Period += weight.Period
}

// Add adds other to w.
func (w *Weights) Add(other Weights) {
	for event, weight := range other {
		w.add(event, weight)
	}
}

// Function is a symbol with its samples.
type Function struct {
	object.Symbol
	Object  string // as report's "Shared Object" column shows it
	Path    string
	Weights Weights

	generated bool         // by the kernel, at run time
	file      *object.File // nil for generated code that the recording lacks
	hits      map[uint64]Weights
}

const bpfPrefix = "bpf_prog_"

// Is reports whether the function goes by a name. That of a BPF function may lack
// the bpf_prog_TAG_ that the kernel puts before it.
func (f *Function) Is(name string) bool {
	rest, ok := strings.CutPrefix(f.Name, bpfPrefix)
	_, short, _ := strings.Cut(rest, "_")
	return f.Name == name || ok && f.generated && short == name
}

// Profile is a recording's samples by function and address.
type Profile struct {
	Functions []*Function // those that have samples
	Total     Weights     // with the samples that are in no function

	session *session.Session
}

// NewProfile sums the samples of a session that has been read to its end. It has
// functions only for the objects that keep accepts.
func NewProfile(s *session.Session, tally *aggregate.Tally, keep func(name, path string) bool) *Profile {
	type key struct {
		generated *machine.Object
		file      *object.File
		start     uint64
		name      string
	}
	p, functions := &Profile{session: s}, map[key]*Function{}
	var sampled []stack.LocationID
	weights := make([]Weights, len(s.Stacks.Locations()))
	for _, cell := range tally.Cells {
		event, id := tally.Contexts[cell.Context].Event, s.Stacks.Stack(cell.Stack)[0]
		if weights[id] == nil {
			sampled = append(sampled, id)
		}
		p.Total.add(event, cell.Weight)
		weights[id].add(event, cell.Weight)
	}
	for _, id := range sampled {
		location := s.Stacks.Locations()[id]
		if location.Object == nil || !keep(location.Object.Name, location.Object.Path) {
			continue
		}
		file, addr := s.Place(location)
		symbol, ok := symbolAt(s, location, file, addr)
		if !ok {
			continue
		}
		k := key{file: file, start: symbol.Start, name: symbol.Name}
		if kind := location.Object.Kind; kind == machine.Generated || kind == machine.Anonymous {
			k.generated = location.Object
		}
		f := functions[k]
		if f == nil {
			f = newFunction(symbol, location.Object, file)
			functions[k], p.Functions = f, append(p.Functions, f)
		}
		hits := f.hits[addr]
		hits.Add(weights[id])
		f.hits[addr] = hits
		f.Weights.Add(weights[id])
	}
	return p
}

func symbolAt(s *session.Session, l stack.Location, file *object.File, addr uint64) (object.Symbol, bool) {
	switch o := l.Object; {
	case o.Kind == machine.Generated:
		return object.Symbol{Name: o.Name, Start: o.Base, End: o.Base + o.Size}, true
	case file.HasCode():
		return file.Symbol(addr)
	}
	// The recording or a JIT may name it all the same.
	frame := s.Frame(l, false)
	return object.Symbol{Name: frame.Symbol, Start: frame.Start, End: frame.Start}, frame.Symbol != ""
}

func newFunction(symbol object.Symbol, o *machine.Object, file *object.File) *Function {
	f := &Function{Symbol: symbol, Object: o.Name, Path: o.Path, generated: o.Kind == machine.Generated, file: file, hits: map[uint64]Weights{}}
	if o.Kind == machine.Kernel {
		f.Path = o.Name
	}
	return f
}

// Hottest returns the functions that have samples of some of the events, the heaviest
// first. The first event decides, and the others break ties.
func (p *Profile) Hottest(events []int) []*Function {
	functions := slices.DeleteFunc(slices.Clone(p.Functions), func(f *Function) bool { return f.Weights.Sum(events).Samples == 0 })
	slices.SortStableFunc(functions, func(a, b *Function) int {
		for _, event := range events {
			if c := aggregate.HeavierFirst(a.Weights.Of(event), b.Weights.Of(event)); c != 0 {
				return c
			}
		}
		return cmp.Compare(a.Name, b.Name)
	})
	return functions
}

// Idle returns the functions of BPF programs under whose names no sample fell. Of a
// program that was loaded many times, it returns the first.
func (p *Profile) Idle(programs []record.BPFProgram) []*Function {
	seen := map[string]bool{}
	for _, f := range p.Functions {
		seen[f.Name] = true
	}
	var idle []*Function
	for i := range programs {
		file := p.session.Program(&programs[i])
		for _, symbol := range file.Symbols() {
			if !seen[symbol.Name] {
				seen[symbol.Name] = true
				idle = append(idle, &Function{Symbol: symbol, Object: symbol.Name, Path: symbol.Name, generated: true, file: file})
			}
		}
	}
	return idle
}
