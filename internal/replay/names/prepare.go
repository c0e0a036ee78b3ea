package names

import (
	"sync"
	"sync/atomic"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/symbol/object"
)

// Prepare starts to load, on other goroutines, what naming a location will take, so that
// it is there by the time that the recording has been read.
func (n *Namer) Prepare(l stack.Location, d Detail) {
	o := l.Object
	if !d.Symbols || o == nil || o.Kind == machine.Generated || o.Kind == machine.Anonymous || o.Kind == machine.Language {
		return
	}
	debugInfo := d.Inline && o.Kind == machine.File
	n.mu.Lock()
	e := n.entry(o)
	// It is not the entry's file for naming: a pipe may yet give the object a build id.
	first := e.preparing == nil
	if first {
		e.preparing = n.store.File(n.key(o))
	}
	file := e.preparing
	wanted := debugInfo || first && n.store.Carried(object.KeyOf(o)) == nil
	n.mu.Unlock()
	if wanted {
		n.loaders.add(file, l.Position-inCall(l), debugInfo)
	}
}

// Ready reports whether all that was prepared has been loaded.
func (n *Namer) Ready() bool { return n.loaders.working.Load() == 0 }

// Settled reports whether names are the same however much of the recording has been read. A pipe may describe
// a file after its samples. So may the notes in a file of ours: the recorder fell behind, or the file was overwritten.
func (n *Namer) Settled() bool { return n.settled }

// loaders reads files in the background, each on a goroutine of its own.
type loaders struct {
	turns   chan struct{} // limits how many work at once
	working atomic.Int32  // the queues that have a goroutine

	mu     sync.Mutex
	queues map[*object.File]*queue
}

// A queue is the positions in one file whose debug information is wanted.
type queue struct {
	positions []uint64
	done      chan struct{} // closed when its goroutine has found it empty, or nil if it has none
}

// maxQueued bounds a queue. Naming does without what a loader cannot keep up with.
const maxQueued = 1024

func (l *loaders) add(file *object.File, position uint64, debugInfo bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	q := l.queues[file]
	if q == nil {
		if l.queues == nil {
			l.queues = map[*object.File]*queue{}
		}
		q = new(queue)
		l.queues[file] = q
	}
	if debugInfo && len(q.positions) < maxQueued {
		q.positions = append(q.positions, position)
	}
	if q.done == nil {
		q.done = make(chan struct{})
		l.working.Add(1)
		go l.work(file, q)
	}
}

func (l *loaders) work(file *object.File, q *queue) {
	l.turns <- struct{}{}
	defer func() { <-l.turns }()
	file.Load()
	for {
		position, ok := l.next(q)
		if !ok {
			return
		}
		file.Prepare(file.Address(position))
	}
}

func (l *loaders) next(q *queue) (position uint64, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(q.positions) == 0 {
		l.working.Add(-1)
		close(q.done)
		q.done = nil
		return 0, false
	}
	position = q.positions[0]
	q.positions = q.positions[1:]
	return position, true
}

// stop drops the positions that are waiting, and returns when their goroutines are done.
func (l *loaders) stop() {
	var working []chan struct{}
	l.mu.Lock()
	for _, q := range l.queues {
		q.positions = nil
		if q.done != nil {
			working = append(working, q.done)
		}
	}
	l.queues = nil
	l.mu.Unlock()
	for _, done := range working {
		<-done
	}
}
