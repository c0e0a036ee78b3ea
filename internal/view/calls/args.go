// Package calls prints system calls: as perf trace's lines, as JSON, and as a summary.
package calls

import (
	"encoding/binary"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/replay/syscalls"
)

// Entry is a call, with who made it.
type Entry struct {
	syscalls.Call
	PID, TID int32
	Comm     string
	Frames   []stack.Frame // the innermost first
}

// Format is a way to print entries.
type Format interface {
	AppendCall(dst []byte, e *Entry) []byte
	// AppendLost tells of count records that are missing. Each is a call, or else half of one.
	AppendLost(dst []byte, count uint64, calls bool) []byte
	AppendSummary(dst []byte, s syscalls.Summary) []byte
}

// appendNumber appends a number in the usual way for its kind.
func appendNumber(dst []byte, kind syscalls.Kind, value uint64) []byte {
	switch kind {
	case syscalls.Number:
		return strconv.AppendUint(dst, value, 10)
	case syscalls.Long:
		return strconv.AppendInt(dst, int64(value), 10)
	case syscalls.Uint:
		return strconv.AppendUint(dst, uint64(uint32(value)), 10)
	case syscalls.Int, syscalls.Descriptor:
		return strconv.AppendInt(dst, int64(int32(value)), 10)
	case syscalls.Mode:
		return strconv.AppendUint(append(dst, '0'), uint64(uint16(value)), 8)
	}
	return strconv.AppendUint(append(dst, "0x"...), value, 16)
}

func isCWD(arg *syscalls.Arg, value uint64) bool {
	return arg.Kind == syscalls.Descriptor && int32(value) == unix.AT_FDCWD
}

// hasMemory reports whether an argument is shown by what it points to.
func hasMemory(c *syscalls.Call, i int) bool {
	kind := c.Args[i].Kind
	filled := kind >= syscalls.FilledAddress
	return kind >= syscalls.Text && c.Copied && c.Values[i] != 0 &&
		(!filled || c.State == syscalls.Finished && c.Value >= 0)
}

// appendMemory appends a copy. Strings go through quote.
func appendMemory(dst []byte, kind syscalls.Kind, data []byte, quote func([]byte, []byte) []byte) []byte {
	order := binary.LittleEndian
	switch {
	case kind == syscalls.Address || kind == syscalls.FilledAddress:
		return quote(dst, []byte(syscalls.SocketAddress(data)))
	case kind == syscalls.FilledPair && len(data) == 8:
		dst = strconv.AppendInt(append(dst, '['), int64(int32(order.Uint32(data))), 10)
		dst = strconv.AppendInt(append(dst, ", "...), int64(int32(order.Uint32(data[4:]))), 10)
		return append(dst, ']')
	case kind == syscalls.Time && len(data) == 16:
		dst = strconv.AppendInt(append(dst, `{"sec": `...), int64(order.Uint64(data)), 10)
		dst = strconv.AppendInt(append(dst, `, "nsec": `...), int64(order.Uint64(data[8:])), 10)
		return append(dst, '}')
	case kind == syscalls.FilledText && len(data) > 0 && data[len(data)-1] == 0: // getcwd counts the zero.
		data = data[:len(data)-1]
	}
	return quote(dst, data)
}

// endsWhole reports whether all of an array of strings was copied.
func endsWhole(c *syscalls.Call) bool {
	return c.Copy(syscalls.EndOfTexts).Quality == syscalls.Whole
}

// isPlain reports whether text needs no escapes between quotes.
func isPlain[T string | []byte](text T) bool {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}
