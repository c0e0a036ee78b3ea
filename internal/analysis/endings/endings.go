// Package endings counts user stacks by why they end, so that a profile can say how many are cut short.
package endings

import (
	"cmp"
	"slices"

	"github.com/sideband-perf/sideband/internal/grow"
	"github.com/sideband-perf/sideband/internal/parallel"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/names"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/record"
)

// Counts has the number of user stacks for each ending.
type Counts [unwind.Endings]uint64

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	for ending, n := range other {
		c[ending] += n
	}
}

// Counter counts the samples of a table's stacks. The zero value is empty, and knows only
// the endings that the unwinder gave.
type Counter struct {
	// Names, if set, lets it find where a walk of frame pointers went wrong.
	Names *names.Namer
	// Depth is the most frames that were kept of a stack; 0 for all.
	Depth int
	// With Marks, Cut says of each stack whether it is cut short, once Take has run. It ends at the last that is.
	Marks bool
	Cut   []bool

	// Frames, if set, has the names of the locations that Take is given, which spares finding them again.
	Frames []stack.Frame

	known   Counts
	unknown [clues][]uint64 // by stack: the samples whose ending takes names to tell
}

// A clue is what is known of such an ending.
type clue int

const (
	beyondDump clue = iota
	undescribed
	atLimit // the kernel made it from frame pointers, and it has as many frames as that allows
	walked  // likewise, with fewer
	clues
)

// kernelDepth is the default of kernel.perf_event_max_stack.
const kernelDepth = 127

// Add counts a sample, given the id of its stack.
func (c *Counter) Add(b *replay.Batch, e *replay.Event, id stack.ID) {
	found := walked
	switch {
	case e.Ending == unwind.DumpTooSmall && c.Names != nil:
		found = beyondDump
	case e.Ending == unwind.NoInformation && c.Names != nil:
		found = undescribed
	case e.Ending != unwind.Unexamined:
		c.known[e.Ending]++
		c.mark(id, e.Ending)
		return
	case c.Names == nil:
		return
	case len(e.Frames) == int(cmp.Or(b.Attrs[e.Index].SampleMaxStack, kernelDepth)):
		found = atLimit
	}
	if len(e.Callchain) > 0 {
		c.unknown[found] = grow.To(c.unknown[found], int(id))
		c.unknown[found][id]++
	}
}

func (c *Counter) mark(id stack.ID, e unwind.Ending) {
	if !c.Marks || e == unwind.Whole || int(id) < len(c.Cut) && c.Cut[id] || !Cuts(e) {
		return
	}
	for int(id) >= len(c.Cut) {
		c.Cut = append(c.Cut, false)
	}
	c.Cut[id] = true
}

// Take returns the counts, given the stacks and their locations, and starts afresh.
func (c *Counter) Take(stacks *stack.Table, locations []stack.Location) Counts {
	counts := c.known
	x := NewExaminer(c.Names, c.Depth)
	x.frames = c.Frames
	if len(c.unknown[walked])+len(c.unknown[atLimit]) > 0 {
		x.findAllRoles(locations)
	}
	examiners := [clues]func([]stack.LocationID, []stack.Location) unwind.Ending{
		beyondDump: x.pastDump, undescribed: x.pastInformation, atLimit: x.walkToLimit, walked: x.walk,
	}
	for found, examine := range examiners {
		for id, samples := range c.unknown[found] {
			if samples > 0 {
				ending := examine(stacks.Stack(stack.ID(id)), locations)
				counts[ending] += samples
				c.mark(stack.ID(id), ending)
			}
		}
	}
	counts[unwind.Unexamined] = 0
	c.known, c.unknown = Counts{}, [clues][]uint64{}
	return counts
}

// Examiner tells from the binaries' unwind information where a walk of frame pointers went wrong.
type Examiner struct {
	names  *names.Namer
	depth  int
	roles  []role        // by location
	frames []stack.Frame // likewise, or nil
}

// NewExaminer returns an examiner of stacks that share a numbering of locations, and were cut to a depth.
func NewExaminer(n *names.Namer, depth int) *Examiner { return &Examiner{names: n, depth: depth} }

// Ending returns why one sample's user stack ends, for a sink that keeps no stacks.
func (x *Examiner) Ending(b *replay.Batch, e *replay.Event) unwind.Ending {
	switch {
	case e.Ending == unwind.DumpTooSmall:
		return x.pastDump(e.Frames, b.Locations)
	case e.Ending == unwind.NoInformation:
		return x.pastInformation(e.Frames, b.Locations)
	case e.Ending != unwind.Unexamined || len(e.Callchain) == 0:
		return e.Ending
	case len(e.Frames) == int(cmp.Or(b.Attrs[e.Index].SampleMaxStack, kernelDepth)):
		return x.walkToLimit(e.Frames, b.Locations)
	}
	return x.walk(e.Frames, b.Locations)
}

// Unwound returns the ending that a report would count for a sample that was unwound. Unlike
// an Examiner it remembers nothing, so the numbering of locations may change between calls.
func Unwound(n *names.Namer, b *replay.Batch, e *replay.Event) unwind.Ending {
	if e.Ending != unwind.DumpTooSmall && e.Ending != unwind.NoInformation {
		return e.Ending
	}
	var frames []stack.LocationID
	var locations []stack.Location
	for i, id := range e.Frames[max(0, len(e.Frames)-2):] { // Only the outermost two tell.
		frames = append(frames, stack.LocationID(i))
		locations = append(locations, b.Locations[id])
	}
	x := NewExaminer(n, 0)
	if e.Ending == unwind.DumpTooSmall {
		return x.pastDump(frames, locations)
	}
	return x.pastInformation(frames, locations)
}

// A role is what a frame means to a walk of frame pointers.
type role uint8

const (
	notYetKnown role = iota
	notUser
	harmless
	generated // harmless, and made at run time
	first     // a thread's own code begins here
	frameless // the walk misses this function's caller
	doubtful  // frameless, but it has no name and may be the C library's caller of main
)

// walk examines a stack that the kernel made. The C library's start-up code seldom has
// frame pointers, so a stack that reaches main or a thread's start is whole.
func (x *Examiner) walk(frames []stack.LocationID, locations []stack.Location) unwind.Ending {
	ending, leaf := unwind.Unexamined, true
	for _, id := range frames {
		switch r := x.roleOf(id, locations); {
		case r == notUser:
			continue
		case ending == unwind.SkipsCaller && (r == first || r == doubtful):
			return ending
		case r == first:
			return unwind.Whole
		case r == doubtful:
			return unwind.Unclear
		case r == frameless && !leaf:
			return unwind.NoFramePointer
		case r == frameless:
			ending = unwind.SkipsCaller
		case leaf:
			ending = unwind.Unclear
		}
		leaf = false
	}
	if ending == unwind.SkipsCaller && (x.depth == 0 || len(frames) < x.depth) {
		return unwind.NoFramePointer
	}
	return ending
}

// walkToLimit is walk for a stack that has as many frames as the kernel allows. Unless a
// caller lacks frame pointers, it is the limit that ended it.
func (x *Examiner) walkToLimit(frames []stack.LocationID, locations []stack.Location) unwind.Ending {
	ending := x.walk(frames, locations)
	leaf := slices.IndexFunc(frames, func(id stack.LocationID) bool { return x.roleOf(id, locations) != notUser })
	isFrameless := func(id stack.LocationID) bool { return x.roleOf(id, locations) == frameless }
	if ending == unwind.Unclear || ending == unwind.NoFramePointer && !slices.ContainsFunc(frames[leaf+1:], isFrameless) {
		return unwind.TooDeep
	}
	return ending
}

// pastInformation examines a stack that ends in undescribed code. That is often a C library's
// start-up code, as in musl, and then nothing is missing.
func (x *Examiner) pastInformation(frames []stack.LocationID, locations []stack.Location) unwind.Ending {
	if x.pastDump(frames, locations) == unwind.Whole {
		return unwind.Whole
	}
	if len(frames) > 0 && x.roleOf(frames[len(frames)-1], locations) == generated {
		return unwind.GeneratedCode
	}
	return unwind.NoInformation
}

// pastDump examines a stack that ran out of its dump. Frame pointers may have led on to
// main and its caller, which leaves out only the C library's start-up code.
func (x *Examiner) pastDump(frames []stack.LocationID, locations []stack.Location) unwind.Ending {
	for _, id := range frames[max(0, len(frames)-2):] {
		if x.roleOf(id, locations) == first {
			return unwind.Whole
		}
	}
	return unwind.DumpTooSmall
}

// findAllRoles does on all cores what walks through nearly every location would do on one.
func (x *Examiner) findAllRoles(locations []stack.Location) {
	const perCore = 1024
	x.roles = make([]role, len(locations))
	order := stack.ByPosition(locations)
	parallel.Ranges(len(locations), perCore, func(first, end int) {
		for _, id := range order[first:end] {
			x.roles[id] = x.role(id, locations[id])
		}
	})
}

func (x *Examiner) roleOf(id stack.LocationID, locations []stack.Location) role {
	if int(id) >= len(x.roles) {
		x.roles = append(x.roles, make([]role, len(locations)-len(x.roles))...)
	}
	if x.roles[id] == notYetKnown {
		x.roles[id] = x.role(id, locations[id])
	}
	return x.roles[id]
}

func (x *Examiner) role(id stack.LocationID, l stack.Location) role {
	switch {
	case l.Mode != record.ModeUser:
		return notUser
	case l.Object != nil && l.Object.Kind == machine.Anonymous:
		return generated
	case l.Object == nil || l.Object.Kind != machine.File:
		return harmless
	}
	framing := x.names.Framing(l)
	name := x.symbol(id, l)
	starters := []string{
		"main", "__libc_start_call_main", "__libc_start_main", "start_thread",
		"libc_start_main_stage2",                             // musl's
		"__start_context", "__startcontext", "make_fcontext", // those of fibers
	}
	switch {
	case framing == unwind.Outermost, slices.Contains(starters, name):
		return first
	case framing != unwind.Frameless:
		return harmless
	case (name == "" || object.IsPlaceholder(name)) && l.Return:
		return doubtful
	}
	return frameless
}

func (x *Examiner) symbol(id stack.LocationID, l stack.Location) string {
	if x.frames != nil {
		return x.frames[id].Symbol
	}
	return x.names.Frame(l, names.Detail{Symbols: true}).Symbol
}
