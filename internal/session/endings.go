package session

import (
	"cmp"
	"slices"

	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/internal/stack"
	"github.com/sideband-perf/sideband/internal/unwind"
	"github.com/sideband-perf/sideband/record"
)

// Endings counts user stacks by why they end.
type Endings [unwind.Endings]uint64

type endings struct {
	known  Endings
	walked []walked // by stack: those that take names to judge
}

type walked struct {
	samples, atLimit uint64 // that the kernel made from frame pointers
	beyondDump       uint64
}

// kernelDepth is the default of kernel.perf_event_max_stack.
const kernelDepth = 127

func (s *Session) noteEnding(id stack.ID, sample *Sample) {
	e := &s.endings
	beyondDump := sample.Ending == unwind.DumpTooSmall && s.symbols
	if sample.Ending != unwind.Unexamined && !beyondDump {
		e.known[sample.Ending]++
		return
	}
	if len(sample.Callchain) == 0 {
		return
	}
	for int(id) >= len(e.walked) {
		e.walked = append(e.walked, walked{})
	}
	if beyondDump {
		e.walked[id].beyondDump++
		return
	}
	e.walked[id].samples++
	// The chain's length is at hand, and nearly always spares the look at the stack's.
	limit := int(cmp.Or(s.source.Layout().Attrs()[sample.Event].SampleMaxStack, kernelDepth))
	if len(sample.Callchain)+1 >= limit && len(s.Stacks.Stack(id)) == limit {
		e.walked[id].atLimit++
	}
}

// Endings tells of the samples that were given to Stack. Call it once the recording is read.
func (s *Session) Endings() Endings {
	counts := s.endings.known
	if !s.symbols {
		return counts // it takes names to tell where a thread starts
	}
	judge := judge{s, make([]verdict, len(s.Stacks.Locations()))}
	for id, w := range s.endings.walked {
		if w.beyondDump > 0 {
			counts[judge.pastDump(s.Stacks.Stack(stack.ID(id)))] += w.beyondDump
		}
		if w.samples == 0 {
			continue
		}
		ending := judge.ending(s.Stacks.Stack(stack.ID(id)))
		if ending == unwind.Unclear {
			counts[unwind.TooDeep] += w.atLimit
			w.samples -= w.atLimit
		}
		counts[ending] += w.samples
	}
	counts[unwind.Unexamined] = 0
	return counts
}

// TakeEndings is Endings, and then counts afresh. Call it before Stacks is replaced.
func (s *Session) TakeEndings() Endings {
	counts := s.Endings()
	s.endings = endings{}
	return counts
}

// A judge tells from the binaries' unwind information where a walk of frame pointers went wrong.
type judge struct {
	*Session
	verdicts []verdict // by location
}

type verdict uint8

const (
	unjudged verdict = iota
	notUser
	harmless
	first     // a thread's own code begins here
	frameless // the walk misses this function's caller
	doubtful  // frameless, but it has no name and may be the C library's caller of main
)

// ending judges a stack. The C library's start-up code seldom has frame pointers, so a
// stack that reaches main or a thread's start is whole.
func (j *judge) ending(frames []stack.LocationID) unwind.Ending {
	ending, leaf := unwind.Unexamined, true
	for _, id := range frames {
		switch v := j.of(id); {
		case v == notUser:
			continue
		case ending == unwind.SkipsCaller && (v == first || v == doubtful):
			return ending
		case v == first:
			return unwind.Whole
		case v == doubtful:
			return unwind.Unclear
		case v == frameless && !leaf:
			return unwind.NoFramePointer
		case v == frameless:
			ending = unwind.SkipsCaller
		case leaf:
			ending = unwind.Unclear
		}
		leaf = false
	}
	if ending == unwind.SkipsCaller && len(frames) < j.depth {
		return unwind.NoFramePointer
	}
	return ending
}

// pastDump judges a stack that ran out of its dump. Frame pointers may have led on to
// main and its caller, which leaves out only the C library's start-up code.
func (j *judge) pastDump(frames []stack.LocationID) unwind.Ending {
	if slices.ContainsFunc(frames[max(0, len(frames)-2):], func(id stack.LocationID) bool { return j.of(id) == first }) {
		return unwind.Whole
	}
	return unwind.DumpTooSmall
}

func (j *judge) of(id stack.LocationID) verdict {
	if j.verdicts[id] == unjudged {
		j.verdicts[id] = j.verdict(j.Stacks.Locations()[id])
	}
	return j.verdicts[id]
}

func (j *judge) verdict(l stack.Location) verdict {
	switch {
	case l.Mode != record.ModeUser:
		return notUser
	case l.Object == nil || l.Object.Kind != machine.File:
		return harmless
	}
	framing := j.table(l.Object).Framing(l.Position, l.Return)
	name := j.Frame(l, false).Symbol
	switch {
	case framing == unwind.Outermost, slices.Contains([]string{"main", "__libc_start_call_main", "__libc_start_main", "start_thread"}, name):
		return first
	case framing != unwind.Frameless:
		return harmless
	case name == "" && l.Return:
		return doubtful
	}
	return frameless
}
