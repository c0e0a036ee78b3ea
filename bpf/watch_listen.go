//go:build linux

package bpf

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/bpf/internal/capture"
	"github.com/sideband-perf/sideband/internal/symbol/bpfname"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// listenerRingBytes holds the records of some 500 loads and unloads on one CPU.
const listenerRingBytes = 256 << 10

// A listener hears of loads on some CPUs.
type listener struct {
	watcher  *Watcher
	sideBand *perf.SideBand
	symbols  []*record.Ksymbol // those since the last BPF event, which name its functions

	thread int // nonzero if it is tied to one CPU
	free   unix.CPUSet
}

// listen starts the listeners. The hook leaves them no hurry, so one will do.
//
// A lookup has only the few microseconds until the loader returns and closes the program,
// which is less than it takes to wake another CPU. So each CPU has a listener of its own,
// at real-time priority: it runs in the loader's place as soon as the record is written.
func (w *Watcher) listen(clock *int32) error {
	options := perf.SideBandOptions{Records: perf.SideBandBPF | perf.SideBandKsymbol, RingPages: listenerRingBytes / os.Getpagesize()}
	if clock != nil {
		options.UseClockID, options.ClockID = true, *clock
	}
	cpus, err := perf.OnlineCPUs()
	if err != nil {
		return err
	}
	if w.method == MethodFentry {
		_, err := w.addListener(cpus, options)
		return err
	}
	var refused error
	for _, cpu := range cpus.Slice() {
		var thread int
		options.Prepare = func() error {
			runtime.LockOSThread() // for good: the thread ends with the listener
			thread = unix.Gettid()
			return nil
		}
		l, err := w.addListener(perf.NewCPUs(cpu), options)
		if err != nil {
			return err
		}
		if refused == nil {
			refused = l.hurry(thread, cpu)
		}
	}
	if refused != nil && w.fallback != nil {
		refused = fmt.Errorf("%w; %w", w.fallback, refused)
	}
	w.fallback = cmp.Or(refused, w.fallback)
	return nil
}

func (w *Watcher) addListener(cpus perf.CPUs, options perf.SideBandOptions) (l *listener, err error) {
	l = &listener{watcher: w}
	if l.sideBand, err = perf.OpenSideBand(perf.Target{CPUs: cpus}, options, l.handle); err != nil {
		return nil, err
	}
	w.listeners = append(w.listeners, l)
	return l, nil
}

// hurry gives the listener's thread the lowest real-time priority, and ties it to its
// CPU unless the process was told to keep off that one.
func (l *listener) hurry(thread, cpu int) error {
	attr := unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 1, Flags: unix.SCHED_FLAG_RESET_ON_FORK}
	if err := unix.SchedSetAttr(thread, &attr, 0); err != nil {
		return fmt.Errorf("lookups run without real-time priority: %w", err)
	}
	var one unix.CPUSet
	one.Set(cpu)
	if unix.SchedGetaffinity(thread, &l.free) == nil && l.free.IsSet(cpu) && unix.SchedSetaffinity(thread, &one) == nil {
		l.thread = thread
	}
	return nil
}

func (l *listener) close() error {
	select {
	case <-l.sideBand.Done(): // its thread is gone
	default:
		if l.thread != 0 { // a task of higher priority may never leave its CPU
			_ = unix.SchedSetaffinity(l.thread, &l.free)
		}
	}
	return l.sideBand.Close()
}

func (l *listener) handle(r record.Record) error {
	switch r := r.(type) {
	case *record.Ksymbol:
		if r.Kind != record.KsymbolBPF {
			return nil
		}
		if _, isFunction := bpfname.Parse(r.Name); isFunction && !r.Removed {
			kept := *r // the handler may change its own
			l.symbols = append(l.symbols, &kept)
		}
	case *record.BPFEvent:
		if r.Kind == record.BPFLoad {
			l.loaded(r)
		}
		l.symbols = l.symbols[:0]
	}
	l.watcher.ledger.report(r)
	return nil
}

func (l *listener) loaded(event *record.BPFEvent) {
	w := l.watcher
	if w.method == MethodFentry {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.ledger.drain()
		w.ledger.fetch(event.ProgramID, l.name(event), reasonClosed)
		return
	}
	// Take hold first: anything else may let the loader run.
	handle, err := capture.Open(event.ProgramID)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ledger.settle(event.ProgramID, handle, err, l.name(event), reasonClosed)
}

// name returns the name of the main function of a program that was just loaded, or "".
func (l *listener) name(event *record.BPFEvent) string {
	tag := bpfname.New(event.Tag, "").Tag
	for _, symbol := range slices.Backward(l.symbols) {
		function, _ := bpfname.Parse(symbol.Name)
		if function.Tag == tag && function.Name != "" && symbol.TID == event.TID {
			return function.Name
		}
	}
	return ""
}
