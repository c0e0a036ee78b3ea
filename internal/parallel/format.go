// Package parallel spreads work over all cores and keeps its results in order.
package parallel

import (
	"io"
	"iter"
	"runtime"
	"sync"
)

// Format turns jobs into text on all cores, and writes the texts in the order of
// the jobs. Each goroutine calls newFormatter once, for a function that appends a
// job's text to a buffer. Only a few jobs are under way at a time.
func Format[Job any](w io.Writer, jobs iter.Seq[Job], newFormatter func() func([]byte, Job) []byte) error {
	type task struct {
		job  Job
		text []byte
		done chan struct{}
	}
	workers := runtime.GOMAXPROCS(0)
	window := make([]task, 4*workers) // task n uses slot n modulo the length
	todo := make(chan *task, len(window))
	var running sync.WaitGroup
	defer running.Wait()
	defer close(todo)
	for range workers {
		running.Go(func() {
			format := newFormatter()
			for t := range todo {
				t.text = format(t.text[:0], t.job)
				close(t.done)
			}
		})
	}
	flush := func(n int) (*task, error) {
		t := &window[n%len(window)]
		if t.done == nil {
			return t, nil
		}
		<-t.done
		_, err := w.Write(t.text)
		return t, err
	}
	n := 0
	for job := range jobs {
		t, err := flush(n)
		if err != nil {
			return err
		}
		t.job, t.done = job, make(chan struct{})
		todo <- t
		n++
	}
	for i := range window {
		if _, err := flush(n + i); err != nil {
			return err
		}
	}
	return nil
}
