package carry

import (
	"cmp"
	"encoding/binary"
	"iter"
	"math"
	"slices"

	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/internal/stack"
	"github.com/sideband-perf/sideband/record"
)

func appendRecord(records []byte, raw record.Raw) []byte {
	order := binary.NativeEndian
	records = order.AppendUint16(order.AppendUint32(records, uint32(raw.Type)), uint16(raw.Misc))
	return append(order.AppendUint16(records, uint16(record.HeaderSize+len(raw.Body))), raw.Body...)
}

func samplesIn(records []byte) iter.Seq[record.Raw] {
	return func(yield func(record.Raw) bool) {
		order := binary.NativeEndian
		for len(records) >= record.HeaderSize {
			size := int(order.Uint16(records[6:]))
			if size < record.HeaderSize || size > len(records) {
				return
			}
			raw := record.Raw{Type: record.Type(order.Uint32(records)), Misc: record.Misc(order.Uint16(records[4:])), Body: records[record.HeaderSize:size]}
			if records = records[size:]; raw.Type == record.TypeSample && !yield(raw) {
				return
			}
		}
	}
}

// replay looks at a round's samples, each with the mappings of its time. The recorder
// drains metadata last, so a round has all that its samples need, and some that is
// newer than the next round's first samples. That waits.
func (n *namer) replay(r round) {
	var overdue uint64
	if len(n.changes) > 0 {
		overdue = n.changes[len(n.changes)-1].time
	}
	n.changes = append(n.changes, r.changes...)
	slices.SortStableFunc(n.changes, func(a, b change) int { return cmp.Compare(a.time, b.time) })
	n.advance(0)
	if len(n.changes) == 0 {
		for raw := range samplesIn(r.samples) {
			n.visit(raw)
		}
		return
	}
	type timed struct {
		time uint64
		raw  record.Raw
	}
	var later []timed
	for raw := range samplesIn(r.samples) {
		if time, _ := n.layout.Time(raw); time < n.changes[0].time {
			n.visit(raw)
		} else {
			later = append(later, timed{time, raw})
		}
	}
	slices.SortFunc(later, func(a, b timed) int { return cmp.Compare(a.time, b.time) })
	for _, s := range later {
		n.advance(s.time)
		n.visit(s.raw)
	}
	n.advance(overdue)
}

// advance applies the changes up to a time.
func (n *namer) advance(time uint64) {
	for ; len(n.changes) > 0 && n.changes[0].time <= time; n.changes = n.changes[1:] {
		switch r := n.changes[0].Record.(type) {
		case *record.Exit:
			n.exited[r.TID] = r.PID
		case *record.Fork:
			if pid, reused := n.ending[r.TID]; reused {
				n.forget(pid, r.TID)
			}
			delete(n.exited, r.TID)
			delete(n.ending, r.TID)
		}
		n.machine.Apply(n.changes[0].Record)
	}
}

func (n *namer) visit(raw record.Raw) {
	s := &n.sample
	if n.layout.Sample(raw, s) != nil {
		return
	}
	n.thread = n.machine.Thread(s.PID, s.TID)
	user := n.thread.Space
	space := n.space(s.Mode)
	n.hit(space, s.IP, false)
	isReturn := false
	for _, addr := range s.Callchain {
		if addr >= record.ContextFirst {
			space, isReturn = n.space(stack.ContextMode(addr)), false
		} else {
			n.hit(space, addr, isReturn)
			isReturn = true
		}
	}
	for _, b := range s.Branches {
		for _, addr := range [...]uint64{b.From, b.To} {
			if addr > math.MaxInt64 {
				n.hit(&n.machine.Kernel, addr, false)
			} else {
				n.hit(user, addr, false)
			}
		}
	}
	if len(s.UserStack) > 0 {
		n.visitDump(user, s)
	}
}

// visitDump takes every word of a stack dump and its registers for an address of code,
// since any frame that unwinding finds comes from one of them.
func (n *namer) visitDump(user *machine.Space, s *record.Sample) {
	first, end := user.Bounds()
	guess := func(word uint64) {
		const addressBits = 1<<48 - 1 // arm64 signs a return address in the bits above
		if word &= addressBits; word-first < end-first && !n.seen(user, word, true) {
			n.pick(user, word, true)
			n.pick(user, word, false) // a signal interrupts at any instruction
		}
	}
	for _, word := range s.UserRegs.Values {
		guess(word)
	}
	for words := s.UserStack; len(words) >= 8; words = words[8:] {
		guess(binary.NativeEndian.Uint64(words))
	}
}

func (n *namer) space(mode record.Mode) *machine.Space {
	switch mode {
	case record.ModeKernel:
		return &n.machine.Kernel
	case record.ModeUser:
		return n.thread.Space
	}
	return nil
}

func (n *namer) hit(space *machine.Space, addr uint64, isReturn bool) {
	if space != nil && !n.seen(space, addr, isReturn) {
		n.pick(space, addr, isReturn)
	}
}

const recentBits = 14

type recentHit struct{ addr, context uint64 }

// seen reports whether an address was lately hit with the same mappings, as most were.
func (n *namer) seen(space *machine.Space, addr uint64, isReturn bool) bool {
	hit := recentHit{addr, space.Version() << 1}
	if isReturn {
		hit.context |= 1
	}
	slot := &n.recent[(addr^hit.context<<40)*0x9e3779b97f4a7c15>>(64-recentBits)]
	if *slot == hit {
		return true
	}
	*slot = hit
	return false
}
