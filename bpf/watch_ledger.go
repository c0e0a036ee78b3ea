//go:build linux

package bpf

import (
	"cmp"
	"errors"
	"os"

	"github.com/sideband-perf/sideband/bpf/internal/capture"
	"github.com/sideband-perf/sideband/record"
)

const (
	reasonClosed = "it was unloaded before it could be looked up"
	reasonLost   = "the record of its load was lost, and it is unloaded"
	// The hook fails only for these causes, and cannot always say which.
	reasonUnhooked = "fentry could not copy it (a full ring, a nested load, or over 2 MiB of code or BTF), and "
)

// watchQueueLength bounds what waits for the handlers. A load and its unload take up to eight places.
const watchQueueLength = 8192

// idSet takes one bit for each id, since the kernel hands them out in order.
type idSet map[uint32]uint64

func (s idSet) has(id uint32) bool { return s[id/64]&(1<<(id%64)) != 0 }
func (s idSet) add(id uint32)      { s[id/64] |= 1 << (id % 64) }

// A ledger settles each program once, as captured or missed, and queues what the handlers get.
//
// It knows of a load in three ways: from the kernel's record, from the hook, and from ids.
// Every id between those of its first and last marks is a program, whatever was lost.
type ledger struct {
	options WatchOptions
	queue   chan func()
	hook    *capture.Hook // nil with MethodLookup

	mark            capture.Handle // held to the end, so that other watchers do not miss it
	firstID, lastID uint32         // of the marks; 0 until they are made
	settled, types  idSet
	account         Account
}

func (l *ledger) init(options WatchOptions) {
	*l = ledger{options: options, queue: make(chan func(), watchQueueLength), settled: idSet{}, types: idSet{}}
	go func() {
		for call := range l.queue {
			call()
		}
	}()
}

// flush waits until the handlers have had all that is queued. It needs no lock.
func (l *ledger) flush() {
	done := make(chan struct{})
	l.queue <- func() { close(done) }
	<-done
}

// report queues a record. It needs no lock.
func (l *ledger) report(r record.Record) {
	if l.options.Record != nil {
		l.queue <- func() { l.options.Record(r) }
	}
}

// open makes the first mark, which also shows whether the kernel lets us see code.
// A kernel that refuses the mark may still allow lookups: the account is then not exact.
func (l *ledger) open() error {
	mark, err := capture.Mark()
	if err != nil {
		return nil
	}
	p, err := mark.Read()
	if err != nil {
		return errors.Join(err, mark.Close())
	}
	l.mark, l.firstID = mark, p.ID
	l.settled.add(p.ID)
	return nil
}

// seal makes the last mark. If it cannot, the account is not exact.
func (l *ledger) seal() {
	if l.firstID == 0 {
		return
	}
	if mark, err := capture.Mark(); err == nil {
		l.lastID, _ = mark.ID()
		l.settled.add(l.lastID)
		_ = mark.Close()
	}
}

// close settles the programs that only their ids tell of. The listeners have stopped.
func (l *ledger) close() error {
	var errs []error
	l.drain()
	for id := l.firstID + 1; id < l.lastID; id++ {
		l.fetch(id, "", reasonLost)
	}
	l.account.Exact = l.lastID > l.firstID // ids start again after 2^31
	if l.firstID != 0 {
		errs = append(errs, l.mark.Close())
	}
	if l.hook != nil {
		errs = append(errs, l.hook.Close())
	}
	l.flush()
	close(l.queue)
	return errors.Join(errs...)
}

func (l *ledger) isSettled(id uint32) bool {
	return l.settled.has(id) || l.hook != nil && id == l.hook.ID
}

// drain settles what the hook has copied.
func (l *ledger) drain() {
	if l.hook != nil {
		l.hook.Drain(func(p record.BPFProgram, types []byte) {
			// If its BTF went with an earlier program that was dropped, it is left for a lookup.
			if types != nil || !l.lacksTypes(p) {
				l.keep(p, types)
			}
		})
	}
}

// fetch settles a program that nobody holds for us. If it is gone, whyGone is the reason.
func (l *ledger) fetch(id uint32, name, whyGone string) {
	if l.isSettled(id) {
		return
	}
	handle, err := capture.Open(id)
	l.settle(id, handle, err, name, whyGone)
}

// settle takes the result of opening a program, and closes the handle.
func (l *ledger) settle(id uint32, handle capture.Handle, err error, name, whyGone string) {
	if err == nil {
		defer handle.Close()
	}
	// On Linux 5.10 the hook runs after the kernel's record, but always before the program can go.
	l.drain()
	if l.isSettled(id) {
		return
	}
	switch {
	case err == nil:
		l.read(id, handle, name)
	case !errors.Is(err, os.ErrNotExist):
		l.miss(id, name, "it cannot be opened: "+err.Error())
	case l.hook != nil:
		l.miss(id, name, reasonUnhooked+whyGone)
	default:
		l.miss(id, name, whyGone)
	}
}

func (l *ledger) read(id uint32, handle capture.Handle, name string) {
	p, err := handle.Read()
	var types []byte
	if err == nil && l.lacksTypes(p) {
		types, err = capture.ReadBTF(p.BTFID)
	}
	if err != nil {
		l.miss(id, cmp.Or(name, p.Name), "it cannot be read: "+err.Error())
		return
	}
	l.keep(p, types)
}

func (l *ledger) lacksTypes(p record.BPFProgram) bool {
	return l.options.BTF != nil && p.BTFID != 0 && !l.types.has(p.BTFID)
}

func (l *ledger) keep(p record.BPFProgram, types []byte) {
	if l.isSettled(p.ID) {
		return
	}
	l.settled.add(p.ID)
	l.account.Loaded++
	l.account.Captured++
	if l.lacksTypes(p) {
		l.types.add(p.BTFID)
		l.queue <- func() { l.options.BTF(record.BTF{ID: p.BTFID, Data: types}) }
	}
	if l.options.Program != nil {
		l.queue <- func() { l.options.Program(p) }
	}
}

func (l *ledger) miss(id uint32, name, reason string) {
	l.settled.add(id)
	l.account.Loaded++
	if limit := l.options.MaxMissed; limit <= 0 || len(l.account.Missed) < limit {
		l.account.Missed = append(l.account.Missed, Missed{ID: id, Name: name, Reason: reason})
	}
}
