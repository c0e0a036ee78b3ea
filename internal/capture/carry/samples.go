package carry

import (
	"encoding/binary"
	"math"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/record"
)

// visitSample picks the symbol of every address in a sample.
func (n *namer) visitSample(e *replay.Event) {
	task := e.Task
	n.hit(task, task.Space(e.Mode), e.IP, false)
	for link := range record.Chain(e.Mode, e.Callchain) {
		n.hit(task, task.Space(link.Mode), link.Addr, link.Return)
	}
	for _, b := range e.Fields.Branches {
		for _, addr := range [...]uint64{b.From, b.To} {
			if addr > math.MaxInt64 {
				n.hit(task, &task.Kernel, addr, false)
			} else {
				n.hit(task, &task.User, addr, false)
			}
		}
	}
	// Even without a dump, arm64's link register may hold a caller.
	if len(e.Fields.UserStack) > 0 || len(e.Fields.UserRegs.Values) > 0 {
		n.visitDump(task, e.Fields)
	}
}

// visitDump takes every word of a stack dump and its registers for an address of code,
// since any frame that unwinding finds comes from one of them.
func (n *namer) visitDump(task *machine.Task, s *record.Sample) {
	const addressBits = 1<<48 - 1 // arm64 signs a return address in the bits above.
	first, end := task.User.Bounds()
	for _, word := range s.UserRegs.Values {
		if addr := word & addressBits; addr-first < end-first {
			n.guess(task, addr)
		}
	}
	if s.UserRegs.ABI == unwind.ABI32 {
		for words := s.UserStack; len(words) >= 4; words = words[4:] {
			n.guess(task, uint64(binary.NativeEndian.Uint32(words)))
		}
		return
	}
	for words := s.UserStack; len(words) >= 8; words = words[8:] {
		if addr := binary.NativeEndian.Uint64(words) & addressBits; addr-first < end-first {
			n.guess(task, addr)
		}
	}
}

func (n *namer) guess(task *machine.Task, addr uint64) {
	if !n.seen(&task.User, addr, true) {
		n.pick(task, &task.User, addr, true)
		n.pick(task, &task.User, addr, false) // A signal interrupts at any instruction.
	}
}

func (n *namer) hit(task *machine.Task, space *machine.Space, addr uint64, isReturn bool) {
	if !n.seen(space, addr, isReturn) {
		n.pick(task, space, addr, isReturn)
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
