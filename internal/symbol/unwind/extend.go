package unwind

import (
	"slices"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/record"
)

// Extend continues the chain that Unwind has just returned with the addresses that
// the kernel found by frame pointers, which reach beyond the dump and across stacks.
// It takes them only for as long as the code is not known to lack frame pointers.
func (u *Unwinder) Extend(
	chain []uint64, ending Ending, space *machine.Space, walked []uint64, limit int,
) ([]uint64, Ending) {
	if ending != DumpTooSmall && ending != OtherStack && ending != NoDump || u.walked {
		return chain, ending
	}
	own := chain[UserPart(chain):]
	r := u.last
	frames := 0
	for _, addr := range own {
		if addr != record.ContextUser {
			frames++
		}
	}
	for _, pc := range walked[u.junction(own, walked):] {
		caller := u.rule(space, pc, !r.interrupted)
		if r.frameless || r.trampoline || r.kind == switching && !r.framed || caller.kind == unmapped {
			break
		}
		if u.Walker != nil && caller == &u.undescribed {
			break // Only the walker can tell such frames apart, and it needs the dump.
		}
		if frames++; frames > limit {
			return chain, TooDeep
		}
		if r.interrupted || caller.trampoline {
			chain = append(chain, record.ContextUser)
		}
		chain = append(chain, pc)
		r = caller
		if r.kind == outermost {
			return chain, Whole
		}
	}
	return chain, ending
}

// junction returns the index in walked of the caller of the last frame, or else its length.
func (u *Unwinder) junction(own, walked []uint64) int {
	// Retrace the kernel's steps to the frame pointer at which unwinding stopped.
	f := &u.frame
	wanted, ok := f.get(u.arch.fp)
	for i, fp := 1, u.firstFP; ok && i < len(walked); i++ {
		if fp == wanted {
			return i
		}
		if fp+8 == f.base && u.arch.link {
			fp = u.firstCFA - 8 // Go keeps its frame pointers just below its frames, so the dump lacks the first
		} else {
			fp, ok = f.load(fp)
		}
	}
	// Failing that, join the chains at the last address, if it occurs just once in each.
	last := own[len(own)-1]
	i := slices.Index(walked, last)
	if i >= 0 && !slices.Contains(walked[i+1:], last) && slices.Index(own, last) == len(own)-1 {
		return i + 1
	}
	return len(walked)
}
