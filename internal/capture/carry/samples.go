package carry

import (
	"encoding/binary"
	"math"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/record"
)

// Visitor finds the addresses whose symbols a recording must carry.
type Visitor struct {
	// Hit is told of each address that lies in a mapping, and seldom twice of the same.
	Hit func(task *machine.Task, m *machine.Mapping, addr uint64, isReturn bool)

	recent [1 << recentBits][4]recentHit // each set fills a cache line, the newest first
}

// Visit passes on every address in a sample.
func (v *Visitor) Visit(e *replay.Event) {
	task := e.Task
	v.hit(task, task.Space(e.Mode), e.IP, false)
	for link := range record.Chain(e.Mode, e.Callchain) {
		v.hit(task, task.Space(link.Mode), link.Addr, link.Return)
	}
	for _, b := range e.Fields.Branches {
		for _, addr := range [...]uint64{b.From, b.To} {
			if addr > math.MaxInt64 {
				v.hit(task, &task.Kernel, addr, false)
			} else {
				v.hit(task, &task.User, addr, false)
			}
		}
	}
	// Even without a dump, arm64's link register may hold a caller.
	if len(e.Fields.UserStack) > 0 || len(e.Fields.UserRegs.Values) > 0 {
		v.visitDump(task, e.Fields)
	}
}

// visitDump takes every word of a stack dump and its registers for an address of code,
// since any frame that unwinding finds comes from one of them.
func (v *Visitor) visitDump(task *machine.Task, s *record.Sample) {
	const addressBits = 1<<48 - 1 // arm64 signs a return address in the bits above.
	first, end := task.User.Bounds()
	for _, word := range s.UserRegs.Values {
		if addr := word & addressBits; addr-first < end-first {
			v.guess(task, addr)
		}
	}
	if s.UserRegs.ABI == unwind.ABI32 {
		for words := s.UserStack; len(words) >= 4; words = words[4:] {
			v.guess(task, uint64(binary.NativeEndian.Uint32(words)))
		}
		return
	}
	for words := s.UserStack; len(words) >= 8; words = words[8:] {
		if addr := binary.NativeEndian.Uint64(words) & addressBits; addr-first < end-first {
			v.guess(task, addr)
		}
	}
}

func (v *Visitor) guess(task *machine.Task, addr uint64) {
	if !v.seen(&task.User, addr, true) {
		v.pick(task, &task.User, addr, true)
		v.pick(task, &task.User, addr, false) // A signal interrupts at any instruction.
	}
}

func (v *Visitor) hit(task *machine.Task, space *machine.Space, addr uint64, isReturn bool) {
	if !v.seen(space, addr, isReturn) {
		v.pick(task, space, addr, isReturn)
	}
}

func (v *Visitor) pick(task *machine.Task, space *machine.Space, addr uint64, isReturn bool) {
	if m := space.Mapping(addr); m != nil {
		v.Hit(task, m, addr, isReturn)
	}
}

const recentBits = 12

type recentHit struct{ addr, context uint64 }

// seen reports whether an address was lately hit with the same mappings, as most were.
func (v *Visitor) seen(space *machine.Space, addr uint64, isReturn bool) bool {
	hit := recentHit{addr, space.Version() << 1}
	if isReturn {
		hit.context |= 1
	}
	set := &v.recent[(addr^hit.context<<40)*0x9e3779b97f4a7c15>>(64-recentBits)]
	for i := range set {
		if set[i] == hit {
			return true
		}
	}
	copy(set[1:], set[:])
	set[0] = hit
	return false
}
