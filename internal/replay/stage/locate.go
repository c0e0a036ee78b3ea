package stage

import (
	"math"
	"sync"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/record"
)

// Locating says how addresses become locations. All cores call its functions.
type Locating struct {
	// Depth is the most frames to keep of each stack; 0 for all. With 1, no Chain is made.
	Depth int
	// Limit, if set, is for a sink that keeps no ids, and whose memory must not grow. Past
	// that many locations the numbering starts afresh: see [replay.Batch.Numbering].
	Limit int
	// CodeTime, if set, is [stack.Locator.CodeTime], given the sample's time by
	// CLOCK_MONOTONIC. It is not called for samples by another clock.
	CodeTime func(l stack.Location, monotonic uint64) uint64
	// Functions, if set, helps to fit the address of a precise sample to its chain.
	Functions Functions
	// Found, if set, is told of each location that is new.
	Found func(stack.Location)
}

// Locate is a parallel stage that gives each sample its Frames and its Chain.
func Locate(options Locating) func() replay.Stage {
	if options.Depth <= 0 {
		options.Depth = math.MaxInt
	}
	shared := &numbering{limit: options.Limit, current: new(stack.Locations)}
	return func() replay.Stage {
		l := &locating{Locating: options, numbering: shared, locator: new(stack.Locator)}
		l.locator.Found = options.Found
		if options.CodeTime != nil {
			l.locator.CodeTime = l.codeTime
		}
		return l.process
	}
}

// numbering is the locations that all cores share.
type numbering struct {
	limit   int
	mu      sync.Mutex
	current *stack.Locations
}

func (n *numbering) get() *stack.Locations {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.limit > 0 && len(n.current.All()) > n.limit {
		n.current = new(stack.Locations)
	}
	return n.current
}

type locating struct {
	Locating
	numbering *numbering
	locator   *stack.Locator
	batch     *replay.Batch
	event     *replay.Event // the one that is being located
	scratch   []stack.LocationID
	skids     skids
}

func (l *locating) process(b *replay.Batch) {
	b.Numbering = l.numbering.get()
	l.locator.Use(b.Numbering)
	l.locator.AllJITs = l.CodeTime != nil && replay.AnyMonotonic(b.Attrs)
	l.batch = b
	for i := range b.Events {
		if e := &b.Events[i]; e.Other == nil {
			l.locate(e)
		}
	}
	b.Locations = b.Numbering.All()
}

func (l *locating) locate(e *replay.Event) {
	l.event = e
	sampled := l.locator.Locate(e.Task, record.Link{Addr: e.IP, Mode: e.Mode})
	ids := append(l.scratch[:0], sampled)
	interrupted := record.ModeUnknown // the mode in which the chain starts
	if l.Depth > 1 {
		for link := range record.Chain(e.Mode, e.Callchain) {
			if len(ids) == 1 {
				interrupted = link.Mode
			}
			ids = append(ids, l.locator.Locate(e.Task, link))
			if len(ids) > l.Depth {
				break
			}
		}
	}
	l.scratch = ids
	ids = l.batch.KeepFrames(ids)
	e.Chain = ids[1:]
	switch {
	case len(e.Chain) > 0 && e.Chain[0] == sampled:
		e.Frames = e.Chain
	case len(e.Chain) > 0 && interrupted == e.Mode:
		e.Frames = l.skidded(e, sampled)
	case interrupted == record.ModeKernel && e.Mode == record.ModeUser:
		e.Frames = l.enteredKernel(e, sampled)
	default:
		e.Frames = ids[:min(len(ids), l.Depth)]
	}
}

func (l *locating) codeTime(location stack.Location) uint64 {
	time := monotonicTime(&l.batch.Attrs[l.event.Index], l.event)
	if time == 0 {
		return 0
	}
	return l.CodeTime(location, time)
}

// monotonicTime returns a sample's time by CLOCK_MONOTONIC, or 0 if its event has another clock.
func monotonicTime(attr *record.Attr, e *replay.Event) uint64 {
	if !replay.IsMonotonic(attr) {
		return 0
	}
	return e.Time
}
