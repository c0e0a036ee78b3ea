// Package lines prints a recording sample by sample: as perf script does, or as JSON.
package lines

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/record"
)

// Fields is a set of the things that can be printed of a sample.
type Fields uint32

// The fields, in the order of FieldNames.
const (
	Comm Fields = 1 << iota
	PID
	TID
	CPU
	Misc
	TimeOfDay
	Time
	Period
	EventName
	Trace
	Addr
	DataSource
	Weight
	Latency
	IP
	Symbol
	Offset
	Object
	SourceLine
	IntrRegs
	UserRegs
	Branches
	BranchSymbols
	BranchOffsets
	BPFOutput
	PhysAddr
	DataPageSize
	CodePageSize
	Cgroup

	anyBranches = Branches | BranchSymbols | BranchOffsets
	location    = IP | Symbol | Offset | Object
	memory      = Addr | DataSource | Weight | Latency | PhysAddr | DataPageSize | CodePageSize
	context     = Comm | PID | TID | CPU | Time
	details     = Trace | BPFOutput | IntrRegs | UserRegs | anyBranches | memory
)

// FieldNames are the names that -F takes.
const FieldNames = "comm pid tid cpu misc tod time period event trace addr data_src weight ins_lat " +
	"ip sym symoff dso srcline iregs uregs brstack brstacksym brstackoff bpf-output phys_addr data_page_size code_page_size " +
	"cgroup"

const lackedNames = "flags brstackinsn brstackinsnlen brstackdisasm callindent insn insnlen disasm synth metric srccode ipc " +
	"machine_pid vcpu retire_lat dsoff brcntr"

// Has reports whether the set has any of some fields.
func (f Fields) Has(some Fields) bool { return f&some != 0 }

// String returns the name of the first field.
func (f Fields) String() string {
	for i, name := range strings.Fields(FieldNames) {
		if f.Has(1 << i) {
			return name
		}
	}
	return ""
}

// Choice is what the -F flags ask for. The zero value asks for the defaults.
type Choice struct {
	byType [record.PMUBreakpoint + 2]change // the last is for units with no fixed number
}

type change struct {
	replaced       bool
	added, removed Fields
}

// Asks reports whether a field was named for any type of event.
func (c *Choice) Asks(field Fields) bool {
	return slices.ContainsFunc(c.byType[:], func(c change) bool { return c.added.Has(field) })
}

// Add takes one -F: [TYPE:]FIELD,... or [TYPE:]+FIELD,-FIELD,...
func (c *Choice) Add(text string) error {
	changes := c.byType[:]
	list := strings.ToLower(text)
	prefix, rest, typed := strings.Cut(list, ":")
	prefix = strings.TrimSpace(prefix)
	if typed {
		i := slices.Index([]string{"hw", "sw", "trace", "cache", "raw", "break"}, prefix)
		if i < 0 {
			return fmt.Errorf("%q is no type of event: there are hw, sw, trace, cache, raw and break", prefix)
		}
		changes = changes[i : i+1]
		list = rest
	}
	next, err := parseChange(list)
	switch {
	case err != nil:
		return err
	case !typed && next.replaced && next.added == 0:
		return errors.New("no fields are named. To hide one type of event, give its prefix alone (-F sw:)")
	case typed && prefix != "trace" && next.added.Has(Trace):
		return fmt.Errorf("only tracepoints have the field trace, not %s events", prefix)
	}
	for i, old := range changes {
		changes[i] = next
		if !next.replaced {
			changes[i] = change{
				replaced: old.replaced,
				added:    old.added&^next.removed | next.added,
				removed:  old.removed&^next.added | next.removed,
			}
		}
	}
	return nil
}

func parseChange(list string) (change, error) {
	var c change
	var plain, signed bool
	for word := range strings.SplitSeq(list, ",") {
		if word = strings.TrimSpace(word); word == "" {
			continue
		}
		name := word
		if word[0] == '+' || word[0] == '-' {
			name, signed = strings.TrimSpace(word[1:]), true
		} else {
			plain = true
		}
		switch i := slices.Index(strings.Fields(FieldNames), name); {
		case i < 0 && slices.Contains(strings.Fields(lackedNames), name):
			return c, fmt.Errorf("sideband lacks perf's field %s", name)
		case i < 0:
			return c, fmt.Errorf("there is no field %q. The fields are: %s", name, FieldNames)
		case word[0] == '-':
			c.added, c.removed = c.added&^(1<<i), c.removed|1<<i
		default:
			c.added, c.removed = c.added|1<<i, c.removed&^(1<<i)
		}
	}
	if plain && signed {
		return c, errors.New("fields with + or - cannot be mixed with a plain list. Put a sign before each, or before none")
	}
	c.replaced = !signed
	return c, nil
}

// A need is a part of a sample without which some fields cannot be printed.
type need struct {
	fields       Fields
	any          record.SampleType
	name, remedy string
}

func needs() []need {
	return []need{
		{PID | TID, record.SampleTID, "TID", ""},
		{CPU, record.SampleCPU, "CPU", "--sample-cpu"},
		{Time | TimeOfDay, record.SampleTime, "TIME", "-T"},
		{Trace | BPFOutput, record.SampleRaw, "RAW", "-R"},
		{Addr, record.SampleAddr, "ADDR", "-d"},
		{DataSource, record.SampleDataSource, "DATA_SRC", "-d"},
		{Weight, record.SampleWeight | record.SampleWeightStruct, "WEIGHT", ""},
		{Latency, record.SampleWeightStruct, "WEIGHT_STRUCT", ""},
		{IP, record.SampleIP, "IP", ""},
		{IntrRegs, record.SampleRegsIntr, "IREGS", ""},
		{UserRegs, record.SampleRegsUser, "UREGS", ""},
		{anyBranches, record.SampleBranchStack, "BRANCH_STACK", ""},
		{PhysAddr, record.SamplePhysAddr, "PHYS_ADDR", ""},
		{DataPageSize, record.SampleDataPageSize, "DATA_PAGE_SIZE", ""},
		{CodePageSize, record.SampleCodePageSize, "CODE_PAGE_SIZE", ""},
		{Cgroup, record.SampleCgroup, "CGROUP", "--all-cgroups"},
	}
}

func isSoftware(a *record.Attr, configs ...uint64) bool {
	return a.Type == record.PMUSoftware && slices.Contains(configs, a.Config)
}

func (o *Options) defaults(a *record.Attr) Fields {
	const usual = Comm | TID | CPU | Time | EventName
	switch {
	case o.JSON:
		return usual | PID | Misc | Period | location | details&^(BranchSymbols|BranchOffsets)
	case a.Type == record.PMUTracepoint && o.chained(a):
		return usual | Trace | location
	case a.Type == record.PMUTracepoint:
		return usual | Trace
	case a.Type == record.PMURaw:
		return usual | Period | location | memory
	}
	return usual | Period | location | BPFOutput
}

func (o *Options) chained(a *record.Attr) bool {
	return !o.HideChains && a.SampleType&record.SampleCallchain != 0
}

// Fields returns what to print of an event. It refuses a field that was asked for by
// name and not recorded.
func (o *Options) Fields(name string, a *record.Attr) (Fields, error) {
	c := o.Choice.byType[min(int(a.Type), len(o.Choice.byType)-1)]
	fields := c.added
	if !c.replaced {
		fields |= o.defaults(a) &^ c.removed
	}
	if a.Type != record.PMUTracepoint {
		fields &^= Trace
	}
	if !isSoftware(a, record.SoftwareBPFOutput) {
		fields &^= BPFOutput
	}
	asked := fields & c.added
	if isSoftware(a, record.SoftwareDummy) {
		asked = 0 // it has no samples
	}
	for _, n := range needs() {
		switch {
		case a.SampleType&n.any != 0:
		case asked.Has(n.fields):
			return 0, n.refuse(name, asked)
		case o.JSON:
			fields &^= n.fields &^ context // those are null
		default:
			fields &^= n.fields
		}
	}
	switch {
	case asked.Has(Offset) && !fields.Has(Symbol):
		return 0, errors.New("symoff is an offset from a symbol: add the field sym")
	case asked.Has(SourceLine) && !fields.Has(IP):
		return 0, errors.New("srcline is the line of the sampled address: add the field ip")
	case o.JSON && asked.Has(Symbol|Object) && !fields.Has(IP|Addr|anyBranches):
		return 0, errors.New("sym and dso describe an address: add the field ip")
	case fields.Has(TimeOfDay) && o.Clock == nil:
		return 0, errors.New("cannot print tod: the recording does not tie its clock to the time of day.\nRecord with -k mono")
	}
	return fields, nil
}

func (n need) refuse(event string, asked Fields) error {
	text := fmt.Sprintf("Samples for '%s' event do not have %s attribute set. Cannot print '%v' field.", event, n.name, asked&n.fields)
	if n.remedy != "" {
		text += "\nRecord with " + n.remedy
	}
	return errors.New(text)
}
