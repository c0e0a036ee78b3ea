package derive

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/sideband-perf/sideband/internal/count/formula"
	"github.com/sideband-perf/sideband/internal/host/eventtable"
	"github.com/sideband-perf/sideband/record"
)

// missing reports that the machine lacks something that a metric needs. It leaves that metric unknown, and no other.
type missing struct{ error }

// These bound how often one formula may refer to other metrics, directly or not, and the length of them all.
const (
	maxExpansions = 10_000
	maxExpanded   = 2 << 20
)

// A binder resolves the names in one metric's formula, for one kind of core.
type binder struct {
	*planner
	core       core
	peers      []eventtable.Metric // looked in first
	path       []string            // the metrics that are being expanded
	expansions int
	expanded   int             // bytes
	inputs     [][]record.Spec // an event has a spec for each of its units
	names      []string
}

func (b *binder) expand(m eventtable.Metric) (*formula.Node, error) {
	if slices.Contains(b.path, m.Name) {
		return nil, fmt.Errorf("%s: metric %s refers to itself: %s, %[2]s", m.Source, m.Name, strings.Join(b.path, ", "))
	}
	b.expansions++
	b.expanded += len(m.Formula)
	if b.expansions > maxExpansions {
		return nil, fmt.Errorf("metric %s refers to other metrics more than %d times", b.path[0], maxExpansions)
	}
	if b.expanded > maxExpanded && len(b.path) > 0 {
		return nil, fmt.Errorf("metric %s, with those that it refers to, is over %d MiB long", b.path[0], maxExpanded>>20)
	}
	n, err := parse(m)
	if err != nil {
		return nil, err
	}
	b.path = append(b.path, m.Name)
	defer func() { b.path = b.path[:len(b.path)-1] }()
	bound, err := n.Bind(b.replace)
	if lack, ok := errors.AsType[missing](err); ok && len(b.path) == 1 && hasBareHyphen(m.Formula) {
		err = missing{fmt.Errorf(`%w; a hyphen subtracts, so in JSON write page-faults as page\\-faults`, lack.error)}
	}
	return bound, err
}

// hasBareHyphen reports whether a formula has a minus between two letters, which was probably meant as part of a name.
func hasBareHyphen(text string) bool {
	for i := 1; i+1 < len(text); i++ {
		if text[i] == '-' && unicode.IsLetter(rune(text[i-1])) && unicode.IsLetter(rune(text[i+1])) {
			return true
		}
	}
	return false
}

func (b *binder) replace(n *formula.Node) (*formula.Node, error) {
	switch n.Kind {
	case formula.Constant:
		value, err := b.constant(n.Text, b.core)
		return &formula.Node{Number: value}, err
	case formula.Query:
		value, err := b.query(n.Text, n.Argument)
		return &formula.Node{Number: value}, err
	default:
		return b.name(n.Text)
	}
}

func (b *binder) query(function, argument string) (float64, error) {
	if function == "strcmp_cpuid_str" {
		matches, err := eventtable.Matches(argument, b.core.cpuid)
		return formula.Truth(matches), err
	}
	specs, err := b.event(argument)
	if function == "has_event" {
		return formula.Truth(err == nil), nil
	}
	return float64(len(specs)), err
}

// name resolves a metric or an event.
func (b *binder) name(name string) (*formula.Node, error) {
	if m, ok := b.metricNamed(name, b.peers); ok {
		return b.expand(m)
	}
	specs, err := b.event(name)
	if err != nil {
		// A user's metric may use the vendor's, whose tables are read only now.
		all, tableErr := b.All()
		if m, ok := b.metricNamed(name, all); ok {
			b.peers = slices.Concat(b.peers, all)
			return b.expand(m)
		}
		if m, ok := b.metricInAnyCase(name); ok {
			return b.expand(m)
		}
		return nil, cmp.Or(tableErr, err)
	}
	i := slices.Index(b.names, strings.ToLower(name))
	if i < 0 {
		i = len(b.inputs)
		b.names = append(b.names, strings.ToLower(name))
		b.inputs = append(b.inputs, specs)
	}
	return &formula.Node{Kind: formula.Input, Index: i}, nil
}

// metricNamed finds a metric. Tables have some whose name differs from an event's only in case, such as Instructions
// and SLOTS, so the case must match.
func (b *binder) metricNamed(name string, among []eventtable.Metric) (eventtable.Metric, bool) {
	for _, m := range among {
		if m.Name == name && (m.Core == "" || m.Core == b.core.name) {
			return m, true
		}
	}
	return eventtable.Metric{}, false
}

// metricInAnyCase finds another of the user's metrics. One that is being expanded is not meant, but its namesake event.
func (b *binder) metricInAnyCase(name string) (eventtable.Metric, bool) {
	for _, m := range b.own {
		if strings.EqualFold(m.Name, name) && !slices.Contains(b.path, m.Name) {
			return b.metricNamed(m.Name, b.own)
		}
	}
	return eventtable.Metric{}, false
}

// event returns the specs whose counts add up to an event, on this kind of core.
func (b *binder) event(name string) ([]record.Spec, error) {
	if strings.EqualFold(name, "TSC") {
		name = "msr/tsc/"
	}
	parsed, known := b.parsed[name]
	if !known {
		parsed.specs, parsed.err = b.events.Parse(name)
		b.parsed[name] = parsed
	}
	if parsed.err != nil {
		reason, _, _ := strings.Cut(errors.Unwrap(parsed.err).Error(), "\n")
		return nil, missing{errors.New(reason)}
	}
	var specs []record.Spec
	for i, spec := range parsed.specs {
		isAddedSlots := i+1 < len(parsed.specs) && parsed.specs[i+1].Member
		kind := KindOfCore(spec)
		if !isAddedSlots && (kind == "" || b.core.name == "" || kind == b.core.name) {
			specs = append(specs, spec)
		}
	}
	if len(specs) == 0 {
		return nil, missing{fmt.Errorf("%s has no event %s", b.core.name, name)}
	}
	return specs, nil
}
