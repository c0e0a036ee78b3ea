package trace

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/syscalls"
	"github.com/sideband-perf/sideband/internal/replay/tracefmt"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/internal/view/calls"
)

// The tracepoints that tell of calls without BPF, each of one half.
const (
	EnterEvent = "raw_syscalls:sys_enter"
	ExitEvent  = "raw_syscalls:sys_exit"
)

// halves joins each thread's entries to its exits.
type halves struct {
	formats tracefmt.Formats
	events  []half // by index
	threads map[int32]*thread
}

// half says how to read an event. Neither args nor ret is set for one that is no system call.
type half struct{ id, args, ret tracefmt.Field }

type thread struct {
	calls.Entry
	inCall bool
	fresh  bool // its first return is from its parent's call
}

func (h *halves) learn(r *replay.Recording) {
	for _, event := range r.Events[min(len(h.events), len(r.Events)):] {
		var found half
		if event.Name == EnterEvent || event.Name == ExitEvent {
			if format, _ := h.formats.Of(r.Header.TracingData, event.Attr.Config); format != nil {
				found.id, _ = format.Field("id")
				found.args, _ = format.Field("args")
				found.ret, _ = format.Field("ret")
			}
		}
		h.events = append(h.events, found)
		if h.threads == nil && found.id.Kind() != tracefmt.Missing {
			h.threads = map[int32]*thread{}
		}
	}
}

func (h *halves) fork(tid int32) {
	if h.threads != nil {
		h.threads[tid] = &thread{fresh: true}
	}
}

// forget is for a loss, after which an exit may be that of a later call.
func (h *halves) forget() { clear(h.threads) }

func (h *halves) unfinished() (entries []*calls.Entry) {
	for _, t := range h.threads {
		if t.inCall {
			entries = append(entries, &t.Entry)
		}
	}
	slices.SortFunc(entries, func(a, b *calls.Entry) int { return cmp.Compare(a.Start, b.Start) })
	return entries
}

func (p *Printer) addHalf(b *replay.Batch, e *replay.Event) {
	if int(e.Index) >= len(p.halves.events) {
		return
	}
	fields, data := &p.halves.events[e.Index], e.Fields.Raw
	number, ok := fields.id.Int(data)
	if !ok {
		return
	}
	t := p.halves.threads[e.Task.TID]
	if t == nil {
		t = new(thread)
		p.halves.threads[e.Task.TID] = t
	}
	call := p.table.Spec(int32(number), e.Fields.UserRegs.ABI == unwind.ABI32)
	if result, exits := fields.ret.Int(data); exits {
		p.exit(t, b, e, call, result)
		return
	}
	if t.inCall {
		p.show(&t.Entry)
	}
	t.Call = syscalls.Call{Spec: call, State: syscalls.Unfinished, Start: e.Time}
	args, _ := fields.args.Bytes(data)
	for i := range min(len(t.Values), len(args)/8) {
		t.Values[i] = binary.LittleEndian.Uint64(args[8*i:])
	}
	p.describe(&t.Entry, b, e)
	t.inCall, t.fresh = true, false
	if t.Final {
		p.show(&t.Entry)
		delete(p.halves.threads, e.Task.TID)
	}
}

// returnsAs reports whether an exit can be that of the thread's call.
func (t *thread) returnsAs(call *syscalls.Spec) bool {
	const replacedRegisters = -1 // by rt_sigreturn
	// On amd64 every exec returns as the new program's execve. Only an exec changes the ABI.
	executed := t.Effect == syscalls.Executes || t.Compat != call.Compat
	return call.Number == t.Number || call.Number == replacedRegisters || executed
}

func (p *Printer) exit(t *thread, b *replay.Batch, e *replay.Event, call *syscalls.Spec, result int64) {
	switch {
	case t.inCall && t.returnsAs(call):
		t.State = syscalls.Finished
		t.Duration = e.Time - min(t.Start, e.Time)
		t.Comm = e.Task.Comm
	case t.fresh && result == 0:
		t.fresh = false
		return
	default:
		if t.inCall {
			p.show(&t.Entry)
		}
		t.Call = syscalls.Call{Spec: call, State: syscalls.Continued, Start: e.Time}
		p.describe(&t.Entry, b, e)
	}
	t.Value = result
	t.inCall = false
	p.show(&t.Entry)
}
