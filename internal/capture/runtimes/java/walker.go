package java

import (
	"errors"
	"path"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stage"
	"github.com/sideband-perf/sideband/internal/symbol/hotspot"
	"github.com/sideband-perf/sideband/internal/symbol/language"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
)

// A walker is one core's [stage.Runtime], and the [unwind.Walker] of the sample at hand.
type walker struct {
	reader    *Reader
	functions map[function]language.ID
	frames    []hotspot.Frame
	warned    bool

	// These are the sample's.
	process *process
	event   *replay.Event
	stack   hotspot.Stack // without IsNative until it is needed
	unnamed bool
}

type function struct {
	name, file string
	stub       bool
}

func (w *walker) Walker(e *replay.Event) unwind.Walker {
	w.process, w.event, w.stack, w.unnamed = nil, nil, hotspot.Stack{}, false
	if w.reader.host.Watched.Load() == 0 {
		return nil
	}
	p := w.reader.process(e.Task.PID)
	if p == nil || p.refused.Load() {
		return nil
	}
	// The sample may come from an earlier or a later program with the same id.
	if o, _ := e.Task.User.Find(p.text); o == nil || o.Path != p.library.Path || e.Time < p.time {
		return nil
	}
	w.process, w.event = p, e
	return w
}

// Merge counts a stack among the cut ones if one of its frames has no name.
func (w *walker) Merge(e *replay.Event, stack *stage.Stack) {
	if e == w.event && stack.Ending == unwind.DumpTooSmall && w.stack.IsNative == nil {
		w.warnOfBuffers(stack.Chain)
	}
	if w.unnamed && stack.Ending == unwind.Whole {
		stack.Ending = unwind.RuntimeUnread
	}
}

// The DWARF numbers of the registers that the interpreter uses.
const rax, rbx, r13 = 0, 3, 13

func (w *walker) Step(chain []uint64, f unwind.Frame) ([]uint64, unwind.Ending, bool) {
	vm, err := w.process.open()
	if errors.Is(err, hotspot.ErrStarting) {
		return w.stepStarting(chain, f)
	}
	if err != nil || !vm.Holds(f.PC()) {
		return chain, unwind.Unexamined, false
	}
	if w.stack.IsNative == nil {
		w.stack.Base, w.stack.Bytes = f.Dump()
		w.stack.When.From, w.stack.When.To = w.reader.host.Clock.Bounds(w.event.Time)
		w.stack.IsNative = w.isNative
	}
	known := func(value uint64, ok bool) uint64 {
		if !ok {
			return 0
		}
		return value
	}
	regs := hotspot.Registers{PC: f.PC(), SP: f.SP(), FP: known(f.FP()), Called: f.Called}
	regs.BX, regs.R13 = known(f.Register(rbx)), known(f.Register(r13))
	if !f.Called {
		regs.AX = known(f.Register(rax))
	}
	step := vm.Step(w.frames[:0], regs, w.stack)
	w.frames = step.Frames
	chain = w.appendFrames(chain)
	if !f.Called && len(w.frames) > 1 && !vm.ExactLines {
		w.warnOfInlining()
	}
	switch step.Outcome {
	case hotspot.Found:
		f.Return(step.Caller.PC, step.Caller.SP, step.Caller.FP)
		return chain, unwind.Unexamined, true
	case hotspot.BeyondDump:
		f.Load(step.Missing) // The unwinder tells from this why the dump ended.
		return chain, unwind.Unclear, true
	case hotspot.Suspended:
		return chain, unwind.Suspended, true
	default:
		return chain, unwind.RuntimeUnread, true
	}
}

// stepStarting steps out of the code with which a JVM examines the CPU, before any Java code runs.
func (w *walker) stepStarting(chain []uint64, f unwind.Frame) ([]uint64, unwind.Ending, bool) {
	fp, _ := f.FP()
	callerFP, _ := f.Load(fp)
	pc, _ := f.Load(fp + 8)
	w.frames = append(w.frames[:0], hotspot.Frame{Function: "[JVM start-up]", Stub: true})
	if fp < f.SP() || !w.isNative(pc) {
		return w.appendFrames(chain), unwind.RuntimeUnread, true
	}
	f.Return(pc, fp+16, callerFP)
	return w.appendFrames(chain), unwind.Unexamined, true
}

func (w *walker) isNative(pc uint64) bool {
	o, _ := w.event.Task.User.Find(pc)
	return o != nil && o.Kind == machine.File
}

func (w *walker) warnOfInlining() {
	if !w.warned {
		w.warned = true
		w.reader.host.Notice("in compiled Java code, a sample's own line and inlined methods are those of the next call or safepoint.\n" +
			"For exact ones, start the JVM with -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints")
	}
}

// warnOfBuffers is given a stack that ended before any Java frame. One such
// wait may be most of a profile, and too few for the usual warning of cut stacks.
func (w *walker) warnOfBuffers(chain []uint64) {
	if len(chain) == 0 {
		return
	}
	if o, _ := w.event.Task.User.Find(chain[len(chain)-1]); o != nil && path.Base(o.Path) == "libjava.so" {
		w.reader.host.Notice("where Java reads or writes a file, its buffer fills a stack dump of 8 KB, such as a wait has.\n" +
			"To show the methods there, add --call-graph unwind,16384")
	}
}

// appendFrames adds the frames of a step, which stand for the address at the end of the chain.
func (w *walker) appendFrames(chain []uint64) []uint64 {
	if len(w.frames) == 0 {
		return append(chain, uint64(language.Nothing.Hiding(1)))
	}
	hidden := 1
	for _, f := range w.frames {
		kind := language.Interpreted
		if f.Inlined {
			kind = language.Inlined
		} else if f.Compiled || f.Stub {
			kind = language.Compiled
		}
		w.unnamed = w.unnamed || f.Function == ""
		chain = append(chain, uint64(w.id(f).At(f.Line, kind).Hiding(hidden)))
		hidden = 0
	}
	return chain
}

const maxFunctions = 1 << 16

func (w *walker) id(f hotspot.Frame) language.ID {
	key := function{f.Function, f.File, f.Stub}
	if id, ok := w.functions[key]; ok {
		return id
	}
	if w.functions == nil || len(w.functions) >= maxFunctions {
		w.functions = map[function]language.ID{}
	}
	described := language.Function{Language: "java", Name: f.Function, Module: "[java]", File: f.File}
	if f.Stub {
		described.Module = "[jvm]"
	}
	if f.Function == "" {
		described.Name = "[unknown Java method]"
	}
	w.functions[key] = w.reader.host.Function(described)
	return w.functions[key]
}
