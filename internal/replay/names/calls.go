package names

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"iter"
	"runtime"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/record"
)

// samplesLink reports whether a recording's samples have the link register.
func samplesLink(b *replay.Batch) bool {
	link := unwind.LinkRegister(object.MachineOf(cmp.Or(b.Recording.Header.Arch, runtime.GOARCH)))
	return link != 0 && slices.ContainsFunc(b.Attrs, func(a record.Attr) bool { return a.SampleRegsUser&link != 0 })
}

// Framing says whether a chain of frame pointers has the caller of a location in a file.
func (n *Namer) Framing(l stack.Location) unwind.Framing {
	switch framing := n.Table(l.Object).Framing(l.Position, l.Return); {
	case framing != unwind.Linked:
		return framing
	case n.linked.Load():
		return unwind.Framed
	}
	return unwind.Frameless
}

// function returns the symbol that holds a location, and the location's address beside it.
// The symbol has no name if it is unknown. Unlike Frame, it warns of no missing file.
func (n *Namer) function(l stack.Location) (symbol object.Symbol, addr uint64) {
	switch {
	case l.Object == nil:
		return symbol, 0
	case l.Object.Kind == machine.Generated, l.Object.Kind == machine.Anonymous, l.Object.Kind == machine.Language:
		return object.Symbol{Name: n.Frame(l, Detail{Symbols: true}).Symbol}, 0
	}
	if c := n.carried(l.Object); c != nil {
		addr = c.Address(l.Position)
		if symbol, looked := c.Symbol(addr - inCall(l)); looked {
			return symbol, addr
		}
	}
	file, addr := n.Place(l)
	symbol, _ = file.Find(addr)
	return symbol, addr + inCall(l)
}

// SameFunction reports whether two locations lie in one function, as far as can be told.
func (n *Namer) SameFunction(a, b stack.Location) bool {
	if a.Object != b.Object {
		return false
	}
	first, _ := n.function(a)
	second, _ := n.function(b)
	if first.Name == "" && second.Name == "" {
		return a.Near(b)
	}
	// A compiler moves a function's rare paths to a symbol of their own.
	hot := func(name string) string { return strings.TrimSuffix(name, ".cold") }
	return hot(first.Name) == hot(second.Name)
}

// CallOf finds a direct call of callee's function in that of caller, if its code is at hand.
// It returns how far from caller the call returns: that of the nearest call before it, or else of the last.
func (n *Namer) CallOf(callee, caller stack.Location) (distance int64, ok bool) {
	holder, addr := n.function(caller)
	wanted, _ := n.function(callee)
	if holder.End == 0 || wanted.End == 0 {
		return 0, false
	}
	file, _ := n.Place(caller)
	code, err := file.Code(holder)
	if err != nil {
		return 0, false
	}
	matches := func(target uint64) bool {
		if callee.Object == caller.Object && target == wanted.Start {
			return true
		}
		stub, _ := file.Find(target)
		return stub.Start == target && strings.TrimSuffix(stub.Name, "@plt") == wanted.Name && stub.Name != wanted.Name
	}
	for next, target := range directCalls(file.Machine(), code, holder.Start) {
		if ok && distance <= 0 && next > addr {
			break
		}
		if matches(target) {
			distance, ok = int64(next-addr), true
		}
	}
	return distance, ok
}

// directCalls yields the return address and the target of all that looks like a call. On x86 some
// are parts of other instructions, which seldom point at the start of a function.
func directCalls(arch elf.Machine, code []byte, start uint64) iter.Seq2[uint64, uint64] {
	const x86Call, arm64Call = 0xe8, 0x25
	return func(yield func(next, target uint64) bool) {
		for at := 0; at+4 <= len(code); at++ {
			word := binary.LittleEndian.Uint32(code[at:])
			next := start + uint64(at) + 4
			var target uint64
			switch {
			case arch == elf.EM_AARCH64 && at%4 == 0 && word>>26 == arm64Call:
				target = next - 4 + uint64(int32(word<<6)>>4)
			case (arch == elf.EM_X86_64 || arch == elf.EM_386) && at > 0 && code[at-1] == x86Call:
				target = next + uint64(int32(word))
			default:
				continue
			}
			if !yield(next, target) {
				return
			}
		}
	}
}
