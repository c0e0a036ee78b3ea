// Package parallel spreads work over all cores and keeps its results in order.
package parallel

import (
	"io"
	"iter"
	"runtime"
	"sync"
	"sync/atomic"
)

// Format turns jobs into text on all cores, and writes each text as soon as those of
// the earlier jobs are written. Each goroutine calls newFormatter once, for a function
// that appends a job's text to a buffer. Only a few jobs are under way at a time.
func Format[Job any](w io.Writer, jobs iter.Seq[Job], newFormatter func() func([]byte, Job) []byte) (err error) {
	type task struct {
		job  Job
		text []byte
		done chan struct{}
	}
	workers := runtime.GOMAXPROCS(0)
	window := 4 * workers
	free, todo, ordered := make(chan *task, window), make(chan *task, window), make(chan *task, window)
	for range window {
		free <- &task{done: make(chan struct{}, 1)}
	}
	var running sync.WaitGroup
	defer running.Wait()
	defer close(todo)
	defer close(ordered)
	for range workers {
		running.Go(func() {
			format := newFormatter()
			for t := range todo {
				t.text = format(t.text[:0], t.job)
				t.done <- struct{}{}
			}
		})
	}
	var failed atomic.Bool
	running.Go(func() {
		for t := range ordered {
			if <-t.done; err == nil {
				_, err = w.Write(t.text)
				failed.Store(err != nil)
			}
			free <- t
		}
	})
	for job := range jobs {
		t := <-free
		if failed.Load() {
			break
		}
		t.job = job
		todo <- t
		ordered <- t
	}
	return // the writer sets err before running.Wait returns
}
