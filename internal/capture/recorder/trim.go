package recorder

import (
	"encoding/binary"
	"runtime"
	"sync"
	"unsafe"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/stage"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/record"
)

// A trimmer cuts a dump off where its thread's stack begins, before it is copied out of the
// ring. Most stacks take a small part of a dump. Unwinding tells it where they begin.
type trimmer struct {
	sampled, stored *record.Layout

	// These belong to the goroutine that drains the rings.
	sample     record.Sample
	doubt      bool // a dump has ended at a new place, which may be a page that is not in memory
	prefetched byte // keeps the compiler from dropping the loads

	mu      sync.Mutex
	threads [1 << 10]threadStack // by id; a collision costs only copying
}

type threadStack struct {
	tid     int32
	root    unwind.Root
	dumpEnd uint64 // where the kernel last had to stop copying
	nested  bool   // the root was that of a stack within another, so no dump is trimmed
}

// thread returns what is known of a thread. The caller holds the lock.
func (t *trimmer) thread(tid int32) *threadStack {
	thread := &t.threads[uint32(tid)%uint32(len(t.threads))]
	if thread.tid != tid {
		*thread = threadStack{tid: tid}
	}
	return thread
}

// stackPointer returns false unless a sample has a dump that is not to be stored.
func (t *trimmer) stackPointer(s *record.Sample) (uint64, bool) {
	attr := &t.sampled.Attrs()[s.Event]
	stored := t.stored.Attrs() // It lacks the events that waits are made from.
	if s.UserStackSize == 0 || s.Event < len(stored) && stored[s.Event].SampleType == attr.SampleType {
		return 0, false
	}
	return unwind.StackPointer(object.MachineOf(runtime.GOARCH), s, attr.SampleRegsUser)
}

// appendTrimmed appends a record. Of a dump, it leaves out what unwinding will not read.
func (t *trimmer) appendTrimmed(dst []byte, raw record.Raw) []byte {
	if t == nil || raw.Type != record.TypeSample {
		return raw.Append(dst)
	}
	t.prefetch(raw.Body)
	s := &t.sample
	if t.sampled.Sample(raw, s) != nil {
		return raw.Append(dst)
	}
	sp, ok := t.stackPointer(s)
	if !ok {
		return raw.Append(dst)
	}
	needed := t.needed(s, sp)
	if needed+8 >= s.UserStackSize {
		return raw.Append(dst)
	}
	// The room stays larger than what is filled, or the dump would pass for one that was too small.
	const word = 8
	room := needed&^(word-1) + word
	dump := uint64(address(s.UserStack) - address(raw.Body))
	tail := raw.Body[dump+s.UserStackSize+word:]
	raw.Body = raw.Body[:dump+room]

	start := len(dst)
	dst = append(binary.NativeEndian.AppendUint64(raw.Append(dst), needed), tail...)
	binary.NativeEndian.PutUint64(dst[start+record.HeaderSize+int(dump)-word:], room)
	binary.NativeEndian.PutUint16(dst[start+record.HeaderSize-2:], uint16(len(dst)-start))
	return dst
}

// prefetch loads both ends of a record at once. Another CPU has written it, and decoding would wait for each part in turn.
func (t *trimmer) prefetch(body []byte) {
	const cacheLine, head = 64, 1024
	if len(body) <= head {
		return
	}
	sum := body[len(body)-1]
	for i := 0; i < head; i += cacheLine {
		sum += body[i]
	}
	t.prefetched = sum
}

func address(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }

// needed returns how many bytes of a sample's dump can be part of its stack.
func (t *trimmer) needed(s *record.Sample, sp uint64) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	thread := t.thread(s.TID)
	if !thread.nested && thread.root.IsIn(s.UserStack, sp) {
		return thread.root.Top - sp
	}
	filled := uint64(len(s.UserStack))
	if filled < s.UserStackSize && sp+filled != thread.dumpEnd {
		thread.dumpEnd = sp + filled
		t.doubt = true
	}
	return filled
}

// Walker implements [stage.Runtime].
func (*trimmer) Walker(*replay.Event) unwind.Walker { return nil }

// Merge implements [stage.Runtime]. It learns from a stack, and leaves it as it is.
func (t *trimmer) Merge(e *replay.Event, stack *stage.Stack) {
	if len(stack.Pointers) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	thread, sp := t.thread(e.Fields.TID), stack.Pointers[0]
	switch known := thread.root.IsIn(e.Fields.UserStack, sp); {
	case known && stack.Ending == unwind.NoDump && thread.root.Top == sp+uint64(len(e.Fields.UserStack)):
		thread.nested = true
	case known && stack.Root.Top > thread.root.Top:
		thread.nested = true
	case !known && stack.Root.Top != 0:
		thread.root = stack.Root
	}
}
