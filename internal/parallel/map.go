// Package parallel spreads work over all cores and keeps its results in order.
package parallel

import (
	"fmt"
	"iter"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// Map works on jobs on all cores, and yields them in their order once they are done.
// The jobs are drawn on a goroutine of their own, and only a few are under way at a time.
// Each goroutine that gets a job calls newWorker once. Without newWorker, jobs are only passed on.
//
// A panic on one of those goroutines ends the sequence as an error. When the loop ends,
// they have all returned.
func Map[Job any](jobs iter.Seq[Job], newWorker func() func(Job)) iter.Seq2[Job, error] {
	return func(yield func(Job, error) bool) {
		cores := runtime.GOMAXPROCS(0)
		window := Window()
		p := pipeline[Job]{ordered: make(chan *task[Job], window), stopped: make(chan struct{})}
		defer p.running.Wait()
		defer close(p.stopped)
		if newWorker != nil {
			p.todo = make(chan *task[Job], window+1)
			for range min(cores, window) {
				p.running.Go(func() { p.work(newWorker) })
			}
		}
		p.running.Go(func() { p.draw(jobs) })
		for t := range p.ordered {
			t.done.Wait()
			if !yield(t.job, t.err) || t.err != nil {
				return
			}
		}
	}
}

// Window returns how many jobs Map lets wait between the one being drawn and the one being yielded.
func Window() int { return min(4*runtime.GOMAXPROCS(0), 128) }

type task[Job any] struct {
	job  Job
	err  error
	done sync.WaitGroup
}

type pipeline[Job any] struct {
	todo, ordered chan *task[Job]
	stopped       chan struct{} // closed once nobody reads ordered
	running       sync.WaitGroup
}

func (p *pipeline[Job]) draw(jobs iter.Seq[Job]) {
	defer close(p.ordered)
	if p.todo != nil {
		defer close(p.todo)
	}
	err := Guard(func() {
		for job := range jobs {
			t := &task[Job]{job: job}
			if p.todo != nil {
				t.done.Add(1)
				p.todo <- t
			}
			if !p.send(t) {
				return
			}
		}
	})
	if err != nil {
		p.send(&task[Job]{err: err})
	}
}

func (p *pipeline[Job]) send(t *task[Job]) bool {
	select {
	case <-p.stopped:
		return false
	default:
	}
	select {
	case p.ordered <- t:
		return true
	case <-p.stopped:
		return false
	}
}

func (p *pipeline[Job]) work(newWorker func() func(Job)) {
	var worker func(Job)
	for t := range p.todo {
		t.err = Guard(func() {
			if worker == nil {
				worker = newWorker()
			}
			worker(t.job)
		})
		t.done.Done()
	}
}

// Guard runs a function, and turns its panic into an error. A panic on a goroutine of
// ours would end a library's caller, or leave a terminal as the browser has it.
func Guard(run func()) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v\n%s", cause, debug.Stack())
		}
	}()
	run()
	return nil
}

// Do runs functions side by side. A panic in one is raised again in the caller.
func Do(work ...func()) {
	Ranges(len(work), 1, func(i, _ int) { work[i]() })
}

// Ranges divides the numbers below n into runs of a size, and calls use for each run, on
// all cores and in no order. A panic in use is raised again in the caller.
func Ranges(n, size int, use func(first, end int)) {
	runs := (n + size - 1) / size
	if runs == 1 {
		use(0, n)
		return
	}
	var next atomic.Int64
	var running sync.WaitGroup
	var failure atomic.Pointer[error]
	work := func() {
		for run := int(next.Add(1) - 1); run < runs; run = int(next.Add(1) - 1) {
			use(run*size, min(n, (run+1)*size))
		}
	}
	for range min(runs, runtime.GOMAXPROCS(0)) {
		running.Go(func() {
			if err := Guard(work); err != nil {
				failure.Store(&err)
			}
		})
	}
	running.Wait()
	if err := failure.Load(); err != nil {
		panic(*err) //nolint:forbidigo // it is as if use had run on the caller's goroutine
	}
}
