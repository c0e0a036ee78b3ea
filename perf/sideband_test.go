package perf

import (
	"errors"
	"os/exec"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/record"
)

// watch runs a command under a side-band list, and returns its records.
func watch(t *testing.T, cmd *exec.Cmd, wanted SideBandRecords) (records []record.Record) {
	held := must(Hold(cmd))
	s := must(OpenSideBand(Target{Threads: NewThreads(held.PID())}, SideBandOptions{Records: wanted, OnExec: true, calls: newFake(t)},
		func(r record.Record) error {
			records = append(records, r)
			return nil
		}))
	ok(t, held.Release())
	ok(t, cmd.Wait())
	<-s.Done()
	ok(t, s.Close())
	return records
}

func TestSideBandGivesOnlyWhatWasAskedFor(t *testing.T) {
	var names []string
	for _, r := range watch(t, work(t, "cpu="+strconv.Itoa(firstCPU(t)), "renames=2", "child=calls=1"), SideBandComm) {
		names = append(names, r.(*record.Comm).Name)
	}
	if got := strings.Join(names, " "); len(names) != 4 || !strings.Contains(got, "perfwork") || !strings.Contains(got, "name1 exe") {
		t.Errorf("names %q", got)
	}
}

func firstCPU(t *testing.T) int {
	cpu, _ := twoCPUs(t)
	return cpu
}

func TestSideBandKinds(t *testing.T) {
	testenv.NeedRoot(t)
	seen := map[record.Type]int{}
	for _, cmd := range []*exec.Cmd{work(t, "child=calls=1"), exec.Command(testenv.Program(t, "internal/test/prog/bpfload"), "-n", "3")} {
		for _, r := range watch(t, cmd, sideBandEnd-1) {
			seen[r.Type()]++
		}
	}
	for _, want := range []record.Type{record.TypeMmap2, record.TypeComm, record.TypeFork, record.TypeExit,
		record.TypeSwitch, record.TypeNamespaces, record.TypeBPFEvent, record.TypeKsymbol} {
		if seen[want] == 0 {
			t.Errorf("no %v among %v", want, seen)
		}
	}
}

func TestSideBandWakesAtOnce(t *testing.T) {
	server := serve(t, nil)
	main := open(t, server.thread(), Options{RingPages: 1}, sampled(faults()))
	ok(t, main.Enable())
	got, thread := make(chan record.Record), 0
	s := must(OpenSideBand(server.thread(), SideBandOptions{
		Records: SideBandComm, UseClockID: true, ClockID: unix.CLOCK_MONOTONIC,
		Prepare: func() error { thread = unix.Gettid(); return nil },
	}, func(r record.Record) error {
		got <- r
		return nil
	}))
	defer s.Close()
	var before, after unix.Timespec
	ok(t, unix.ClockGettime(unix.CLOCK_MONOTONIC, &before))
	server.do("renames=1")
	comm := (<-got).(*record.Comm)
	ok(t, unix.ClockGettime(unix.CLOCK_MONOTONIC, &after))
	between(t, "time", comm.Time, uint64(before.Nano()), uint64(after.Nano()))
	if comm.Name != "name0" || thread == 0 {
		t.Errorf("record %+v, prepared on thread %d", comm, thread)
	}
}

// The handler is stuck while the rings overflow. Close must deliver what they kept, and Lost give the rest.
func TestSideBandAccountsForEveryRecord(t *testing.T) {
	for _, kernelCounts := range []bool{true, false} {
		server := serve(t, nil)
		options, _ := refusing(t, unix.EINVAL, func(a record.Attr) bool { return !kernelCounts && a.ReadFormat&record.FormatLost != 0 })
		var delivered atomic.Uint64
		resume := make(chan struct{})
		s := must(OpenSideBand(server.thread(), SideBandOptions{Records: SideBandComm, RingPages: 1, calls: options.calls}, func(record.Record) error {
			<-resume
			delivered.Add(1)
			return nil
		}))
		server.do("cpu="+strconv.Itoa(firstCPU(t)), "renames=2000")
		close(resume)
		sent := uint64(2000)
		if !kernelCounts { // the ring tells of a loss only with its next record
			testenv.Eventually(t, "a lost record", func() bool {
				server.do("renames=1")
				sent++
				lost, _ := s.Lost()
				return lost > 0
			})
		}
		ok(t, s.Close())
		lost, exact := s.Lost()
		if exact != (s.Fallbacks() == nil) || exact && !kernelCounts || delivered.Load()+lost > sent {
			t.Errorf("%d delivered and %d lost of %d, exact %v, fallbacks %v", delivered.Load(), lost, sent, exact, s.Fallbacks())
		}
		if exact {
			between(t, "delivered and lost", delivered.Load()+lost, sent, sent)
			between(t, "lost", lost, 1, sent-1)
		}
	}
}

func TestSideBandHandlerEndsIt(t *testing.T) {
	server := serve(t, nil)
	failure := errors.New("enough")
	var current atomic.Pointer[SideBand]
	for want, handler := range map[error]func(record.Record) error{
		failure: func(record.Record) error { return failure },
		nil:     func(record.Record) error { return current.Load().Close() },
	} {
		f := newFake(t)
		s := must(OpenSideBand(server.thread(), SideBandOptions{Records: SideBandComm, calls: f}, handler))
		current.Store(s)
		server.do("renames=1")
		<-s.Done()
		f.checkClean(t)
		if err := s.Close(); !errors.Is(err, want) {
			t.Errorf("Close = %v, want %v", err, want)
		}
	}
	options := SideBandOptions{Records: SideBandComm, calls: newFake(t), Prepare: func() error { return failure }}
	if _, err := OpenSideBand(server.thread(), options, ignore); !errors.Is(err, failure) {
		t.Errorf("a failed Prepare gives %v", err)
	}
}

func ignore(record.Record) error { return nil }

func TestSideBandsSideBySideAgreeOnStamps(t *testing.T) {
	testenv.NeedRoot(t)
	cmd := exec.Command(testenv.Program(t, "internal/test/prog/bpfload"), "-n", "3")
	held := must(Hold(cmd))
	var seen atomic.Uint64
	var lists []*SideBand
	for range 3 {
		options := SideBandOptions{Records: SideBandBPF | SideBandKsymbol, OnExec: true}
		lists = append(lists, must(OpenSideBand(Target{Threads: NewThreads(held.PID())}, options, func(r record.Record) error {
			stamp := reflect.ValueOf(r).Elem().FieldByName("Stamp").Interface().(record.Stamp)
			seen.Add(1)
			if int(stamp.PID) != held.PID() || stamp.Time == 0 {
				t.Errorf("record %+v", r)
			}
			return nil
		})))
	}
	ok(t, held.Release())
	ok(t, cmd.Wait())
	for _, s := range lists {
		ok(t, s.Close())
	}
	between(t, "records", seen.Load(), 3*3*2, 1000)
}
