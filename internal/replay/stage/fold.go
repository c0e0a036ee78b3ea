package stage

import (
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/symbol/language"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/record"
)

// Folding says what becomes of the native frames that a language's frames stand for.
type Folding struct {
	Keep     bool // leave them in
	NoStacks bool // as in [replay.Options]
	NoInline bool // leave out the language's inlined functions too
}

// Fold is a parallel stage that takes a runtime's own frames out of call chains. A sample
// in the interpreter so becomes one of the function that was being interpreted.
func Fold(options Folding) func() replay.Stage {
	return func() replay.Stage { return (&folding{Folding: options}).process }
}

type folding struct {
	Folding
	scratch []uint64
}

func (f *folding) process(b *replay.Batch) {
	if !b.Languages {
		return
	}
	for i := range b.Events {
		e := &b.Events[i]
		f.fold(b, e)
		if f.NoStacks { // The reader kept it only for this.
			e.Callchain, e.Ending = nil, unwind.Unexamined
		}
	}
}

func (f *folding) fold(b *replay.Batch, e *replay.Event) {
	first := unwind.UserPart(e.Callchain) + 1
	if e.Ending == unwind.Unexamined || first >= len(e.Callchain) {
		return
	}
	chain := append(f.scratch[:0], e.Callchain[:first]...)
	floor := first // A frame hides none of its language's.
	found := false
	for _, addr := range e.Callchain[first:] {
		if !language.Is(addr) {
			chain = append(chain, addr)
			continue
		}
		found = true
		frame := language.Frame(addr)
		if !f.Keep {
			chain = chain[:max(floor, len(chain)-frame.Hidden())]
		}
		if frame = frame.Hiding(0); frame != language.Nothing && (!f.NoInline || !frame.IsInlined()) {
			chain = append(chain, uint64(frame))
		}
		floor = len(chain)
	}
	f.scratch = chain
	if !found || len(chain) == first {
		return
	}
	if e.Mode == record.ModeUser && chain[first] != e.Callchain[first] && chain[first] < record.ContextFirst {
		e.IP = chain[first]
	}
	e.Callchain = b.KeepChain(chain)
}
