package aggregate

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/replay/hardware"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/replay/waits"
)

// Key is something that a histogram tells its rows apart by. Any name other than those of
// a context's own fields and of a frame is the name of a label.
type Key string

// The keys that describe a context.
const (
	Comm Key = "comm"
	PID  Key = "pid" // as in perf, this is the thread
	TID  Key = "tid"
	TGID Key = "tgid"
	CPU  Key = "cpu"
)

// The keys that describe a frame.
const (
	Object     Key = "dso"
	Symbol     Key = "symbol"
	SourceLine Key = "srcline"
	SourceFile Key = "srcfile"

	SymbolOffset Key = "symoff"
)

// Some keys of labels.
const (
	Cgroup Key = label.Cgroup
	Time   Key = label.Time
	Parent Key = "parent" // see [Profile.LabelParents]
)

type namedKey struct {
	key    Key
	title  string
	advice string // for a label: how to make a recording whose samples have it
}

const (
	memoryAdvice = "Record with sideband mem record"
	branchAdvice = "Record with -b, and report with -b"
)

// namedKeys are what --sort takes. A stage's label becomes a sort key by a line here.
var namedKeys = [...]namedKey{
	{key: Comm, title: "Command"},
	{key: PID, title: "    Pid:Command"},
	{key: TID, title: "    Tid:Command"},
	{key: TGID, title: "   Tgid:Command"},
	{key: CPU, title: "CPU"},
	{key: Object, title: "Shared Object"},
	{key: Symbol, title: "Symbol"},
	{key: SourceLine, title: "Source:Line"},
	{key: SourceFile, title: "Source File"},
	{key: SymbolOffset, title: "Symbol Offset"},
	{key: Parent, title: "Parent symbol"},
	{key: Time, title: "Time", advice: "Record with -T"},
	{key: Cgroup, title: "Cgroup", advice: "Record with --all-cgroups"},
	{key: label.CPUType, title: "CPU Type", advice: "Only hardware events on a hybrid CPU tell it"},
	{key: label.Trace, title: "Trace output"},
	{key: label.State, title: "State", advice: "Record with --off-cpu"},
	{key: label.Waker, title: "Waker", advice: "Record with --off-cpu, as root"},
	{key: hardware.Level, title: "Memory access", advice: memoryAdvice},
	{key: hardware.TLB, title: "TLB access", advice: memoryAdvice},
	{key: hardware.Snoop, title: "Snoop", advice: memoryAdvice},
	{key: hardware.Locked, title: "Locked", advice: memoryAdvice},
	{key: hardware.Blocked, title: "Blocked", advice: memoryAdvice},
	{key: hardware.DataSymbol, title: "Data Symbol", advice: memoryAdvice},
	{key: hardware.DataObject, title: "Data Object", advice: memoryAdvice},
	{key: hardware.Latency, title: "Local Weight", advice: memoryAdvice},
	{key: hardware.TotalLatency, title: "Weight", advice: memoryAdvice},
	{key: hardware.InstructionLatency, title: "Local INSTR Latency", advice: memoryAdvice},
	{key: hardware.FromObject, title: "Source Shared Object", advice: branchAdvice},
	{key: hardware.FromSymbol, title: "Source Symbol", advice: branchAdvice},
	{key: hardware.ToObject, title: "Target Shared Object", advice: branchAdvice},
	{key: hardware.ToSymbol, title: "Target Symbol", advice: branchAdvice},
	{key: hardware.Mispredicted, title: "Branch Mispredicted", advice: branchAdvice},
	{key: hardware.Cycles, title: "Basic Block Cycles", advice: branchAdvice},
}

// KeyNames lists the keys, for help and messages.
func KeyNames() string {
	var names []string
	for _, named := range namedKeys {
		names = append(names, string(named.key))
	}
	return strings.Replace(strings.Join(names, ", "), string(Symbol), "sym", 1)
}

// ParseKeys parses the value of --sort. A leading + adds to the defaults.
func ParseKeys(list string) ([]Key, error) {
	keys := ParseKeysAndFields(list)
	for _, key := range keys {
		if _, ok := key.named(); !ok {
			return nil, fmt.Errorf("cannot sort by %q: the keys are %s", key, KeyNames())
		}
	}
	return keys, nil
}

// ParseKeysAndFields is ParseKeys, but takes any other word for a field of a tracepoint.
// Only the recording can tell whether it is one.
func ParseKeysAndFields(list string) []Key {
	var keys []Key
	list, extend := strings.CutPrefix(strings.TrimSpace(list), "+")
	words := slices.DeleteFunc(ParseFields(list), func(f Field) bool { return f == Overhead })
	if extend || len(words) == 0 {
		keys = []Key{Comm, Object, Symbol}
	}
	for _, word := range words {
		if key := Key(word); !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// IsField reports whether the key's label comes from a tracepoint's data.
func (k Key) IsField() bool {
	_, named := k.named()
	return !named || k == label.Trace
}

func (k Key) named() (namedKey, bool) {
	for _, named := range namedKeys {
		if named.key == k {
			return named, true
		}
	}
	return namedKey{key: k, title: string(k)}, false
}

func (k Key) String() string { return string(k) }

// Title returns the heading of the key's column.
func (k Key) Title() string {
	named, _ := k.named()
	return named.title
}

// Advice says how to make a recording whose samples have the key's label. It may be empty.
func (k Key) Advice() string {
	named, _ := k.named()
	return named.advice
}

func (k Key) ofFrame() bool {
	return k == Object || k == Symbol || k == SourceLine || k == SourceFile || k == SymbolOffset
}

// NamesFunction reports whether the key's labels may have the name of a function, which can be very long.
func (k Key) NamesFunction() bool {
	return k == Symbol || k == SymbolOffset || k == Parent || k == hardware.FromSymbol || k == hardware.ToSymbol
}

// IsLabel reports whether the key is the name of a label.
func (k Key) IsLabel() bool {
	return !k.ofFrame() && k != Comm && k != PID && k != TID && k != TGID && k != CPU
}

// Labels returns the labels that keys need.
func Labels(keys []Key) (wanted label.Wanted) {
	for _, k := range keys {
		if k.IsLabel() {
			wanted.Names = append(wanted.Names, string(k))
		}
	}
	return wanted
}

func (k Key) contextLabel(c *Context) string {
	thread := func(t *machine.Thread) string { return fmt.Sprintf("%7d:%s", t.TID, t.Comm) }
	switch k {
	case Comm:
		return c.Comm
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
	if value, ok := c.Labels.Get(string(k)); ok {
		return value
	}
	if k == label.State && !c.Wait {
		return waits.Running
	}
	return "unknown"
}

func (k Key) frameLabel(f *stack.Frame) string {
	switch {
	case k == Object:
		return f.Object
	case k == Symbol, k == SymbolOffset && f.Symbol == "":
		return f.Marked()
	case k == SymbolOffset:
		return fmt.Sprintf("%s+%#x", f.Marked(), f.Address-f.Start)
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
	case f.Tiered:
		return function{f.Object, f.Symbol, 0, f.Level()}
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
	address  uint64
}

func frameKeyOf(f *stack.Frame, keys []Key) (key frameKey) {
	for _, k := range keys {
		switch {
		case k == Object:
			key.function.object = f.Object
		case k == Symbol:
			key.function = functionOf(f)
		case k == SymbolOffset:
			key.function, key.address = functionOf(f), f.Address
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
