// Package annotate joins a function's machine code and source with the samples that
// fell on each instruction.
package annotate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/names"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/symbol/bpfname"
	"github.com/sideband-perf/sideband/internal/symbol/object"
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
	BPF     bool // it is a function of a BPF program

	generated bool            // by the kernel, at run time
	file      *object.File    // nil for generated code that the recording lacks
	hits      []hit           // An address may have several.
	loaded    *machine.Object // where it had samples; nil if it had none
}

// A hit is the samples of one location.
type hit struct {
	addr uint64
	Weights
}

// Is reports whether the function goes by a name. That of a BPF function may lack
// the bpf_prog_TAG_ that the kernel puts before it.
func (f *Function) Is(name string) bool {
	symbol, _ := bpfname.Parse(f.Name)
	return f.Name == name || f.BPF && symbol.Name == name || f.isJavaScript(name)
}

// isJavaScript reports whether the function has a name, followed by its file, line and column.
func (f *Function) isJavaScript(name string) bool {
	place, named := strings.CutPrefix(f.Name, name+" ")
	return named && f.loaded != nil && f.loaded.Kind == machine.Anonymous && strings.TrimRight(place, "0123456789:") != place
}

// Profile is a recording's samples by function and address.
type Profile struct {
	Functions []*Function // those that have samples
	Total     Weights     // with the samples that are in no function

	names *names.Namer
}

// NewProfile sums a profile's samples by instruction. It has functions only for the objects that keep accepts.
func NewProfile(n *names.Namer, samples *aggregate.Profile, keep func(name, path string) bool) *Profile {
	type key struct {
		generated *machine.Object
		file      *object.File
		start     uint64
		name      string
	}
	p := &Profile{names: n}
	functions := map[key]*Function{}
	sampled, weights := p.sum(samples)
	for i, id := range sampled {
		location := samples.Sites.Locations[id]
		if location.Object == nil || !keep(location.Object.Name, location.Object.Path) {
			continue
		}
		file, addr := n.Place(location)
		symbol, ok := symbolAt(n, location, file, addr)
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
			functions[k] = f
			p.Functions = append(p.Functions, f)
		}
		f.hits = append(f.hits, hit{addr, weights[i]})
		f.Weights.Add(weights[i])
	}
	return p
}

// sum adds up the total, and returns the sampled locations and their weights.
func (p *Profile) sum(samples *aggregate.Profile) (sampled []stack.LocationID, weights []Weights) {
	places := make([]int32, len(samples.Sites.Locations)) // in sampled, plus one
	weights = make([]Weights, 0, min(len(places), len(samples.Cells)))
	for _, cell := range samples.Cells {
		event := samples.Contexts[cell.Context].Event
		id := samples.Addresses(cell.Stack)[0]
		if places[id] == 0 {
			sampled, weights = append(sampled, id), append(weights, nil)
			places[id] = int32(len(sampled))
		}
		p.Total.add(event, cell.Weight)
		weights[places[id]-1].add(event, cell.Weight)
	}
	return sampled, weights
}

func symbolAt(n *names.Namer, l stack.Location, file *object.File, addr uint64) (object.Symbol, bool) {
	switch o := l.Object; {
	case o.Kind == machine.Generated:
		return object.Symbol{Name: o.Name, Start: o.Base, End: o.Base + o.Size}, true
	case o.Kind == machine.Language:
		return object.Symbol{Name: o.Function.Name, Start: o.Base, End: o.Base}, true
	case file.HasCode():
		return file.Symbol(addr)
	}
	// The recording or a JIT may name it all the same.
	frame := n.Frame(l, names.Detail{Symbols: true})
	return object.Symbol{Name: frame.Symbol, Start: frame.Start, End: frame.Start}, frame.Symbol != ""
}

func newFunction(symbol object.Symbol, o *machine.Object, file *object.File) *Function {
	f := &Function{
		Symbol: symbol, Object: o.Name, Path: o.Path, BPF: o.IsBPFProgram(),
		generated: o.Kind == machine.Generated, file: file,
	}
	f.loaded = o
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
		file := p.names.Program(&programs[i])
		for _, symbol := range file.Symbols() {
			if !seen[symbol.Name] {
				seen[symbol.Name] = true
				idle = append(idle, &Function{Symbol: symbol, Object: symbol.Name, Path: symbol.Name, BPF: true, generated: true, file: file})
			}
		}
	}
	return idle
}
