package schedtext

import (
	"io"
	"strconv"

	"github.com/sideband-perf/sideband/internal/analysis/sched"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

const nameWidth = 30

// History is the [sched.Watcher] that prints a line for each slice.
type History struct {
	W                  io.Writer
	State, Next        bool // add these columns
	Wakeups, Movements bool // add lines for these

	begun bool
	text  []byte
	names map[*sched.Thread]name
}

// A name is a thread as it is printed, and what that was made from.
type name struct {
	comm, text string
	pid        int32
}

func spell(t *sched.Thread) string {
	if t.Idle() {
		return "<idle>"
	}
	ids := strconv.Itoa(int(t.TID))
	if t.PID > 0 && t.PID != t.TID {
		ids += "/" + strconv.Itoa(int(t.PID))
	}
	return safe.Text(t.Comm) + "[" + ids + "]"
}

func (h *History) name(t *sched.Thread) string {
	n, ok := h.names[t]
	if !ok || n.comm != t.Comm || n.pid != t.PID {
		n = name{t.Comm, spell(t), t.PID}
		h.names[t] = n
	}
	return n.text
}

func (h *History) begin() {
	h.begun = true
	h.names = map[*sched.Thread]name{}
	for _, line := range [][2]string{
		{"           time    cpu  task name                       wait time  sch delay   run time", "  state"},
		{"                        [tid/pid]                          (msec)     (msec)     (msec)", "       "},
		{"--------------- ------  ------------------------------  ---------  ---------  ---------", "  -----"},
	} {
		h.text = append(h.text, line[0]...)
		if h.State {
			h.text = append(h.text, line[1]...)
		}
		h.text = append(h.text, '\n')
	}
}

func (h *History) startLine(time uint64, cpu int32) []byte {
	if !h.begun {
		h.begin()
	}
	dst := append(appendTime(h.text, time, 8), " ["...)
	return append(appendNumber(dst, uint64(max(cpu, 0)), 4, '0'), "]  "...)
}

// Slice implements [sched.Watcher].
func (h *History) Slice(s *sched.Slice, callers []string) {
	dst := h.startLine(s.End, s.CPU)
	dst = append(appendLeft(dst, h.name(s.Thread), nameWidth), ' ')
	dst = appendSpan(appendSpan(appendSpan(dst, s.Wait), s.Delay), s.Run)
	if h.State {
		state := s.State
		if s.Thread.Idle() {
			state = 'I'
		}
		dst = append(append(dst, "     "...), state, ' ')
	}
	if h.Next && s.Next != nil {
		dst = appendLeft(append(dst, " next: "...), h.name(s.Next), nameWidth-len("next: "))
	}
	separator := "   "
	for _, caller := range callers {
		dst = append(append(dst, separator...), safe.Text(caller)...)
		separator = " <- "
	}
	h.text = append(dst, '\n')
}

// WantsActions implements [sched.Watcher].
func (h *History) WantsActions() bool { return h.Wakeups || h.Movements }

// Action implements [sched.Watcher].
func (h *History) Action(a sched.Action) {
	if a.Move && !h.Movements || !a.Move && !h.Wakeups {
		return
	}
	const spansWidth = 35
	dst := appendLeft(h.startLine(a.Time, a.CPU), spell(&a.By), nameWidth+spansWidth)
	if a.Move {
		dst = append(append(append(dst, "migrated: "...), h.name(a.To)...), " cpu "...)
		dst = append(strconv.AppendInt(dst, int64(a.From), 10), " => "...)
		dst = strconv.AppendInt(dst, int64(a.At), 10)
	} else {
		dst = append(append(dst, "awakened: "...), h.name(a.To)...)
	}
	h.text = append(dst, '\n')
}

// Flush implements [sched.Watcher].
func (h *History) Flush() error {
	if len(h.text) == 0 {
		return nil
	}
	_, err := h.W.Write(h.text)
	h.text = h.text[:0]
	return err
}

const blanks = "                                                                      "

func appendLeft(dst []byte, text string, width int) []byte {
	return append(append(dst, text...), blanks[:max(0, width-len(text))]...)
}

func appendNumber(dst []byte, n uint64, width int, pad byte) []byte {
	var digits [20]byte
	i := len(digits)
	for first := true; first || n > 0; first = false {
		i--
		digits[i] = '0' + byte(n%10)
		n /= 10
	}
	for len(digits)-i < width {
		i--
		digits[i] = pad
	}
	return append(dst, digits[i:]...)
}

func appendTime(dst []byte, time uint64, secondsWidth int) []byte {
	return appendNumber(append(appendNumber(dst, time/1e9, secondsWidth, ' '), '.'), time%1e9/1e3, 6, '0')
}

// appendSpan appends milliseconds in a column. As in perf, they are rounded down.
func appendSpan(dst []byte, s sched.Span) []byte {
	if s == sched.Unknown {
		return append(dst, "         "+unknown+" "...)
	}
	dst = append(appendNumber(dst, uint64(s/1e6), 6, ' '), '.')
	return append(appendNumber(dst, uint64(s%1e6/1e3), 3, '0'), ' ')
}
