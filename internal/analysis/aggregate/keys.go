package aggregate

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stack"
)

// Key is something that a histogram tells its rows apart by.
type Key uint8

// The keys. Those from Object on describe a frame, the others a context.
const (
	Comm Key = iota
	PID      // as in perf, this is the thread
	TID
	TGID
	CPU
	Object
	Symbol
	SourceLine
	SourceFile
)

var keyNames = [...]struct{ name, title string }{
	Comm:       {"comm", "Command"},
	PID:        {"pid", "    Pid:Command"},
	TID:        {"tid", "    Tid:Command"},
	TGID:       {"tgid", "   Tgid:Command"},
	CPU:        {"cpu", "CPU"},
	Object:     {"dso", "Shared Object"},
	Symbol:     {"symbol", "Symbol"},
	SourceLine: {"srcline", "Source:Line"},
	SourceFile: {"srcfile", "Source File"},
}

// ParseKeys parses the value of --sort. A leading + adds to the defaults.
func ParseKeys(list string) ([]Key, error) {
	var keys []Key
	list, extend := strings.CutPrefix(strings.TrimSpace(list), "+")
	words := strings.FieldsFunc(strings.ToLower(list), func(r rune) bool { return r == ',' || r == ' ' })
	words = slices.DeleteFunc(words, func(word string) bool { return word == "overhead" }) // rows are always in that order
	if extend || len(words) == 0 {
		keys = []Key{Comm, Object, Symbol}
	}
	for _, word := range words {
		if word == "sym" {
			word = "symbol"
		}
		i := slices.IndexFunc(keyNames[:], func(k struct{ name, title string }) bool { return k.name == word })
		if i < 0 {
			return nil, fmt.Errorf("cannot sort by %q: the keys are comm, pid, tid, tgid, cpu, dso, sym, srcline and srcfile", word)
		}
		if !slices.Contains(keys, Key(i)) {
			keys = append(keys, Key(i))
		}
	}
	return keys, nil
}

func (k Key) String() string { return keyNames[k].name }

// Title returns the heading of the key's column.
func (k Key) Title() string { return keyNames[k].title }

func (k Key) ofFrame() bool { return k >= Object }

func (k Key) contextLabel(c *Context) string {
	thread := func(t *machine.Thread) string { return fmt.Sprintf("%7d:%s", t.TID, t.Comm) }
	switch k {
	case PID, TID:
		return thread(c.Thread)
	case TGID:
		return thread(c.Thread.Process)
	case CPU:
		if c.CPU < 0 {
			return "unknown"
		}
		return fmt.Sprintf("%03d", c.CPU)
	}
	return c.Comm
}

func (k Key) frameLabel(f *stack.Frame) string {
	switch {
	case k == Object:
		return f.Object
	case k == Symbol && f.Symbol == "":
		return fmt.Sprintf("[%c] 0x%016x", f.Level(), f.Address)
	case k == Symbol:
		return "[" + string(f.Level()) + "] " + f.Name()
	case k == SourceFile && f.File == "":
		return stack.Unknown
	case k == SourceFile:
		return path.Base(f.File)
	case f.File != "":
		return path.Base(f.File) + ":" + strconv.Itoa(f.Line)
	case f.Symbol != "":
		return f.Symbol + "+" + strconv.FormatUint(f.Address-f.Start, 10)
	}
	return fmt.Sprintf("%s[%x]", f.Object, f.Address)
}

// function identifies a function, or an address that lies in none.
type function struct {
	object, symbol string
	start          uint64
	level          byte
}

func functionOf(f *stack.Frame) function {
	switch {
	case f.Symbol == "":
		return function{f.Object, "", f.Address, f.Level()}
	case f.Kind == stack.Inlined: // wherever that was
		return function{f.Object, f.Name(), 0, f.Level()}
	case f.ObjectKind == machine.Generated: // the name holds a hash of the code, and a reload moves it
		return function{f.Object, f.Symbol, 0, f.Level()}
	}
	return function{f.Object, f.Symbol, f.Start, f.Level()}
}

// frameKey is what the frames of one row have in common.
type frameKey struct {
	function function
	source   string // with its folders, which the label leaves out
	line     int
}

func frameKeyOf(f *stack.Frame, keys []Key) (key frameKey) {
	for _, k := range keys {
		switch {
		case k == Object:
			key.function.object = f.Object
		case k == Symbol:
			key.function = functionOf(f)
		case k == SourceLine && f.File == "":
			key.source = k.frameLabel(f)
		case k == SourceLine:
			key.source, key.line = f.File, f.Line
		case k == SourceFile && f.File != "":
			key.source = f.File
		}
	}
	return key
}

// classify numbers the distinct keys of items from 0, and returns each item's
// number and each number's first item. An item without a key gets -1.
func classify[T any, K comparable](items []T, key func(*T) (K, bool)) (classes, firsts []int32) {
	classes = make([]int32, len(items))
	numbers := map[K]int32{}
	for i := range items {
		k, ok := key(&items[i])
		if !ok {
			classes[i] = -1
			continue
		}
		n, seen := numbers[k]
		if !seen {
			n = int32(len(firsts))
			numbers[k], firsts = n, append(firsts, int32(i))
		}
		classes[i] = n
	}
	return classes, firsts
}
