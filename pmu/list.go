package pmu

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/record"
)

// Kind is a family of events.
type Kind uint8

// The kinds, in the order that perf lists them.
const (
	Hardware   Kind = iota // generic hardware events, such as cycles
	Software               // the kernel's own, such as page-faults
	Tool                   // measured without a kernel event, such as duration_time
	Cache                  // generic cache events, such as LLC-load-misses
	Sysfs                  // named by a unit in sysfs, such as msr/tsc/
	Tracepoint             // such as sched:sched_switch
	Vendor                 // from a vendor's table, such as mem_load_retired.l3_miss
)

// Entry is an event in a listing. [Catalog.Parse] takes its Name and its Alias.
type Entry struct {
	Name  string
	Alias string // another name, if it has one
	Kind  Kind

	// These are set for the kinds Sysfs and Vendor.
	PMU   string
	Terms string // what the name stands for; a value of ? must be given by the user
	Scale float64
	Unit  string

	Description string // of kind Vendor
}

// List returns the events of one kind, sorted by name. Hardware, Software and Cache
// events are the same everywhere: only opening one tells whether a machine counts it.
func (c *Catalog) List(kind Kind) ([]Entry, error) {
	m := c.open()
	defer m.close()
	entries, err := m.entries(kind)
	if kind != Tool { // perf keeps these in their own order
		sorting.Stable(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	}
	return entries, err
}

func (m *machine) entries(kind Kind) ([]Entry, error) {
	var entries []Entry
	switch kind {
	case Sysfs:
		return m.sysfsEntries()
	case Vendor:
		return m.vendorEntries()
	case Tracepoint:
		return m.tracepointEntries()
	case Cache:
		for _, name := range cacheEvents() {
			entries = append(entries, Entry{Name: name, Kind: kind})
		}
	default:
		for _, b := range builtins {
			if b.family() == kind {
				entries = append(entries, Entry{Name: b.name, Alias: b.alias, Kind: kind})
			}
		}
	}
	return entries, nil
}

func (b builtin) family() Kind {
	switch {
	case b.tool != record.ToolNone:
		return Tool
	case b.kind == record.PMUSoftware:
		return Software
	}
	return Hardware
}

func (m *machine) sysfsEntries() ([]Entry, error) {
	var entries []Entry
	for _, name := range m.names() {
		for _, alias := range m.aliases(name) {
			u, err := m.unit(name)
			if err != nil {
				return nil, err
			}
			var e event
			terms, err := m.alias(u, alias, &e)
			if err != nil {
				return nil, err
			}
			entry := Entry{
				Name:  name + "/" + alias + "/",
				Kind:  Sysfs,
				PMU:   name,
				Terms: joinTerms(terms),
				Scale: e.Scale,
				Unit:  e.Unit,
			}
			if u.core {
				entry.Alias = alias
			}
			entries = append(entries, entry)
		}
	}
	return entries, nil
}

func (m *machine) tracepointEntries() ([]Entry, error) {
	points, err := m.allTracepoints()
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(points))
	for _, point := range points {
		if point.System == "ftrace" { // the one system whose events may lack an id
			if _, err := point.ID(m.trace); errors.Is(err, fs.ErrNotExist) {
				continue
			}
		}
		entries = append(entries, Entry{Name: point.String(), Kind: Tracepoint})
	}
	return entries, nil
}

// eventNames returns every name that can stand alone, to suggest one from.
func (m *machine) eventNames() []string {
	var names []string
	for _, b := range builtins {
		names = append(names, b.name)
		if b.alias != "" {
			names = append(names, b.alias)
		}
	}
	names = append(names, cacheEvents()...)
	for _, unit := range m.names() {
		names = append(names, m.aliases(unit)...)
	}
	return names
}
