package pmu

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/record"
)

// unitShift is where a generic event's config holds the type of the core that counts it.
const unitShift = 32

// resolve looks a phrase up as a built-in name, a unit, or an alias of any unit.
// It returns no events if it is none of them.
func (m *machine) resolve(ph phrase) ([]event, error) {
	b, ok, err := findBuiltin(ph.head)
	if err != nil {
		return nil, err
	}
	if ok {
		return m.builtinEvents(b, ph)
	}
	if ph.slashes {
		if units := m.matchUnits(ph.head.text); units != nil {
			return m.unitEvents(units, ph)
		}
	}
	events, err := m.aliasEvents(ph, m.sysfsName)
	if events != nil || err != nil {
		return events, err
	}
	return m.aliasEvents(ph, m.vendorName)
}

func (m *machine) builtinEvents(b builtin, ph phrase) ([]event, error) {
	e := b.event()
	e.Name = ph.spell(b.name)
	if b.kind == record.PMUSoftware {
		return single(e, ph.terms)
	}
	cores, err := m.coreUnits()
	if err != nil {
		return nil, err
	}
	if len(cores) < 2 {
		return single(e, ph.terms)
	}
	var events []event
	for _, core := range cores {
		e.Name = ph.spellOn(core, b.name)
		e.expanded = true
		if err := e.setTerms(ph.terms); err != nil {
			return nil, err
		}
		events = append(events, e)
		events[len(events)-1].moveTo(core, true)
	}
	return events, nil
}

func single(e event, terms []term) ([]event, error) {
	err := e.setTerms(terms)
	return []event{e}, err
}

// moveTo gives the event to a unit. A generic event keeps its type, and names the
// unit only where there is a choice, since kernels before 5.13 refuse that.
func (e *event) moveTo(u *unit, hybrid bool) {
	e.PMU = u.name
	e.core = u.core
	e.CPUOnly = u.cpuOnly
	if hybrid || !u.core {
		e.CPUs = slices.Clone(u.cpus)
	}
	if e.Attr.Type == record.PMURaw {
		e.Attr.Type = u.kind
	} else if hybrid {
		e.Attr.Config |= uint64(u.kind) << unitShift
	}
}

// unitEvents resolves unit/terms/ on each of the units that knows the terms.
func (m *machine) unitEvents(units []string, ph phrase) ([]event, error) {
	var events []event
	var refusal error
	for _, name := range units {
		u, err := m.unit(name)
		if err != nil {
			return nil, err
		}
		head := strings.ToLower(ph.head.text)
		if strings.EqualFold(head, name) || u.core && len(units) > 1 {
			head = name
		}
		e, err := m.unitEvent(u, ph.terms, func(terms []term) string {
			spelled := ph
			spelled.terms = terms
			return spelled.spell(head)
		})
		if errors.Is(err, errUnknownTerm) {
			refusal = cmp.Or(refusal, err)
			continue
		}
		if err != nil {
			return nil, err
		}
		events = append(events, e)
	}
	if events == nil {
		return nil, refusal
	}
	return markExpanded(events), nil
}

// sysfsName returns the proper spelling of a unit's alias, or "" if it has none of that name.
func (m *machine) sysfsName(unit, name string) (string, error) {
	alias, _ := findFold(m.aliases(unit), name)
	return alias, nil
}

// aliasEvents resolves a bare name on every unit for which find spells it.
func (m *machine) aliasEvents(ph phrase, find func(unit, name string) (string, error)) ([]event, error) {
	var events []event
	for _, name := range m.names() {
		alias, err := find(name, ph.head.text)
		if err != nil {
			return nil, err
		}
		if alias == "" {
			continue
		}
		u, err := m.unit(name)
		if err != nil {
			return nil, err
		}
		spelling := ph.spell(alias)
		if hybrid, err := m.isHybrid(u); err != nil {
			return nil, err
		} else if hybrid {
			spelling = ph.spellOn(u, alias)
		}
		e, err := m.unitEvent(u, append([]term{{name: ph.head}}, ph.terms...), func([]term) string { return spelling })
		if err != nil {
			return nil, err
		}
		events = append(events, e)
	}
	return markExpanded(events), nil
}

func markExpanded(events []event) []event {
	for i := range events {
		events[i].expanded = len(events) > 1
	}
	return events
}

// isHybrid reports whether u is one of several kinds of core.
func (m *machine) isHybrid(u *unit) (bool, error) {
	if !u.core {
		return false, nil
	}
	cores, err := m.coreUnits()
	return len(cores) > 1, err
}

// unitEvent builds an event from terms. The user's terms override an alias's.
// spell names the event, given the terms in their proper case.
func (m *machine) unitEvent(u *unit, terms []term, spell func([]term) string) (event, error) {
	e := newEvent("", record.PMURaw, 0)
	terms = slices.Clone(terms)
	var common, fields, implied []term
	chosen := ""
	for i := range terms {
		t := &terms[i]
		if name, ok := findFold(m.names(u.name, "format"), t.name.text); ok && !isCommonTerm(name) {
			t.name.text = name
			fields = append(fields, *t)
			continue
		}
		if isCommonTerm(t.name.text) {
			common = append(common, *t)
			continue
		}
		var err error
		if implied, err = m.choose(u, t, &e); err != nil {
			return e, err
		}
		if chosen != "" {
			return e, t.name.errorf("%s and %s are two events\nGive each its own slashes: %s/%s/,%s/%s/",
				chosen, t.name.text, u.name, chosen, u.name, t.name.text)
		}
		chosen = t.name.text
	}
	e.Name = spell(terms)
	if err := m.setImplied(u, &e, implied, fields); err != nil {
		return e, fmt.Errorf("event %s/%s/: %w", u.name, chosen, err)
	}
	if err := e.setTerms(common); err != nil {
		return e, err
	}
	for _, t := range fields {
		if err := m.setField(u, &e.Attr, t); err != nil {
			return e, err
		}
	}
	hybrid, err := m.isHybrid(u)
	e.moveTo(u, hybrid)
	return e, err
}

// choose takes a term that names an event: one of the unit's aliases or its
// vendor's events, whose terms it returns, a raw event, or on a core a generic event.
func (m *machine) choose(u *unit, t *term, e *event) ([]term, error) {
	if name, ok := findFold(m.aliases(u.name), t.name.text); ok && !t.hasValue {
		t.name.text = name
		return m.alias(u, name, e)
	}
	b, ok, err := findBuiltin(t.name)
	if err != nil {
		return nil, err
	}
	if ok && !t.hasValue && (b.kind == record.PMURaw || u.core && b.kind != record.PMUSoftware) {
		t.name.text = b.name
		e.Attr.Type = b.kind
		e.Attr.Config = b.config
		return nil, nil
	}
	var aliases []string
	if !t.hasValue {
		if terms, err := m.vendorTerms(u, t.name.text, e); terms != nil || err != nil {
			t.name.text = strings.ToLower(t.name.text)
			return terms, err
		}
		aliases = m.aliases(u.name)
	}
	return nil, unknownTerm(t.name, "PMU "+u.name, m.names(u.name, "format"), aliases)
}

// setImplied applies an alias's terms, but for those that the user gave. Its errors
// have no position, since the text is sysfs's.
func (m *machine) setImplied(u *unit, e *event, implied, given []term) error {
	for _, t := range implied {
		if slices.ContainsFunc(given, func(g term) bool { return g.name.text == t.name.text }) {
			continue
		}
		if t.value.text == "?" {
			return fmt.Errorf("it needs a value for %s\nAdd one between the slashes: %[1]s=NUMBER", t.name.text)
		}
		var err error
		if isCommonTerm(t.name.text) {
			err = e.setTerms([]term{t})
		} else {
			err = m.setField(u, &e.Attr, t)
		}
		if positioned := (*Error)(nil); errors.As(err, &positioned) {
			return positioned.Err
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (m *machine) setField(u *unit, attr *record.Attr, t term) error {
	f, err := m.format(u, t.name.text)
	if err != nil {
		return err
	}
	value, err := t.number()
	if err != nil {
		return err
	}
	if !f.set(attr, value) {
		return t.value.errorf("%s is too big for term %s of PMU %s: the most is %#x",
			t.value.text, t.name.text, u.name, uint64(math.MaxUint64)>>(64-len(f.bits)))
	}
	return nil
}

// native restates a raw or generic hardware event as its core's own, where sysfs says how.
func (m *machine) native(attr record.Attr) record.Attr {
	config := attr.Config & math.MaxUint32
	kind := record.PMUType(attr.Config >> unitShift)
	generic := attr.Type == record.PMUHardware && config <= record.HardwareRefCycles
	if !generic && attr.Type != record.PMURaw {
		return attr
	}
	cores, _ := m.coreUnits() // then there is nothing to restate it as
	if !generic {
		if len(cores) == 1 {
			attr.Type = cores[0].kind
		}
		return attr
	}
	for _, core := range cores {
		if core.kind != kind && (kind != 0 || len(cores) > 1) {
			continue
		}
		name := builtins[config].name
		for _, alias := range []string{name, armName(config)} {
			if !slices.Contains(m.aliases(core.name), alias) {
				continue
			}
			if e, err := m.unitEvent(core, []term{{name: token{text: alias}}}, joinTerms); err == nil {
				e.Attr.Flags = attr.Flags
				return identity(e.Attr)
			}
		}
	}
	return attr
}

// armName returns the Arm architecture's name for a generic event, where it has one
// that every kernel agrees on.
func armName(config uint64) string {
	switch config {
	case record.HardwareCycles:
		return "cpu_cycles"
	case record.HardwareInstructions:
		return "inst_retired"
	}
	return ""
}
