package pmu

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/record"
)

const (
	devices = "bus/event_source/devices"
	maxCPU  = 1<<16 - 1
)

// unit is a performance monitoring unit, as sysfs describes it.
type unit struct {
	name    string
	kind    record.PMUType
	cpus    []int
	cpuOnly bool
	core    bool
}

// names lists a directory below devices. One that cannot be read holds nothing.
func (m *machine) names(dir ...string) []string {
	key := path.Join(devices, path.Join(dir...))
	names, ok := m.listings[key]
	if !ok && m.sysfs != nil {
		entries, _ := fs.ReadDir(m.sysfs, key)
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		// Sort uncore_cha_2 before uncore_cha_10.
		sorting.Stable(names, func(a, b string) int {
			const digits = "0123456789"
			byStem := cmp.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits))
			return cmp.Or(byStem, cmp.Compare(len(a), len(b)))
		})
		m.listings[key] = names
	}
	return names
}

// read returns a file below devices, or "" if there is no such file.
func (m *machine) read(file ...string) (string, error) {
	if m.sysfs == nil {
		return "", nil
	}
	data, err := fs.ReadFile(m.sysfs, path.Join(devices, path.Join(file...)))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(string(data)), err
}

func (m *machine) exists(file ...string) bool {
	if m.sysfs == nil {
		return false
	}
	_, err := fs.Stat(m.sysfs, path.Join(devices, path.Join(file...)))
	return err == nil
}

func (m *machine) unit(name string) (*unit, error) {
	if u := m.units[name]; u != nil {
		return u, nil
	}
	kind, typeErr := m.read(name, "type")
	mask, maskErr := m.read(name, "cpumask")
	cpus, cpusErr := m.read(name, "cpus")
	number, numberErr := strconv.ParseUint(kind, 10, 32)
	list, listErr := parseRanges(cmp.Or(mask, cpus), maxCPU)
	if err := cmp.Or(typeErr, maskErr, cpusErr, numberErr, listErr); err != nil {
		return nil, fmt.Errorf("cannot read PMU %s from sysfs: %w", name, err)
	}
	u := &unit{
		name:    name,
		kind:    record.PMUType(number),
		cpus:    list,
		cpuOnly: mask != "",
		core:    name == "cpu" || cpus != "",
	}
	m.units[name] = u
	return u, nil
}

// coreUnits returns a unit for each kind of core that has a CPU online.
func (m *machine) coreUnits() ([]*unit, error) {
	if m.cores != nil {
		return m.cores, nil
	}
	names := []string{"cpu"} // spares most machines the search
	if !m.exists("cpu") {
		names = slices.DeleteFunc(slices.Clone(m.names()), func(name string) bool { return !m.exists(name, "cpus") })
	}
	cores := []*unit{}
	for _, name := range names {
		u, err := m.unit(name)
		if err != nil {
			return nil, err
		}
		if u.core {
			cores = append(cores, u)
		}
	}
	sorting.Stable(cores, func(a, b *unit) int { return cmp.Compare(a.kind, b.kind) })
	m.cores = cores
	return cores, nil
}

// matchUnits finds the units that a name or wildcard stands for. The prefix uncore_
// and an instance's number may be left out: imc is uncore_imc_0 and uncore_imc_1.
func (m *machine) matchUnits(pattern string) []string {
	if name, ok := findFold(m.names(), pattern); ok {
		return []string{name}
	}
	var found []string
	for _, name := range m.names() {
		if slices.ContainsFunc(shortNames(name), func(short string) bool { return matchFold(pattern, short) }) {
			found = append(found, name)
		}
	}
	return found
}

func shortNames(name string) []string {
	family := strings.TrimRight(name, "0123456789")
	if i := strings.LastIndexByte(name, '_'); i > 0 {
		// Arm's units are numbered by their address.
		suffix := name[i+1:]
		if _, err := strconv.ParseUint(suffix, 16, 64); err == nil && (len(suffix) > 2 || len(family) == i+1) {
			family = name[:i]
		}
	}
	return []string{name, family, strings.TrimPrefix(name, "uncore_"), strings.TrimPrefix(family, "uncore_")}
}

func (m *machine) unitSpellings() []string {
	var names []string
	for _, name := range m.names() {
		names = append(names, shortNames(name)...)
	}
	return names
}

func matchFold(pattern, name string) bool {
	pattern = strings.ToLower(strings.ReplaceAll(pattern, "[!", "[^"))
	ok, _ := path.Match(pattern, strings.ToLower(name)) // a bad pattern matches nothing
	return ok
}

// aliases lists the events that a unit names, without the files that describe them.
func (m *machine) aliases(unit string) []string {
	return slices.DeleteFunc(slices.Clone(m.names(unit, "events")), func(name string) bool {
		return slices.Contains([]string{".scale", ".unit", ".per-pkg", ".snapshot"}, path.Ext(name))
	})
}

// alias returns the terms of a unit's named event, and gives e its scale and unit.
func (m *machine) alias(u *unit, name string, e *event) ([]term, error) {
	var errs []error
	read := func(suffix string) string {
		if !slices.Contains(m.names(u.name, "events"), name+suffix) {
			return ""
		}
		text, err := m.read(u.name, "events", name+suffix)
		errs = append(errs, err)
		return text
	}
	s := scanner{input: read("")}
	terms, err := s.terms()
	if err != nil || s.rest().text != "" || len(terms) == 0 {
		errs = append(errs, fmt.Errorf("%q is not a list of terms", s.input))
	}
	if scale := read(".scale"); scale != "" {
		if e.Scale, err = strconv.ParseFloat(scale, 64); err != nil || !(e.Scale > 0) || math.IsInf(e.Scale, 0) {
			errs = append(errs, fmt.Errorf("its scale %q is not a positive number", scale))
		}
	}
	e.Unit = read(".unit")
	e.PerPackage = read(".per-pkg") == "1"
	e.Snapshot = read(".snapshot") == "1"
	if err := cmp.Or(errs...); err != nil {
		return nil, fmt.Errorf("cannot read event %s/%s/ from sysfs: %w", u.name, name, err)
	}
	return terms, nil
}

// format is where a unit keeps a term: in these bits of one of the config words.
type format struct {
	word string
	bits []int
}

func (m *machine) format(u *unit, name string) (format, error) {
	text, err := m.read(u.name, "format", name)
	if err != nil {
		return format{}, err
	}
	word, ranges, _ := strings.Cut(text, ":")
	bits, err := parseRanges(ranges, 63)
	if err != nil || len(bits) == 0 || configWord(new(record.Attr), word) == nil {
		return format{}, fmt.Errorf("cannot read term %s of PMU %s from sysfs: %q is not like config:0-7",
			name, u.name, text)
	}
	return format{word, bits}, nil
}

// set spreads value over the format's bits, and reports whether it fits.
func (f format) set(attr *record.Attr, value uint64) bool {
	word := configWord(attr, f.word)
	for _, bit := range f.bits {
		*word = *word&^(1<<bit) | value&1<<bit
		value >>= 1
	}
	return value == 0
}

func configWord(attr *record.Attr, name string) *uint64 {
	switch name {
	case "config":
		return &attr.Config
	case "config1":
		return &attr.Config1
	case "config2":
		return &attr.Config2
	case "config3":
		return &attr.Config3
	case "config4":
		return &attr.Config4
	}
	return nil
}

// parseRanges reads a list such as 0-3,8 into ascending numbers.
func parseRanges(text string, limit uint64) ([]int, error) {
	if text == "" {
		return nil, nil
	}
	var numbers []int
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 32)
		last, lastErr := strconv.ParseUint(to, 10, 32)
		if firstErr != nil || lastErr != nil || first > last || last > limit || uint64(len(numbers)) > limit {
			return nil, fmt.Errorf("%q is not a list of numbers up to %d", text, limit)
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, int(n))
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers), nil
}
