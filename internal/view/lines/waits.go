package lines

import (
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// waitFields are those of a line that describes a wait. A choice of fewer is for a program to read.
const waitFields = Comm | Time | Period | EventName

// appendWait appends a wait's length, state and waker. They stand before the period, since
// the tools that read perf's text look for that and the event at the end of the line.
func appendWait(dst []byte, e *Entry) []byte {
	state, _ := e.Wait.Get(label.State)
	dst = append(append(unit.AppendTime(dst, e.Period), ' '), state...)
	if waker, ok := e.Wait.Get(label.Waker); ok {
		dst = append(append(dst, ", woken by "...), safe.Text(waker)...)
	}
	return append(dst, ": "...)
}

// appendWaitKeys appends nothing for a sample that is no wait.
func appendWaitKeys(dst []byte, e *Entry) []byte {
	state, ok := e.Wait.Get(label.State)
	if !ok {
		return dst
	}
	waker, _ := e.Wait.Get(label.Waker)
	dst = AppendString(key(dst, "unit"), unit.Nanoseconds.String())
	dst = AppendString(key(dst, "state"), state)
	return appendKnown(key(dst, "waker"), waker)
}
