//go:build linux

package bpf

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/cilium/ebpf"

	"github.com/sideband-perf/sideband/bpf/internal/capture"
	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/internal/text/advice"
	"github.com/sideband-perf/sideband/record"
)

// WatchOptions says what a [Watcher] delivers. Any handler may be nil.
//
// Handlers are called one at a time on a goroutine of the watcher's, and may keep what they
// are given. They must not call the watcher's methods. While they are slow, programs wait in
// a bounded queue; past its end they are missed, and the [Account] says so.
type WatchOptions struct {
	// Program gets each program once. One that the kernel interprets has no Functions.
	Program func(record.BPFProgram)
	// BTF gets each BTF once, before the first program that refers to it.
	BTF func(record.BTF)
	// Record gets the [*record.Ksymbol] and [*record.BPFEvent] records that tell which code
	// was where, and when. Those with Time 0 describe what was there at the start, trampolines
	// and dispatchers too. Later ones are the kernel's own, in time order only within each CPU.
	Record func(record.Record)

	// Clock is the clock of those times, such as unix.CLOCK_MONOTONIC. With nil it is
	// the one that events use by default.
	Clock *int32
	// Lookup chooses [MethodLookup] even where the kernel allows fentry.
	Lookup bool
	// MaxMissed, if positive, is the most programs that [Account.Missed] lists. It bounds
	// the memory of a watcher that runs without end.
	MaxMissed int
}

// Method is the way in which a [Watcher] captures a program that is loaded while it watches.
type Method uint8

const (
	// MethodFentry copies the program from inside the call that loads it, before anyone can close it.
	MethodFentry Method = 1 + iota
	// MethodLookup asks for the program by its id as soon as the kernel reports the load.
	MethodLookup
)

// String returns "fentry" or "lookup".
func (m Method) String() string {
	switch m {
	case MethodFentry:
		return "fentry"
	case MethodLookup:
		return "lookup"
	}
	return "unknown"
}

// Account says what became of the programs that were there when a [Watcher] started or were
// loaded since, apart from its own. Those that were not captured are all in Missed, unless
// [WatchOptions.MaxMissed] cut that short.
type Account struct {
	Loaded, Captured int
	Missed           []Missed // in the order of their ids

	// Exact says that Loaded is known to leave out no program. It is false until Close.
	Exact bool
	// LostRecords counts the kernel's records that found a ring full, and so never reached
	// WatchOptions.Record. Unless LostKnown, the kernel keeps no count and more may be lost.
	LostRecords uint64
	LostKnown   bool
}

// Missed is a program that could not be captured.
type Missed struct {
	ID     uint32
	Name   string // empty if unknown
	Reason string
}

// A Watcher captures every BPF program on the machine, whoever loads it, so that it can be
// named and annotated after it is gone. It keeps no program loaded, and no copy of one.
type Watcher struct {
	method    Method
	fallback  error
	listeners []*listener
	close     func() error

	mu     sync.Mutex // guards the ledger
	ledger ledger
}

// Watch starts a watcher, and returns once the programs that are already loaded have been
// delivered. It needs CAP_SYS_ADMIN and the right to see the kernel's addresses; without
// them the error is an [os.ErrPermission].
func Watch(options WatchOptions) (*Watcher, error) {
	if _, err := ebpf.ProgramGetNextID(0); errors.Is(err, os.ErrPermission) {
		return nil, watchError(privilegeError("listing them takes CAP_SYS_ADMIN: " + advice.Gain("that capability")))
	}
	w := &Watcher{method: MethodLookup}
	w.ledger.init(options)
	w.close = sync.OnceValue(w.stop)
	if err := w.start(options); err != nil {
		_ = w.Close()
		return nil, watchError(err)
	}
	w.ledger.flush()
	return w, nil
}

func (w *Watcher) start(options WatchOptions) error {
	if !options.Lookup {
		if w.ledger.hook, w.fallback = capture.Attach(); w.fallback == nil {
			w.method = MethodFentry
		}
	}
	if err := w.listen(options.Clock); err != nil {
		return err
	}
	if err := w.locked((*ledger).open); err != nil {
		return err
	}
	return w.takeStock()
}

func (w *Watcher) locked(do func(*ledger) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return do(&w.ledger)
}

// privilegeError is an [os.ErrPermission] that says what to do.
type privilegeError string

func (e privilegeError) Error() string { return string(e) }
func (privilegeError) Unwrap() error   { return os.ErrPermission }

func watchError(err error) error {
	if errors.Is(err, capture.ErrHidden) {
		err = privilegeError("seeing their code takes CAP_SYSLOG, and kernel.kptr_restrict below 2")
	}
	return fmt.Errorf("cannot capture BPF programs: %w", err)
}

// Method returns the way in which programs are captured.
func (w *Watcher) Method() Method { return w.method }

// Fallback says, in one line, why the watcher is less sure to capture a program than it
// set out to be: why fentry is not used, and whether its lookups lack priority. Otherwise it is nil.
func (w *Watcher) Fallback() error { return w.fallback }

// Account returns the account so far, and after Close the final one.
func (w *Watcher) Account() Account {
	w.mu.Lock()
	account := w.ledger.account
	account.Missed = slices.Clone(account.Missed)
	w.mu.Unlock()
	sorting.Stable(account.Missed, func(a, b Missed) int { return int(a.ID) - int(b.ID) })
	account.LostKnown = true
	for _, l := range w.listeners {
		lost, known := l.sideBand.Lost()
		account.LostRecords, account.LostKnown = account.LostRecords+lost, account.LostKnown && known
	}
	return account
}

// Close delivers what is pending, settles the account and releases everything.
// No handler is called after it returns. It may be called again.
func (w *Watcher) Close() error {
	if w == nil || w.close == nil {
		return nil
	}
	return w.close()
}

func (w *Watcher) stop() error {
	w.mu.Lock()
	w.ledger.seal()
	w.mu.Unlock()
	errs := make([]error, len(w.listeners))
	var closing sync.WaitGroup
	for i, l := range w.listeners {
		closing.Go(func() { errs[i] = l.close() })
	}
	closing.Wait()
	errs = append(errs, w.locked((*ledger).close))
	return errors.Join(errs...)
}
