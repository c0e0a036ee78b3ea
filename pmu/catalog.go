// Package pmu turns perf's event grammar into [record.Spec] values, and lists the
// events that a machine has.
//
// It takes what perf's -e takes:
//
//	cycles,page-faults:u              names, with modifiers
//	L1-dcache-load-misses             cache events
//	mem_load_retired.l3_miss          a vendor's names, from its tables
//	r1a8                              raw events
//	cpu/event=0x3c,name=clock/k       a unit's terms and aliases, from sysfs
//	sched:sched_wak*                  tracepoints
//	mem:0x1000/8:w                    breakpoints
//	uprobe:./app:main.work            probes, and uretprobe:, kprobe: and kretprobe:
//	{cycles,instructions}:u           groups
//	duration_time                     figures that the tool measures
//
// Attrs hold what the text says and perf's default of exclude_guest. How an event
// is read, inherited or sampled is left to the code that opens it.
package pmu

import (
	"errors"
	"io/fs"
	"os"

	"github.com/sideband-perf/sideband/internal/host/eventtable"
	"github.com/sideband-perf/sideband/internal/host/tracefs"
	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/record"
)

// Catalog knows the events of one machine. It reads only the files that a call
// needs, holds nothing open between calls, and is safe for concurrent use.
// The zero Catalog knows the events that need no files.
type Catalog struct {
	sysfs, tracefs fs.FS
	findTracefs    bool
	tables         *eventtable.Library // nil if vendors' names are not looked up
	programs       *[]string           // in which to look for USDT probes; a slice would make catalogs incomparable
}

// System returns the catalog of this machine. Where tracefs is not mounted, a
// process with CAP_SYS_ADMIN reads it through a mount that no other process sees.
//
// A name that the kernel does not know is looked up in the vendor's tables: those in
// SIDEBAND_EVENT_TABLES, in the data and cache folders, or else of an installed perf,
// which is run to list them. SYSFS_PATH and PERF_CPUID describe another machine, as in perf.
func System() *Catalog {
	return &Catalog{sysfs: os.DirFS(sys.Sysfs()), findTracefs: true, tables: new(eventtable.Library)}
}

// New returns a catalog of the machine whose /sys and /sys/kernel/tracing are given.
// Either may be nil, for a machine that lacks it.
func New(sysfs, tracefs fs.FS) *Catalog {
	return &Catalog{sysfs: sysfs, tracefs: tracefs}
}

// Parse turns a comma-separated list of events into specs. A group is its leader
// followed by specs with Member set. An error is an [*Error].
//
// One event gives several specs if it has a wildcard, if several units have it,
// or if it is a hardware event on a machine with several kinds of core. The kernel
// cannot group events of different units, so such a group becomes one for each unit.
// Intel's top-down events are put in a group that slots leads, which is added if need be.
func (c *Catalog) Parse(events string) ([]record.Spec, error) {
	m := c.open()
	defer m.close()
	p := parser{scanner: scanner{input: events}, machine: m}
	specs, err := p.list()
	if err != nil {
		var positioned *Error
		if !errors.As(err, &positioned) {
			positioned = &Error{Offset: p.start, Err: err}
		}
		positioned.Input = events
		return nil, positioned
	}
	return specs, nil
}

// Same reports whether two specs count the same thing, however they were spelled:
// faults is page-faults, and cycles is cpu/cpu-cycles/, but cycles:u is not cycles.
// Names, groups, sampling and sharing make no difference. Neither does
// exclude_guest, which perf's modifiers turn off as a side effect.
func (c *Catalog) Same(a, b record.Spec) bool {
	if a.Tool != record.ToolNone || b.Tool != record.ToolNone {
		return a.Tool == b.Tool
	}
	if a.Filter != b.Filter || a.Cgroup != b.Cgroup {
		return false
	}
	if a.Probe != nil || b.Probe != nil {
		a.Attr.Config, b.Attr.Config = 0, 0 // each opening gives it a new id
		return sameProbe(a.Probe, b.Probe) && identity(a.Attr) == identity(b.Attr)
	}
	x, y := identity(a.Attr), identity(b.Attr)
	if x.Type == y.Type || x.Type == record.PMUSoftware || y.Type == record.PMUSoftware {
		return x == y
	}
	m := c.open()
	defer m.close()
	return m.native(x) == m.native(y)
}

// identity keeps the fields that say what is counted.
func identity(a record.Attr) record.Attr {
	return record.Attr{
		Type: a.Type, BreakpointType: a.BreakpointType,
		Config: a.Config, Config1: a.Config1, Config2: a.Config2, Config3: a.Config3, Config4: a.Config4,
		Flags: a.Flags & (excludeLevels | record.FlagExcludeIdle | record.FlagExcludeHost),
	}
}

// machine is what one call has learned from a catalog's files.
type machine struct {
	*Catalog
	listings map[string][]string // of sysfs directories
	units    map[string]*unit
	cores    []*unit // nil until looked for
	cpuids   map[int]string
	lookups  map[tableName][]eventtable.Event
	trace    fs.FS
	mount    *tracefs.FS
	points   []tracefs.Tracepoint
}

func (c *Catalog) open() *machine {
	if c == nil {
		c = &Catalog{}
	}
	return &machine{
		Catalog:  c,
		trace:    c.tracefs,
		listings: map[string][]string{},
		units:    map[string]*unit{},
		cpuids:   map[int]string{},
		lookups:  map[tableName][]eventtable.Event{},
	}
}

func (m *machine) close() {
	if m.mount != nil {
		_ = m.mount.Close() // it was only read
	}
}

func (m *machine) tracing() (fs.FS, error) {
	if m.trace != nil {
		return m.trace, nil
	}
	if !m.findTracefs {
		return nil, errors.New("this catalog has no tracefs")
	}
	mount, err := tracefs.Open()
	if err != nil {
		return nil, err
	}
	m.mount, m.trace = mount, mount
	return mount, nil
}
