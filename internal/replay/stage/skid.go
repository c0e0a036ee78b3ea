package stage

import (
	"slices"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/record"
)

// Functions tells how pieces of code relate. All cores call it.
type Functions interface {
	SameFunction(a, b stack.Location) bool
	// CallOf returns how far from caller, in its function, a call of callee's function returns.
	CallOf(callee, caller stack.Location) (distance int64, ok bool)
}

// skidFrames is how many frames a thread is taken to push between a sample and its interrupt, at most.
const skidFrames = 2

// skids keeps what Functions has said of pairs of locations.
type skids struct {
	numbering *stack.Locations
	relations map[[2]stack.LocationID]relation
}

const maxRelations = 1 << 16

// A relation is that of a sampled location to one in the chain.
type relation struct {
	same     bool
	examined bool // the rest is known
	called   bool
	distance int64
}

// skidded returns the stack of a precise sample. Its chain comes from the interrupt, by when
// the thread may have called or returned. So the sampled address goes where the code shows that
// it belongs. If nothing does, an unknown frame stands for its nearest callers.
func (l *locating) skidded(e *replay.Event, sampled stack.LocationID) []stack.LocationID {
	var storage [skidFrames + 1]record.Link
	near := storage[:0]
	for link := range record.Chain(e.Mode, e.Callchain) {
		if link.Mode != e.Mode || len(near) == min(len(storage), len(e.Chain)) {
			break
		}
		near = append(near, link)
	}
	for i := range near {
		if l.relation(sampled, e.Chain[i], false).same {
			return l.join(e.Chain[i+1:], sampled)
		}
	}
	near = near[:min(len(near), skidFrames)]
	for i, link := range near {
		if r := l.relation(sampled, e.Chain[i], true); r.called {
			call := record.Link{Addr: link.Addr + uint64(r.distance), Mode: link.Mode, Return: true}
			return l.join(e.Chain[i+1:], sampled, l.locator.Locate(e.Task, call))
		}
	}
	return l.join(e.Chain[len(near):], sampled, l.locator.Locate(e.Task, record.Link{Mode: e.Mode, Return: true}))
}

// join returns a stack of some inner frames and their callers, which lasts as long as the batch.
func (l *locating) join(callers []stack.LocationID, inner ...stack.LocationID) []stack.LocationID {
	l.scratch = append(append(l.scratch[:0], inner...), callers...)
	return l.batch.KeepFrames(l.scratch[:min(len(l.scratch), l.Depth)])
}

// relation looks for calls only if they are wanted, since that reads code.
func (l *locating) relation(sampled, other stack.LocationID, calls bool) relation {
	s := &l.skids
	if s.numbering != l.batch.Numbering || len(s.relations) > maxRelations {
		*s = skids{l.batch.Numbering, map[[2]stack.LocationID]relation{}}
	}
	pair := [2]stack.LocationID{sampled, other}
	r, known := s.relations[pair]
	if known && (r.examined || !calls) {
		return r
	}
	all := s.numbering.All()
	a, b := all[sampled], all[other]
	switch {
	case l.Functions == nil:
		r = relation{same: a.Near(b), examined: true}
	case calls:
		r.examined = true
		r.distance, r.called = l.Functions.CallOf(a, b)
	default:
		r.same = l.Functions.SameFunction(a, b)
	}
	s.relations[pair] = r
	return r
}

// enteredKernel returns the stack of a precise sample in user space whose interrupt came only
// after the thread had entered the kernel. The kernel's frames are no callers of it.
func (l *locating) enteredKernel(e *replay.Event, sampled stack.LocationID) []stack.LocationID {
	user := *e
	user.Callchain = e.Callchain[unwind.UserPart(e.Callchain):]
	all := l.batch.Numbering.All()
	first := slices.IndexFunc(e.Chain, func(id stack.LocationID) bool { return all[id].Mode == record.ModeUser })
	if first < 0 {
		return l.join(nil, sampled)
	}
	user.Chain = e.Chain[first:]
	return l.skidded(&user, sampled)
}
