package recorder

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/internal/object"
	"github.com/sideband-perf/sideband/internal/unwind"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// unwinding is a sink that replaces stack dumps by call chains, on a goroutine of its
// own, and passes all records on to another sink in time order.
type unwinding struct {
	backlog *backlog
	done    chan struct{}
	reached chan struct{} // a barrier
	closing sync.Once

	mu   sync.Mutex // guards what follows
	sink Sink
	err  error

	// The rest belongs to the goroutine.
	sampled, stored *record.Layout
	machine         *machine.Machine
	unwinder        *unwind.Unwinder
	store           *object.Store
	held            map[object.Key]func() *unwind.Table
	sample          record.Sample
	chain           []uint64
	scratch         []byte
}

// maxChain keeps a call chain well within a record.
const maxChain = 4096

func startUnwinding(sink Sink, sampled, stored *record.Layout) *unwinding {
	var host unix.Utsname
	_ = unix.Uname(&host) // without it, the vDSO is known only by its build id
	u := &unwinding{
		backlog: newBacklog(), done: make(chan struct{}), reached: make(chan struct{}),
		sink: sink, sampled: sampled, stored: stored, machine: machine.New(),
		store: object.NewStore(object.Options{Release: unix.ByteSliceToString(host.Release[:])}),
		held:  map[object.Key]func() *unwind.Table{},
	}
	u.unwinder = unwind.New(object.MachineOf(runtime.GOARCH), u.table)
	go u.run()
	return u
}

func (u *unwinding) Write(batch []byte) (int, error) {
	for raw, rest, ok := cut(batch); ok; raw, rest, ok = cut(rest) {
		u.backlog.add(raw)
	}
	return len(batch), nil
}

func (u *unwinding) WriteRaw(raw record.Raw) error {
	u.backlog.add(raw)
	return nil
}

func (u *unwinding) AddBPFProgram(p record.BPFProgram) error {
	return u.pass(func() error { return u.sink.AddBPFProgram(p) })
}

func (u *unwinding) AddBTF(b record.BTF) error {
	return u.pass(func() error { return u.sink.AddBTF(b) })
}

// EndRound also reports what has gone wrong with earlier rounds.
func (u *unwinding) EndRound() error {
	u.backlog.add(record.Raw{Type: record.TypeFinishedRound})
	u.backlog.flush()
	return u.pass(func() error { return nil })
}

// pass uses the sink, unless it has failed.
func (u *unwinding) pass(use func() error) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.err == nil {
		u.err = use()
	}
	return u.err
}

// close waits until the sink has everything. Nothing may be written after it.
func (u *unwinding) close() (err error) {
	if u != nil {
		u.closing.Do(func() {
			u.backlog.close()
			<-u.done
			err = errors.Join(u.pass(u.sink.EndRound), u.store.Close())
		})
	}
	return err
}

func (u *unwinding) run() {
	defer close(u.done)
	arriving := func(yield func(record.Raw, error) bool) {
		for raw, err := range u.backlog.records() {
			if raw.Type == record.TypeMmap2 || raw.Type == record.TypeFork {
				u.foresee(raw)
			}
			if !yield(raw, err) {
				return
			}
		}
	}
	for raw, err := range record.Order(arriving, u.sampled) {
		if raw.Type == typeBarrier {
			u.reached <- struct{}{}
			continue
		}
		if err == nil {
			raw, err = u.convert(raw)
		}
		// After a failure, which the next round reports, this only empties the backlog.
		_ = u.pass(func() error {
			switch {
			case err != nil:
				return fmt.Errorf("cannot unwind: %w", err)
			case raw.Type == record.TypeFinishedRound:
				return u.sink.EndRound()
			}
			return u.sink.WriteRaw(raw)
		})
	}
}

func (u *unwinding) convert(raw record.Raw) (record.Raw, error) {
	switch raw.Type {
	case record.TypeSample:
		return u.convertSample(raw)
	case record.TypeMmap2, record.TypeFork:
		rec, err := u.sampled.Decode(raw)
		u.machine.Apply(rec)
		return raw, err
	default:
		return raw, nil
	}
}

func (u *unwinding) convertSample(raw record.Raw) (record.Raw, error) {
	s := &u.sample
	if err := u.sampled.Sample(raw, s); err != nil {
		return raw, err
	}
	attr := &u.sampled.Attrs()[s.Event]
	if attr.SampleType == u.stored.Attrs()[s.Event].SampleType {
		return raw, nil
	}
	limit, user := maxChain, unwind.UserPart(s.Callchain)
	if attr.SampleMaxStack != 0 {
		limit = min(limit, int(attr.SampleMaxStack))
	}
	space := u.machine.Thread(s.PID, s.TID).Space
	chain, ending := u.unwinder.Unwind(append(u.chain[:0], s.Callchain[:user]...), space, s, attr.SampleRegsUser, limit)
	chain, ending = u.unwinder.Extend(chain, ending, space, s.Callchain[min(user+1, len(s.Callchain)):], limit)
	u.chain, s.Callchain = s.Callchain, unwind.Mark(chain, ending)
	raw, err := u.stored.Encode(s, u.scratch)
	u.scratch = raw.Body
	return raw, err
}

// A Foreseer is a sink that wants to hear at once of mappings and forks whose records are held back.
type Foreseer interface{ Foresee(record.Record) }

// foresee acts on a record as it arrives, since its process may end before its turn.
func (u *unwinding) foresee(raw record.Raw) {
	rec, _ := u.sampled.Decode(raw) // convert reports a failure
	time, _ := u.sampled.Time(raw)  // without one it is not held back
	if sink, ok := u.sink.(Foreseer); ok && time != 0 {
		u.mu.Lock()
		sink.Foresee(rec)
		u.mu.Unlock()
	}
	if m, ok := rec.(*record.Mmap); ok {
		u.hold(m)
	}
}

// hold opens the file of an executable mapping, by way of its process if that still lives.
func (u *unwinding) hold(m *record.Mmap) {
	if m.Data || m.Mode == record.ModeKernel || !strings.HasPrefix(m.Path, "/") || strings.HasPrefix(m.Path, "//") {
		return
	}
	key := object.Key{Path: m.Path, BuildID: string(m.BuildID), Inode: perfdata.Inode(machine.InodeOf(m))}
	if u.held[key] != nil {
		return
	}
	for _, path := range []string{
		fmt.Sprintf("/proc/%d/root%s", m.PID, m.Path),
		fmt.Sprintf("/proc/%d/map_files/%x-%x", m.PID, m.Addr, m.Addr+m.Len), // even if deleted, but only for root
		fmt.Sprintf("/proc/%d/exe", m.PID),
		m.Path,
	} {
		if table, err := u.store.HoldUnwinding(path, key); err == nil {
			u.held[key] = table
			return
		}
	}
}

func (u *unwinding) table(o *machine.Object) *unwind.Table {
	key := object.Key{Path: o.Path, BuildID: o.BuildID, Inode: perfdata.Inode(o.Inode)}
	if u.held[key] == nil && o.Path == "[vdso]" {
		table, _ := u.store.Unwinding(key) // without it, frame pointers lead on
		u.held[key] = func() *unwind.Table { return table }
	}
	if table := u.held[key]; table != nil {
		return table()
	}
	return nil
}
