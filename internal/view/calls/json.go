package calls

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/sideband-perf/sideband/internal/replay/syscalls"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// JSON prints an object on each line. What is unknown is null.
type JSON struct{}

// AppendCall implements [Format].
func (JSON) AppendCall(dst []byte, e *Entry) []byte {
	dst = strconv.AppendInt(append(dst, `{"type":"call","pid":`...), int64(e.PID), 10)
	dst = strconv.AppendInt(append(dst, `,"tid":`...), int64(e.TID), 10)
	dst = appendString(append(dst, `,"comm":`...), e.Comm)
	dst = appendString(append(dst, `,"name":`...), e.Name)
	dst = appendIf(append(dst, `,"time_ns":`...), e.State != syscalls.Continued, int64(e.Start))
	dst = appendIf(append(dst, `,"duration_ns":`...), e.State == syscalls.Finished, int64(e.Duration))
	dst = appendIf(append(dst, `,"result":`...), e.State != syscalls.Unfinished, e.Value)
	if errno := e.Errno(); errno != 0 {
		name, _ := syscalls.ErrorName(errno)
		dst = appendString(append(dst, `,"error":`...), name)
	}
	if e.State == syscalls.Continued {
		dst = append(dst, `,"args":null`...)
	} else {
		dst = appendJSONArgs(dst, &e.Call)
	}
	if len(e.Frames) > 0 {
		dst = append(dst, `,"stack":[`...)
		for i := range e.Frames {
			dst = appendString(append(comma(dst), `{"symbol":`...), e.Frames[i].Name())
			dst = append(appendString(append(dst, `,"dso":`...), e.Frames[i].Path), '}')
		}
		dst = append(dst, ']')
	}
	return append(dst, "}\n"...)
}

func appendJSONArgs(dst []byte, c *syscalls.Call) []byte {
	dst = append(dst, `,"args":{`...)
	for i := range c.Args {
		dst = appendJSONArg(append(appendString(comma(dst), c.Args[i].Name), ':'), c, i)
	}
	dst = append(dst, `},"files":{`...)
	for i := range c.Args {
		if c.Files[i] != "" {
			dst = appendString(append(appendString(comma(dst), c.Args[i].Name), ':'), c.Files[i])
		}
	}
	dst = append(dst, '}')
	for i := range c.Args {
		if isCut(c, i) {
			return append(dst, `,"cut":true`...)
		}
	}
	return dst
}

func isCut(c *syscalls.Call, i int) bool {
	for _, part := range c.Copies {
		if part.Arg == i && part.Quality == syscalls.Cut {
			return true
		}
	}
	return c.Args[i].Kind == syscalls.Texts && hasMemory(c, i) && !endsWhole(c)
}

func appendJSONArg(dst []byte, c *syscalls.Call, i int) []byte {
	arg, value := &c.Args[i], c.Values[i]
	switch {
	case arg.Names != nil:
		return append(arg.Names.Append(append(dst, '"'), value), '"')
	case arg.Kind >= syscalls.Text && !hasMemory(c, i):
		return append(dst, "null"...)
	case arg.Kind == syscalls.Texts:
		dst = append(dst, '[')
		for _, text := range c.Copies {
			if text.Arg == i {
				dst = appendJSONCopy(comma(dst), syscalls.Text, text)
			}
		}
		return append(dst, ']')
	case arg.Kind >= syscalls.Text:
		return appendJSONCopy(dst, arg.Kind, c.Copy(i))
	case arg.Kind == syscalls.Pointer || arg.Kind == syscalls.Mode:
		return append(appendNumber(append(dst, '"'), arg.Kind, value), '"')
	}
	return appendNumber(dst, arg.Kind, value)
}

func appendJSONCopy(dst []byte, kind syscalls.Kind, c syscalls.Copy) []byte {
	if c.Quality >= syscalls.Unreadable {
		return append(dst, "null"...)
	}
	return appendMemory(dst, kind, c.Data, appendString[[]byte])
}

// AppendLost implements [Format].
func (JSON) AppendLost(dst []byte, count uint64, calls bool) []byte {
	if calls {
		return fmt.Appendf(dst, `{"type":"lost","calls":%d}`+"\n", count)
	}
	return fmt.Appendf(dst, `{"type":"lost","events":%d}`+"\n", count)
}

// comma separates an item from the one before it, if there is one.
func comma(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '{' || last == '[' {
		return dst
	}
	return append(dst, ',')
}

func appendIf(dst []byte, known bool, n int64) []byte {
	if !known {
		return append(dst, "null"...)
	}
	return strconv.AppendInt(dst, n, 10)
}

// appendString spells control characters and invalid bytes as the text does, so that none is lost.
func appendString[T string | []byte](dst []byte, text T) []byte {
	if isPlain(text) {
		return append(append(append(dst, '"'), text...), '"')
	}
	quoted, _ := json.Marshal(safe.Text(string(text))) // A string always encodes.
	return append(dst, quoted...)
}
