package pmu

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/host/eventtable"
)

// cpuid names the model of the CPUs that have a unit.
func (m *machine) cpuid(u *unit) string {
	cpu := 0
	if u.core && len(u.cpus) > 0 {
		cpu = u.cpus[0]
	}
	if _, known := m.cpuids[cpu]; !known {
		m.cpuids[cpu] = eventtable.CPUID(m.sysfs, cpu)
	}
	return m.cpuids[cpu]
}

// table returns the vendor's table for a unit. On a machine without hardware counters none is looked for.
func (m *machine) table(u *unit) (*eventtable.Table, error) {
	cores, err := m.coreUnits()
	if err != nil || len(cores) == 0 || m.tables == nil {
		return &eventtable.Table{}, err
	}
	return m.tables.For(m.cpuid(u))
}

// has reports whether a vendor's event is one of the unit's.
func (u *unit) has(e eventtable.Event) bool {
	if e.Unit == "" {
		return u.core
	}
	name := strings.TrimPrefix(e.Unit, "uncore_")
	// HiSilicon's units have a number in the middle, for which the tables have a comma.
	pattern := strings.Replace(name, ",", "*_", 1)
	return slices.ContainsFunc(shortNames(u.name), func(short string) bool { return matchFold(pattern, short) })
}

// lookup returns the vendor's events of one name, for any unit of the CPU that has u.
func (m *machine) lookup(u *unit, name string) ([]eventtable.Event, error) {
	table, err := m.table(u)
	if err != nil {
		return nil, err
	}
	key := tableName{table, strings.ToLower(name)}
	events, known := m.lookups[key]
	if !known {
		if events, err = table.Lookup(name); err != nil {
			return nil, err
		}
		m.lookups[key] = events
	}
	return events, nil
}

type tableName struct {
	table *eventtable.Table
	name  string
}

// vendorName returns the proper spelling of a vendor's event, or "" if the unit has none of that name.
func (m *machine) vendorName(unit, name string) (string, error) {
	u, err := m.unit(unit)
	if err != nil {
		return "", nil //nolint:nilerr // a damaged unit must not hide the events of the others
	}
	events, err := m.lookup(u, name)
	if !slices.ContainsFunc(events, u.has) {
		return "", err
	}
	return strings.ToLower(name), nil
}

// vendorTerms is alias for a vendor's event. It returns no terms if the unit has no such event.
func (m *machine) vendorTerms(u *unit, name string, e *event) ([]term, error) {
	events, err := m.lookup(u, name)
	i := slices.IndexFunc(events, u.has)
	if i < 0 {
		return nil, err
	}
	found := events[i]
	if found.Problem != "" {
		return nil, fmt.Errorf("cannot count %s: %s", found.Name, found.Problem)
	}
	s := scanner{input: found.Terms}
	terms, err := s.terms()
	if err != nil || s.rest().text != "" {
		return nil, fmt.Errorf("the table's entry for %s is damaged: %q is not a list of terms", found.Name, s.input)
	}
	for _, t := range terms {
		if !isCommonTerm(t.name.text) && !slices.Contains(m.names(u.name, "format"), t.name.text) {
			return nil, fmt.Errorf("cannot count %s: it needs the term %s, which this kernel's PMU %s lacks",
				found.Name, t.name.text, u.name)
		}
	}
	e.Scale = found.Scale
	e.Unit = found.ScaledUnit
	return terms, nil
}

// vendorEntries lists each event once for each kind of core, and once for all instances of any other unit.
func (m *machine) vendorEntries() ([]Entry, error) {
	var entries []Entry
	listed := map[[2]string]bool{}
	for _, name := range m.names() {
		u, err := m.unit(name)
		if err != nil {
			return nil, err
		}
		family := shortNames(name)[1]
		if u.core {
			family = name
		}
		if listed[[2]string{family}] {
			continue
		}
		listed[[2]string{family}] = true
		table, err := m.table(u)
		if err != nil {
			return nil, err
		}
		events, err := table.Events()
		if err != nil {
			return nil, err
		}
		for _, e := range events {
			if key := [2]string{family, e.Name}; !e.Deprecated && e.Problem == "" && !listed[key] && u.has(e) {
				listed[key] = true
				entries = append(entries, Entry{
					Name: e.Name, Kind: Vendor, PMU: family, Terms: e.Terms, Scale: e.Scale, Unit: e.ScaledUnit,
					Description: e.Description,
				})
			}
		}
	}
	return entries, nil
}

// vendorAdvice says why a name that looks like a vendor's is unknown, where a table or a unit is missing.
func (m *machine) vendorAdvice(name string) string {
	cores, err := m.coreUnits()
	if err != nil || m.tables == nil || !strings.ContainsAny(name, "._") {
		return ""
	}
	if len(cores) == 0 {
		return "This machine has no hardware counters, and so no vendor's events."
	}
	if table, err := m.table(cores[0]); err == nil && table.Empty() {
		return eventtable.Advice(m.cpuid(cores[0]))
	}
	if events, _ := m.lookup(cores[0], name); len(events) > 0 {
		return fmt.Sprintf("It is an event of the unit %s, which this machine lacks.", events[0].Unit)
	}
	return ""
}
