package unwind

import "github.com/sideband-perf/sideband/record"

// Ending says why the user part of a call chain ends where it does.
type Ending uint8

// The endings. Recordings store their numbers.
const (
	Unexamined     Ending = iota // the sample has no user stack, or it was not unwound
	Whole                        // it reached the function that its thread began with
	DumpTooSmall                 // the caller's frame lies beyond the stack dump
	NoInformation                // code has neither unwind information nor a frame pointer
	OtherStack                   // the caller's frame is on another stack, which was not dumped
	NoFile                       // the binary with the unwind information was not found
	TooDeep                      // it has as many frames as were asked for
	Unclear                      // it may be whole or not
	NoDump                       // the kernel stopped copying the stack at a page that was not in memory
	NoFramePointer               // the kernel followed frame pointers into code that has none
	SkipsCaller                  // only the sampled function has none, so its caller is missing
	NeverCame                    // the kernel deferred it, and no record brought it
	GeneratedCode                // as NoInformation, in code that was made at run time
	NoRegister                   // it needs a register that a look at a blocked thread does not give
	RuntimeUnread                // the frames of a language's runtime could not all be read
	LanguageWhole                // a language's frames are whole, and the native ones among them end with the dump
	Suspended                    // the callers are those of a virtual thread, and its runtime keeps them off the stack

	Endings // their number
)

// Mark appends its ending to a chain that ends in a user address: that many user
// context markers, which mean nothing to other readers.
func Mark(chain []uint64, e Ending) []uint64 {
	for range e {
		chain = append(chain, record.ContextUser)
	}
	return chain
}

// Unmark undoes Mark. The kernel's own chains come back as they are, and Unexamined.
func Unmark(chain []uint64) ([]uint64, Ending) {
	end := len(chain)
	for end > 0 && chain[end-1] == record.ContextUser {
		end--
	}
	if end == len(chain) || UserPart(chain[:end]) == end {
		return chain, Unexamined
	}
	if marks := len(chain) - end; marks < int(Endings) {
		return chain[:end], Ending(marks)
	}
	return chain[:end], Unclear
}

// UserPart returns the index of the marker that starts a chain's user part, or else its length.
func UserPart(chain []uint64) int {
	for i, addr := range chain {
		if addr == record.ContextUser || addr == record.ContextUserDeferred {
			return i
		}
	}
	return len(chain)
}

// Framing is what is known of the frame pointer at some code.
type Framing uint8

// The kinds of Framing.
const (
	MaybeFramed Framing = iota
	Framed              // it points at this function's frame
	Frameless           // it does not, so a walk of frame pointers misses the caller
	Outermost           // there is no caller
	Linked              // like Frameless, but the link register has the caller
)

// Framing tells of the code at a file offset, which may be that of a return address.
func (t *Table) Framing(offset uint64, isReturn bool) Framing {
	if t == nil {
		return MaybeFramed
	}
	if isReturn {
		offset--
	}
	switch r := t.ruleOnce(place{offset, isReturn}); {
	case r.kind == outermost:
		return Outermost
	case r.inLink() && !isReturn:
		return Linked
	case r.frameless:
		return Frameless
	case r.framed:
		return Framed
	}
	return MaybeFramed
}
