// Package runtimes is what the readers of language runtimes share. Each reader is a stage of the
// engine that unwinds stacks while they are recorded, and puts its language's frames into call chains.
// It only reads: it never stops, signals or writes to its target.
package runtimes

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stage"
	"github.com/sideband-perf/sideband/internal/symbol/language"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/record"
)

// Reader reads one language's runtime, in all the processes of a recording.
// Its methods run beside each other, and beside its stages.
type Reader interface {
	// Note is given each mapping, fork and name as it arrives, a round or two before its
	// turn in the engine and in no certain order. It holds up the engine, so it must be quick.
	Note(record.Record)
	// Stage returns the part of the reader that runs on one core.
	Stage() stage.Runtime
	// Forget is told of the processes that will have no more samples.
	Forget(machine.Gone)
	// Close is called once the engine has stopped.
	Close() error
}

// Host is what a recorder offers its readers. Any goroutine may use it.
type Host struct {
	// Files opens what the target has mapped, even if that is deleted or in a container.
	Files *mapped.Holder
	// Clock tells when a sample was taken.
	Clock Clock
	// Watched counts the processes whose memory is read at a sample's turn in the engine.
	// While there are any, the recorder keeps samples waiting for less time.
	Watched atomic.Int32

	mu        sync.Mutex
	functions map[language.Function]language.ID
	fresh     []*record.Ksymbol
	noticed   map[string]bool
	notices   []string
}

// maxFunctions bounds the memory of a recording that never ends.
const maxFunctions = 1 << 18

// Function returns the id of a function, which is good for the whole recording and in every process.
func (h *Host) Function(f language.Function) language.ID {
	h.mu.Lock()
	defer h.mu.Unlock()
	id, known := h.functions[f]
	if !known && len(h.functions) >= maxFunctions {
		h.notice(fmt.Sprintf("the recording has named %d functions of languages. Further ones are shown as [other]", maxFunctions))
		f = language.Function{Language: f.Language, Name: "[other]", Module: "[" + f.Language + "]"}
		id, known = h.functions[f]
	}
	if known {
		return id
	}
	if h.functions == nil {
		h.functions = map[language.Function]language.ID{}
	}
	id = language.ID(len(h.functions) + 1)
	h.functions[f] = id
	h.fresh = append(h.fresh, f.Record(id))
	return id
}

// TakeRecords returns the records of the functions that are new since the last call.
func (h *Host) TakeRecords() []*record.Ksymbol {
	h.mu.Lock()
	defer h.mu.Unlock()
	fresh := h.fresh
	h.fresh = nil
	return fresh
}

// maxNotices keeps a recording of a whole machine from saying much the same about each process.
const maxNotices = 20

// Notice tells the user of a fallback, once for each text.
func (h *Host) Notice(format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.notice(fmt.Sprintf(format, args...))
}

func (h *Host) notice(text string) {
	if h.noticed[text] || len(h.noticed) >= maxNotices {
		return
	}
	if h.noticed == nil {
		h.noticed = map[string]bool{}
	}
	h.noticed[text] = true
	h.notices = append(h.notices, text)
}

// TakeNotices returns the notices that are new since the last call.
func (h *Host) TakeNotices() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	notices := h.notices
	h.notices = nil
	return notices
}
