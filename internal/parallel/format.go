package parallel

import (
	"io"
	"iter"
	"sync"
)

// Format turns jobs into text on all cores, and writes each text as soon as those of
// the earlier jobs are written. Each goroutine calls newFormatter once, for a function
// that appends a job's text to a buffer. Only a few jobs are under way at a time.
func Format[Job any](w io.Writer, jobs iter.Seq[Job], newFormatter func() func([]byte, Job) []byte) error {
	type page struct {
		job  Job
		text []byte
	}
	spare := sync.Pool{New: func() any { return new(page) }}
	pages := func(yield func(*page) bool) {
		for job := range jobs {
			p := spare.Get().(*page)
			p.job = job
			if !yield(p) {
				return
			}
		}
	}
	newWorker := func() func(*page) {
		format := newFormatter()
		return func(p *page) { p.text = format(p.text[:0], p.job) }
	}
	for p, err := range Map(pages, newWorker) {
		if err != nil {
			return err
		}
		if _, err := w.Write(p.text); err != nil {
			return err
		}
		spare.Put(p)
	}
	return nil
}
