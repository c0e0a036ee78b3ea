// Package aggregate sums samples into histograms and call trees. Every view of a
// profile is built on it, so they all agree.
package aggregate

import (
	"cmp"
	"slices"
	"sync"

	"github.com/sideband-perf/sideband/internal/analysis/pairs"
	"github.com/sideband-perf/sideband/internal/grow"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/replay/unit"
)

// Weight is an amount of samples.
type Weight struct {
	Samples, Period uint64
}

func (w *Weight) add(other Weight) {
	w.Samples += other.Samples
	w.Period += other.Period
}

// HeavierFirst orders weights by falling period.
func HeavierFirst(a, b Weight) int { return cmp.Compare(b.Period, a.Period) }

// Context is all that tells samples apart, other than their stacks. Fields that
// a report does not need are left zero, so that fewer contexts are distinct.
type Context struct {
	Event  int
	Comm   string
	Thread *machine.Thread
	CPU    int32
	Unit   unit.Unit // of the periods
	Wait   bool      // they are time off the CPU
	Labels label.Set
}

// Cell is the sum of the samples that share a context and a stack.
type Cell struct {
	Context int32 // an index into the contexts
	Stack   stack.ID
	Weight
}

// Tally sums samples. Its size follows the distinct stacks, not the samples.
// The zero value is empty.
type Tally struct {
	Contexts []Context
	Cells    []Cell

	byContext map[Context]int32
	recent    int32
	first     []int32     // by stack: its first cell plus one
	others    pairs.Table // the cells of stacks seen in several contexts
}

// Add counts one sample, and returns the index of its cell.
func (t *Tally) Add(c Context, id stack.ID, period uint64) int32 {
	if len(t.Contexts) == 0 || t.Contexts[t.recent] != c {
		t.recent = t.context(c)
	}
	cell := t.cell(t.recent, id)
	t.Cells[cell].add(Weight{1, period})
	return cell
}

func (t *Tally) context(c Context) int32 {
	index, ok := t.byContext[c]
	if !ok {
		if t.byContext == nil {
			t.byContext = map[Context]int32{}
		}
		index = int32(len(t.Contexts))
		t.Contexts, t.byContext[c] = append(t.Contexts, c), index
	}
	return index
}

func (t *Tally) cell(context int32, id stack.ID) int32 {
	t.first = grow.To(t.first, int(id))
	fresh := int32(len(t.Cells))
	switch first := t.first[id] - 1; {
	case first < 0:
		t.first[id] = fresh + 1
	case t.Cells[first].Context == context:
		return first
	default:
		if cell := t.others.Number(context, int32(id), fresh); cell != fresh {
			return cell
		}
	}
	t.Cells = grow.Append(t.Cells, Cell{Context: context, Stack: id})
	return fresh
}

// Profile is a finished tally with its names.
type Profile struct {
	Contexts []Context
	Cells    []Cell
	Stacks   func(stack.ID) []stack.LocationID // indexes into Frames, the innermost first
	Frames   []stack.Frame

	// For the views that show addresses: each stack without its inlined frames, and where those lie.
	Addresses func(stack.ID) []stack.LocationID
	Sites     *stack.Names

	expands bool // Stacks is Addresses with the inlined frames of Sites
}

// NewProfile finishes a tally of a table's stacks, given the names of their locations. The table must change no more.
func NewProfile(t *Tally, stacks *stack.Table, names *stack.Names) *Profile {
	p := &Profile{
		Contexts: t.Contexts, Cells: t.Cells,
		Stacks: stacks.Stack, Frames: names.Frames,
		Addresses: stacks.Stack, Sites: names,
	}
	if names.Bounds != nil {
		expanded := sync.OnceValue(func() func(stack.ID) []stack.LocationID { return names.Expand(stacks) })
		p.Stacks = func(id stack.ID) []stack.LocationID { return expanded()(id) }
		p.expands = true
	}
	return p
}

// ReplaceStacks changes what Stacks and AppendStack give.
func (p *Profile) ReplaceStacks(stacks func(stack.ID) []stack.LocationID) {
	p.Stacks, p.expands = stacks, false
}

// AppendStack appends what Stacks returns. A view that reads each stack once so spares
// the copy of them all that Stacks makes for their inlined frames.
func (p *Profile) AppendStack(frames []stack.LocationID, id stack.ID) []stack.LocationID {
	if p.expands {
		return p.Sites.AppendExpanded(frames, p.Addresses(id))
	}
	return append(frames, p.Stacks(id)...)
}

// Unit returns the unit of an event's periods.
func (p *Profile) Unit(event int) unit.Unit {
	for i := range p.Contexts {
		if p.Contexts[i].Event == event {
			return p.Contexts[i].Unit
		}
	}
	return unit.Events
}

// Waits reports whether an event's periods are time off the CPU.
func (p *Profile) Waits(event int) bool {
	return slices.ContainsFunc(p.Contexts, func(c Context) bool { return c.Event == event && c.Wait })
}

// BusiestCommand returns the command that has the most samples.
func (p *Profile) BusiestCommand() (busiest string) {
	samples := map[string]uint64{}
	for _, cell := range p.Cells {
		comm := p.Contexts[cell.Context].Comm
		samples[comm] += cell.Samples
		if samples[comm] > samples[busiest] {
			busiest = comm
		}
	}
	return busiest
}
