package aggregate

import (
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/pairs"
	"github.com/sideband-perf/sideband/internal/grow"
	"github.com/sideband-perf/sideband/internal/replay/stack"
)

// Own returns the index in a stack of the function that its samples belong to. As in
// perf, that is the innermost one that was not inlined.
func (p *Profile) Own(locations []stack.LocationID) int32 {
	own := int32(0)
	for int(own) < len(locations)-1 && p.Frames[locations[own]].Kind == stack.Inlined {
		own++
	}
	return own
}

// Function is a frame of a path. All the code of an object that has no symbol is one
// function, named after the object in brackets.
type Function struct {
	Name, Object string
	Kind         stack.Kind
	Start        uint64 // tells namesakes apart; 0 where the name is enough
}

func pathFunction(f *stack.Frame) Function {
	out := Function{Name: f.Symbol, Object: f.Object, Kind: f.Kind, Start: functionOf(f).start}
	if f.Symbol == "" {
		out.Name, out.Start = f.Object, 0
		if !strings.HasPrefix(f.Object, "[") {
			out.Name = "[" + f.Object + "]"
		}
	}
	return out
}

// Functions returns a profile's functions, and the index of each frame's.
func (p *Profile) Functions() (functions []Function, byFrame []int32) {
	byFrame, firsts := classifyFunctions(p.Frames, pathFunction, nil)
	functions = make([]Function, len(firsts))
	for i, first := range firsts {
		functions[i] = pathFunction(&p.Frames[first])
	}
	return functions, byFrame
}

// Step is a function at the end of one path of calls.
type Step struct {
	Caller   int32 // an earlier step, or -1
	Function int32
}

// Trie is a call tree without weights. The zero value is empty.
type Trie struct {
	Steps []Step

	// byStep has the steps that do not directly follow their caller, which are few.
	byStep pairs.Table
}

// Step returns the index of a step, which it adds if it is new.
func (t *Trie) Step(s Step) int32 {
	fresh, next := int32(len(t.Steps)), s.Caller+1
	if next < fresh {
		if t.Steps[next] == s {
			return next
		}
		if id := t.byStep.Number(s.Caller, s.Function, fresh); id != fresh {
			return id
		}
	}
	t.Steps = grow.Append(t.Steps, s)
	return fresh
}

// Reset empties the tree, and keeps its storage.
func (t *Trie) Reset() {
	t.Steps = t.Steps[:0]
	t.byStep.Reset()
}

// Paths is the whole call tree of one or more profiles. The zero value is empty.
type Paths struct {
	Trie
	Functions []Function

	byFunction map[Function]int32
}

// A PathAdder adds the stacks of one profile to Paths, one at a time.
type PathAdder struct {
	paths     *Paths
	profile   *Profile
	commands  bool
	own       []Function         // by class
	classes   []int32            // by frame
	functions []int32            // by class, plus one
	roots     []int32            // by context, plus one
	frames    []stack.LocationID // scratch
}

// Adder returns an adder of a profile's stacks. With commands, each path starts at its context's command.
func (t *Paths) Adder(p *Profile, commands bool) *PathAdder {
	a := &PathAdder{paths: t, profile: p, commands: commands, roots: make([]int32, len(p.Contexts))}
	a.own, a.classes = p.Functions()
	if t.byFunction == nil {
		t.byFunction = make(map[Function]int32, len(a.own))
	}
	t.Functions = slices.Grow(t.Functions, len(a.own)+len(p.Contexts))
	a.functions = make([]int32, len(a.own))
	return a
}

// Add returns the step at which a cell's stack ends. A mark, unless nil, stands as the caller of its outermost frame.
func (a *PathAdder) Add(cell Cell, mark *Function) int32 {
	t := a.paths
	if a.commands && a.roots[cell.Context] == 0 {
		command := Function{Name: a.profile.Contexts[cell.Context].Comm, Kind: stack.Command}
		a.roots[cell.Context] = 1 + t.Step(Step{-1, t.function(command)})
	}
	at := a.roots[cell.Context] - 1
	if mark != nil {
		at = t.Step(Step{at, t.function(*mark)})
	}
	a.frames = a.profile.AppendStack(a.frames[:0], cell.Stack)
	for _, location := range slices.Backward(a.frames) {
		class := a.classes[location]
		if a.functions[class] == 0 {
			a.functions[class] = 1 + t.function(a.own[class])
		}
		at = t.Step(Step{at, a.functions[class] - 1})
	}
	return at
}

func (t *Paths) function(f Function) int32 {
	id, ok := t.byFunction[f]
	if !ok {
		id = int32(len(t.Functions))
		t.Functions, t.byFunction[f] = append(t.Functions, f), id
	}
	return id
}
