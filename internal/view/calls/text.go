package calls

import (
	"fmt"
	"strconv"

	"github.com/sideband-perf/sideband/internal/replay/syscalls"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// Text prints perf trace's lines. It is for one goroutine.
type Text struct {
	Absolute bool // times are those of the clock, and not since the first call

	origin uint64
	begun  bool
}

const (
	spaces    = "                                                                      "
	callWidth = len(spaces)
)

// AppendCall implements [Format].
func (t *Text) AppendCall(dst []byte, e *Entry) []byte {
	if !t.begun && !t.Absolute && e.State != syscalls.Continued {
		t.origin = e.Start
		t.begun = true
	}
	dst = t.appendTimes(dst, e)
	start := len(dst)
	dst = append(appendSafe(dst, e.Comm), '/')
	dst = append(strconv.AppendInt(dst, int64(e.TID), 10), ' ')
	if e.State == syscalls.Continued {
		dst = append(append(append(dst, " ... [continued]: "...), e.Name...), "())"...)
	} else {
		dst = append(append(dst, e.Name...), '(')
		dst = append(appendArgs(dst, &e.Call), ')')
	}
	dst = append(dst, spaces[min(len(dst)-start, callWidth):]...)
	dst = append(appendResult(append(dst, " = "...), e), '\n')
	for i := range e.Frames {
		f := &e.Frames[i]
		dst = appendSafe(append(dst, spaces[:39]...), f.Name())
		dst = append(appendSafe(append(dst, " ("...), f.Path), ")\n"...)
	}
	return dst
}

func (t *Text) appendTimes(dst []byte, e *Entry) []byte {
	if e.State == syscalls.Continued {
		return append(dst, "         ? (         ): "...)
	}
	dst = appendMilliseconds(dst, int64(e.Start-t.origin), 10)
	if e.State == syscalls.Unfinished {
		return append(dst, " (         ): "...)
	}
	return append(appendMilliseconds(append(dst, " ("...), int64(e.Duration), 6), " ms): "...)
}

// appendMilliseconds is %*.3f, at a tenth of the cost.
func appendMilliseconds(dst []byte, nanoseconds int64, width int) []byte {
	var digits [24]byte
	at := len(digits)
	rest := (uint64(max(nanoseconds, -nanoseconds)) + 500) / 1000
	for rest > 0 || at > len(digits)-len("0.000") {
		at--
		if at == len(digits)-len(".000") {
			digits[at] = '.'
			continue
		}
		digits[at] = '0' + byte(rest%10)
		rest /= 10
	}
	if nanoseconds < 0 {
		at--
		digits[at] = '-'
	}
	return append(append(dst, spaces[:max(0, width-(len(digits)-at))]...), digits[at:]...)
}

// appendArgs leaves out an argument that is 0, as perf does, unless that is a descriptor or has a name.
func appendArgs(dst []byte, c *syscalls.Call) []byte {
	start := len(dst)
	for i := range c.Args {
		arg := &c.Args[i]
		before := len(dst)
		if before > start {
			dst = append(dst, ", "...)
		}
		dst = append(append(dst, arg.Name...), ": "...)
		named := len(dst)
		dst = appendArg(dst, c, i)
		if len(dst) == named {
			dst = dst[:before]
		}
	}
	return dst
}

func appendArg(dst []byte, c *syscalls.Call, i int) []byte {
	arg, value := &c.Args[i], c.Values[i]
	switch {
	case arg.Names != nil:
		return arg.Names.Append(dst, value)
	case isCWD(arg, value):
		return append(dst, "CWD"...)
	case c.Files[i] != "":
		dst = append(appendNumber(dst, arg.Kind, value), '<')
		return append(appendSafe(dst, c.Files[i]), '>')
	case value == 0 && arg.Kind != syscalls.Descriptor:
		return dst
	case !hasMemory(c, i):
		return appendNumber(dst, arg.Kind, value)
	case arg.Kind == syscalls.Texts:
		return appendTexts(dst, c, i)
	}
	return appendCopy(dst, arg.Kind, c.Copy(i))
}

func appendCopy(dst []byte, kind syscalls.Kind, c syscalls.Copy) []byte {
	if c.Quality >= syscalls.Unreadable {
		return append(dst, "<unreadable>"...)
	}
	dst = appendMemory(dst, kind, c.Data, quote)
	if c.Quality == syscalls.Cut {
		dst = append(dst, "..."...)
	}
	return dst
}

func appendTexts(dst []byte, c *syscalls.Call, i int) []byte {
	dst = append(dst, '[')
	separator := ""
	for _, text := range c.Copies {
		if text.Arg == i {
			dst = appendCopy(append(dst, separator...), syscalls.Text, text)
			separator = ", "
		}
	}
	if !endsWhole(c) {
		dst = append(append(dst, separator...), "..."...)
	}
	return append(dst, ']')
}

func appendResult(dst []byte, e *Entry) []byte {
	if e.State == syscalls.Unfinished {
		return append(dst, '?')
	}
	if errno := e.Errno(); errno != 0 {
		name, meaning := syscalls.ErrorName(errno)
		dst = append(append(dst, "-1 "...), name...)
		return append(append(append(dst, " ("...), meaning...), ')')
	}
	return appendNumber(dst, e.Result, uint64(e.Value))
}

// AppendLost implements [Format].
func (*Text) AppendLost(dst []byte, count uint64, calls bool) []byte {
	if calls {
		return fmt.Appendf(dst, "LOST %d calls!\n", count)
	}
	return fmt.Appendf(dst, "LOST %d events!\n", count)
}

func quote(dst, text []byte) []byte {
	if isPlain(text) {
		return append(append(append(dst, '"'), text...), '"')
	}
	return strconv.AppendQuote(dst, string(text))
}

func appendSafe(dst []byte, text string) []byte {
	if isPlain(text) {
		return append(dst, text...)
	}
	return append(dst, safe.Text(text)...)
}
