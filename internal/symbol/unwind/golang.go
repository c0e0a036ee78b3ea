package unwind

// goRule returns the rule for code of Go's.
func (t *Table) goRule(addr uint64) (rule, bool) {
	f, ok := t.golang.Find(addr)
	if !ok {
		return rule{}, false
	}
	size, ok := f.FrameSize(addr)
	name := f.Name()
	switch {
	case f.Outermost(), name == "runtime.mcall", name == "runtime.clone":
		// The scheduler starts afresh from mcall, and a thread from clone.
		return rule{kind: outermost}, true
	case !ok:
		return rule{}, false
	case f.SetsStack() && name != "runtime.cgocallback": // which fakes an ordinary frame
		return rule{kind: switching, framed: size > 0}, true
	}
	// A signal handler makes the interrupted code seem to have called these.
	r := rule{interrupted: name == "runtime.asyncPreempt" || name == "runtime.sigpanic" || name == "runtime.sigpanic0"}
	r.framed = size > 0
	r.frameless = size == 0
	if !t.arch.link {
		r.cfa = fromRegister(amd64SP, size+8)
		r.pc = saved(-8)
		if size > 0 {
			r.restores = []restore{{saved(-16), amd64FP}}
		}
		return r, true
	}
	r.cfa, r.pc = fromRegister(arm64SP, size), fromRegister(arm64LR, 0)
	if r.interrupted {
		const pushed = 16 // by the handler, to keep the link register
		r.cfa.offset += pushed
		r.restores = []restore{{saved(-pushed), arm64LR}}
	}
	if size > 0 {
		r.pc = saved(-r.cfa.offset)
		r.restores = append(r.restores, restore{saved(-r.cfa.offset - 8), arm64FP})
	}
	return r, true
}
