package perf

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"os"
	"sync"
	"sync/atomic"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/record"
)

// SideBandRecords selects what a [SideBand] reports.
type SideBandRecords uint

// The bits of [SideBandRecords], and the records that each gives.
const (
	SideBandBPF        SideBandRecords = 1 << iota // [record.BPFEvent]
	SideBandKsymbol                                // [record.Ksymbol]
	SideBandMmap                                   // [record.Mmap], of executable mappings
	SideBandComm                                   // [record.Comm]
	SideBandTask                                   // [record.Fork] and [record.Exit]
	SideBandCgroup                                 // [record.Cgroup]
	SideBandSwitch                                 // [record.Switch]
	SideBandNamespaces                             // [record.Namespaces]
	SideBandTextPoke                               // [record.TextPoke]
	sideBandEnd
)

// flags returns the flags that ask for the records, and the set of their types as bits.
func (s SideBandRecords) flags() (flags record.Flags, types uint64) {
	for i, kind := range [...]struct {
		flags record.Flags
		types uint64
	}{
		{record.FlagBPFEvent, 1 << record.TypeBPFEvent},
		{record.FlagKsymbol, 1 << record.TypeKsymbol},
		{record.FlagMmap | record.FlagMmap2, 1<<record.TypeMmap | 1<<record.TypeMmap2},
		{record.FlagComm, 1 << record.TypeComm},
		{record.FlagTask, 1<<record.TypeFork | 1<<record.TypeExit},
		{record.FlagCgroup, 1 << record.TypeCgroup},
		{record.FlagContextSwitch, 1<<record.TypeSwitch | 1<<record.TypeSwitchCPUWide},
		{record.FlagNamespaces, 1 << record.TypeNamespaces},
		{record.FlagTextPoke, 1 << record.TypeTextPoke},
	} {
		if s&(1<<i) != 0 {
			flags, types = flags|kind.flags, types|kind.types
		}
	}
	return flags, types
}

// SideBandOptions says what a [SideBand] reports, and how.
type SideBandOptions struct {
	Records   SideBandRecords
	RingPages int  // as for [List.Map]; 0 means 128 KiB
	NoInherit bool // as in [Options]
	OnExec    bool // as in [Options]; otherwise reporting starts at once

	// UseClockID stamps records with the clock ClockID, to match a list that does.
	UseClockID bool
	ClockID    int32

	// Prepare, if set, runs first on the handler's goroutine, before OpenSideBand returns.
	// It may lock the thread and set its priority or CPU: the waiting is done on that thread.
	Prepare func() error

	calls sys.Calls // nil for the kernel
}

// sideBandRingBytes is small, for the main list's rings have first claim on locked memory.
const sideBandRingBytes = 128 << 10

// SideBand reports what the target does besides being counted: the programs it loads, the
// files it maps, the tasks it starts. It has rings of its own and wakes at every record,
// so it can run beside a list that is drained seldom.
type SideBand struct {
	list    *List
	layout  *record.Layout
	types   uint64
	handler func(record.Record) error

	goroutine atomic.Uintptr // the handler's, while it lives
	stopping  atomic.Bool
	done      chan struct{}
	err       error // valid once done is closed

	mu        sync.Mutex
	lost      uint64 // by the kernel's count
	lostKnown bool
	reported  uint64 // by the rings' lost records
}

// OpenSideBand starts reporting. It calls handler for each record, from one goroutine of
// its own; the handler may keep the record. Records that are waiting together come in time
// order. If the handler returns an error, reporting ends and Close returns it.
func OpenSideBand(target Target, options SideBandOptions, handler func(record.Record) error) (*SideBand, error) {
	if handler == nil {
		return nil, errors.New("no handler for side-band records")
	}
	if options.Records == 0 || options.Records >= sideBandEnd {
		return nil, fmt.Errorf("%#x selects no known side-band records", uint(options.Records))
	}
	flags, types := options.Records.flags()
	attr := record.Attr{
		Type: record.PMUSoftware, Config: record.SoftwareDummy, Wakeup: 1,
		SampleType: record.SampleTID | record.SampleTime | record.SampleCPU,
		// Excluding the kernel costs no side-band record, and needs no privilege.
		Flags: flags | record.FlagSampleIDAll | record.FlagWatermark | record.FlagExcludeKernel | record.FlagExcludeHypervisor,
	}
	// The kernel does not take a CPU's event for a listener if it asks only for cgroups or
	// namespaces. This flag makes it one, and by itself brings no records.
	attr.Flags |= record.FlagCommExec
	if options.UseClockID {
		attr.Flags, attr.ClockID = attr.Flags|record.FlagUseClockID, options.ClockID
	}
	if options.RingPages == 0 {
		options.RingPages = sideBandRingBytes / os.Getpagesize()
	}
	list, err := Open(target, []record.Spec{{Name: "the side-band event", Attr: attr}},
		Options{NoInherit: options.NoInherit, OnExec: options.OnExec, RingPages: options.RingPages, calls: options.calls})
	if err != nil {
		return nil, err
	}
	list.urgent = true
	s := &SideBand{list: list, types: types, handler: handler, done: make(chan struct{})}
	started := make(chan struct{})
	go s.run(options, started)
	select {
	case <-started:
	case <-s.done:
	}
	if s.layout == nil {
		return nil, cmp.Or(s.err, ErrClosed)
	}
	return s, nil
}

// start sets the layout only if all goes well.
func (s *SideBand) start(options SideBandOptions) error {
	layout, err := s.list.Layout()
	if err == nil && options.Prepare != nil {
		err = options.Prepare()
	}
	if err == nil && !options.OnExec {
		err = s.list.Enable()
	}
	if err == nil {
		s.layout = layout
	}
	return err
}

func (s *SideBand) run(options SideBandOptions, started chan<- struct{}) {
	s.goroutine.Store(sys.Goroutine())
	defer func() { // also if the handler ends the goroutine
		s.readLost()
		s.err = also(s.err, s.list.Close())
		s.goroutine.Store(0)
		close(s.done)
	}()
	if s.err = s.start(options); s.err != nil {
		return
	}
	close(started)
	for last := false; !last && s.err == nil; {
		result, err := s.list.Poll(-1)
		if last = err != nil || result.HungUp || s.stopping.Load(); last {
			err = also(err, s.list.Disable())
		}
		s.err = also(err, s.deliver())
	}
}

func (s *SideBand) pending() iter.Seq2[record.Raw, error] {
	return func(yield func(record.Raw, error) bool) {
		for _, ring := range s.list.Rings() {
			for raw, err := range ring.Records() {
				if !yield(raw, err) {
					return
				}
			}
		}
	}
}

func (s *SideBand) deliver() error {
	for raw, err := range record.Order(s.pending(), s.layout) {
		if err != nil {
			return err
		}
		// Asking for mappings or names brings forks and exits too.
		if raw.Type != record.TypeLost && s.types&(1<<raw.Type) == 0 {
			continue
		}
		r, err := s.layout.Decode(raw)
		if err != nil {
			return err
		}
		if lost, ok := r.(*record.Lost); ok {
			s.mu.Lock()
			s.reported += lost.Count
			s.mu.Unlock()
		} else if err := s.handler(r); err != nil {
			return err
		}
	}
	return nil
}

// readLost brings the kernel's count of lost records up to date, while the list is open.
func (s *SideBand) readLost() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if count, err := s.list.events[0].Read(); !errors.Is(err, ErrClosed) {
		s.lost, s.lostKnown = max(s.lost, count.Lost), count.LostKnown
	}
}

// Lost returns how many records the kernel dropped because the handler fell behind. If exact
// is false the kernel keeps no count, and more may have been lost. It still answers after Close.
func (s *SideBand) Lost() (lost uint64, exact bool) {
	if s == nil || s.list == nil {
		return 0, false
	}
	s.readLost()
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(s.lost, s.reported), s.lostKnown
}

// Fallbacks is as [List.Fallbacks].
func (s *SideBand) Fallbacks() []Fallback {
	if s == nil {
		return nil
	}
	return s.list.Fallbacks()
}

// Done returns a channel that is closed when reporting has ended: after Close, after an
// error, or when the target has exited and its last record is delivered.
func (s *SideBand) Done() <-chan struct{} {
	if s == nil || s.done == nil {
		done := make(chan struct{})
		close(done)
		return done
	}
	return s.done
}

// Close delivers the records that are pending, releases everything, and returns the error
// that ended reporting, if one did. Called by the handler itself, it does not wait.
func (s *SideBand) Close() error {
	if s == nil || s.list == nil {
		return nil
	}
	s.stopping.Store(true)
	err := s.list.Wake()
	if errors.Is(err, ErrClosed) {
		err = nil
	} else if err != nil { // closing tries again, at the price of the pending records
		err = also(err, s.list.Close())
	}
	if s.goroutine.Load() == sys.Goroutine() {
		return err
	}
	<-s.done
	return also(s.err, err)
}
