package lines

import (
	"sync/atomic"

	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/tracefmt"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Options say how a recording is printed.
type Options struct {
	Choice      Choice
	JSON        bool
	HideChains  bool
	Nanoseconds bool
	FullPaths   bool // of source files

	Arch  string // as uname -m prints it
	Clock *perfdata.Clock
}

// Event says how the samples of one event are printed.
type Event struct {
	Fields  Fields
	Style   Style
	Chained bool // its entries have a Chain, and in text no Leaf
	Named   bool // the address of its data is looked up

	Format   *tracefmt.Format // nil unless the field trace can be printed
	Fellback atomic.Bool      // a sample was printed as raw fields

	attr  record.Attr
	label string
}

// Event prepares to print an event. Names are aligned to width.
func (o *Options) Event(e *perfdata.Event, width int) (*Event, error) {
	fields, err := o.Fields(e.Name, &e.Attr)
	if err != nil {
		return nil, err
	}
	label := append(appendPadded(nil, safe.Text(e.Name), width), ": "...)
	if o.JSON {
		label = AppendString(key(nil, "event"), e.Name)
	}
	faults := isSoftware(&e.Attr, record.SoftwarePageFaults, record.SoftwareMinorFaults, record.SoftwareMajorFaults)
	return &Event{
		Fields: fields, attr: e.Attr, label: string(label),
		Style:   Style{fields & (Symbol | Offset | Object | SourceLine), o.JSON, o.FullPaths},
		Chained: fields.Has(IP) && o.chained(&e.Attr),
		Named:   !o.JSON && faults && fields.Has(Addr) && fields.Has(Symbol|Object),
	}, nil
}

// Detailed reports whether the event's entries need a Detail.
func (e *Event) Detailed() bool { return e.Fields.Has(details) }

// Branching reports whether its Details need Ends.
func (e *Event) Branching() bool { return e.Fields.Has(anyBranches) }

// Entry is a sample or another record, with all the names that printing it takes.
// Entries share the texts that they point to.
type Entry struct {
	Event         *Event
	Comm          string
	PID, TID, CPU int32
	Mode          record.Mode
	Verbatim      bool // Leaf is all of its text
	Time          uint64
	Shown         int64 // the time to print, which may be relative

	Record record.Record // nil for a sample

	IP, Period uint64
	Leaf       *string   // from Style.AppendLeaf
	Chain      []*string // from Style.AppendLink, innermost first
	Detail     *Detail
	Wait       label.Set // the state and the waker, if the sample is a wait
	Cgroup     string    // empty if it is unknown
}

// Detail is the parts of a sample that are seldom printed.
type Detail struct {
	Raw                []byte
	Code               []Code // the addresses in Raw that are printed as symbols
	IntrRegs, UserRegs record.Registers
	Branches           []record.Branch
	Ends               []string // from Style.End: each branch's source, then its target

	Addr, PhysAddr, Weight     uint64
	DataPageSize, CodePageSize uint64
	Data                       string // from Style.AppendLeaf, if the event is Named
	DataSource                 uint64
	SourceWidth                int // of the widest data source so far
}

// Code is an address in the kernel, with its symbol if it has one.
type Code struct {
	Addr, Offset uint64
	Symbol       string
}

// Formatter turns entries into text. Each goroutine needs its own.
type Formatter struct {
	*Options
	tracer  *tracefmt.Printer
	code    []Code
	scratch []byte

	comm, safeComm string // the last one
}

// Formatter returns a new formatter.
func (o *Options) Formatter() *Formatter {
	f := &Formatter{Options: o}
	f.tracer = tracefmt.NewPrinter(func(addr uint64) (string, uint64) {
		for _, c := range f.code {
			if c.Addr == addr {
				return c.Symbol, c.Offset
			}
		}
		return "", 0
	})
	return f
}

// Append appends an entry's lines.
func (f *Formatter) Append(dst []byte, e *Entry) []byte {
	switch {
	case e.Verbatim:
		return append(dst, *e.Leaf...)
	case e.Record != nil && f.JSON:
		return f.appendRecordObject(dst, e)
	case e.Record != nil:
		return f.appendRecord(dst, e)
	case f.JSON:
		return f.appendSampleObject(dst, e)
	}
	return f.appendSample(dst, e)
}

// trace returns a tracepoint's text, which is valid until the next call.
func (f *Formatter) trace(e *Entry) []byte {
	var evaluated bool
	f.code = e.Detail.Code
	if f.scratch, evaluated = f.tracer.Append(f.scratch[:0], e.Event.Format, e.Detail.Raw); !evaluated {
		e.Event.Fellback.Store(true)
	}
	return f.scratch
}
