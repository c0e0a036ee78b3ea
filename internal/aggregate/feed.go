package aggregate

import (
	"slices"

	"github.com/sideband-perf/sideband/internal/stack"
)

// Feed fills a tally on a goroutine of its own. Finding a sample's cell is mostly a wait
// for memory, which the reader of the samples is then spared.
type Feed struct {
	batch       []fed
	full, empty chan []fed
	done        chan struct{}

	tally   Tally
	moments []Moment
}

type fed struct {
	context      Context
	stack        stack.ID
	time, period uint64
}

const batches, batchSize = 8, 1024

// NewFeed returns a feed that, with moments, also keeps every sample. The caller finishes it.
func NewFeed(moments bool) *Feed {
	f := &Feed{full: make(chan []fed, batches), empty: make(chan []fed, batches), done: make(chan struct{})}
	for range batches {
		f.empty <- nil
	}
	go func() {
		defer close(f.done)
		for batch := range f.full {
			f.count(batch, moments)
			f.empty <- batch[:0]
		}
	}()
	return f
}

// Add counts one sample.
func (f *Feed) Add(c Context, id stack.ID, time, period uint64) {
	if f.batch = append(f.batch, fed{c, id, time, period}); len(f.batch) == batchSize {
		f.send()
	}
}

// send copies the batch: filling one that the other CPU has just read would stall at each sample.
func (f *Feed) send() {
	f.full <- append(<-f.empty, f.batch...)
	f.batch = f.batch[:0]
}

func (f *Feed) count(batch []fed, moments bool) {
	if moments && len(f.moments)+len(batch) > cap(f.moments) {
		f.moments = slices.Grow(f.moments, len(f.moments)+len(batch)) // append's 25% steps copy too often
	}
	for i := range batch {
		s := &batch[i]
		if cell := f.tally.Add(s.context, s.stack, s.period); moments {
			f.moments = append(f.moments, Moment{Time: s.time, Period: s.period, Cell: cell})
		}
	}
}

// Finish returns the sums, and the samples in the order of their adding.
func (f *Feed) Finish() (*Tally, []Moment) {
	f.send()
	close(f.full)
	<-f.done
	return &f.tally, f.moments
}
