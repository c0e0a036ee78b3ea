package derive

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/count/formula"
	"github.com/sideband-perf/sideband/internal/count/metric"
	"github.com/sideband-perf/sideband/internal/host/eventtable"
	"github.com/sideband-perf/sideband/record"
)

// Request says which metrics to compute.
type Request struct {
	Names   []string // lists of metrics and groups, with commas between
	Topdown int      // how many levels of top-down analysis; 0 for none
	Core    string   // the only kind of core to count on, if not empty

	WholeCores bool // all threads of each core are counted
	NoGroups   bool // count events singly wherever the kernel allows it, as shared counters need
}

// Plan is the events that some metrics need, and those metrics.
type Plan struct {
	Specs   []record.Spec
	Metrics []Metric
	Notices []string
}

// Metric is a formula whose events are known.
type Metric struct {
	// Inputs has, for each event of the formula, the indexes of the specs whose counts add up to it.
	Inputs [][]int

	figure  metric.Metric // all but the value
	scale   float64
	formula *formula.Node // nil if the machine lacks something that it needs
	names   []string      // of the inputs
}

// Shifted returns the metric for a list in which the plan's specs start at an offset.
func (m Metric) Shifted(offset int) Metric {
	return m.Moved(func(spec int) int { return spec + offset })
}

// Moved returns the metric for a list in which each of the plan's specs has another index.
func (m Metric) Moved(index func(spec int) int) Metric {
	m.Inputs = slices.Clone(m.Inputs)
	for i, specs := range m.Inputs {
		m.Inputs[i] = make([]int, len(specs))
		for j, spec := range specs {
			m.Inputs[i][j] = index(spec)
		}
	}
	return m
}

// Compute returns the metric's figure. Count gives the count of a spec: before its unit's scale, and in seconds for a
// tool's event. Where there is none, it says why, in words that can follow the event's name.
func (m Metric) Compute(count func(spec int) (value float64, whyNone string)) metric.Metric {
	figure := m.figure
	if m.formula == nil {
		return figure
	}
	reason := "it divides by a count of 0"
	value := m.formula.Value(func(input int) (sum float64) {
		for _, spec := range m.Inputs[input] {
			value, whyNone := count(spec)
			if whyNone != "" {
				reason = m.names[input] + " " + whyNone
				return math.NaN()
			}
			sum += value
		}
		return sum
	})
	value *= m.scale
	switch {
	case math.IsNaN(value):
		figure.Unknown = reason
	case math.IsInf(value, 0):
		figure.Unknown = "it is too large"
	default:
		figure.Value = value
	}
	return figure
}

type parsedEvent struct {
	specs []record.Spec
	err   error
}

type planner struct {
	*Catalog
	request   Request
	parsed    map[string]parsedEvent
	constants map[[2]string]float64
	drafts    []draft
	notices   []string
}

// A draft is a metric whose events have no places in the list yet.
type draft struct {
	Metric
	inputs     [][]record.Spec
	constraint string
}

// Plan finds the metrics of a request, and groups their events.
func (c *Catalog) Plan(request Request) (*Plan, error) {
	p := &planner{
		Catalog:   c,
		request:   request,
		parsed:    map[string]parsedEvent{},
		constants: map[[2]string]float64{},
	}
	if err := p.addTopdown(); err != nil {
		return nil, err
	}
	for _, list := range request.Names {
		for name := range strings.SplitSeq(list, ",") {
			name = strings.TrimSpace(name)
			if name == "" {
				return nil, fmt.Errorf("the list of metrics %q has an empty name", list)
			}
			if err := p.addNamed(name); err != nil {
				return nil, err
			}
		}
	}
	if len(p.drafts) == 0 {
		return nil, errors.New("none of the metrics is for " + request.Core)
	}
	return p.arrange(), nil
}

func (p *planner) wantedCores() []core {
	return slices.DeleteFunc(slices.Clone(p.cores), func(k core) bool {
		return p.request.Core != "" && k.name != "" && k.name != p.request.Core
	})
}

func (p *planner) addNamed(name string) error {
	found, err := p.find(name)
	if err != nil {
		return err
	}
	for _, m := range found {
		peers := p.own
		if !slices.ContainsFunc(p.own, func(own eventtable.Metric) bool { return own.Source == m.Source }) {
			peers = p.vendors
		}
		for _, k := range p.wantedCores() {
			if m.Core != "" && m.Core != k.name {
				continue
			}
			if err := p.add(m, k, peers, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// add drafts a metric for one kind of core, unless it is there already.
func (p *planner) add(m eventtable.Metric, k core, peers []eventtable.Metric, node *metric.Node) error {
	b := binder{planner: p, core: k, peers: peers}
	bound, err := b.expand(m)
	d := draft{inputs: b.inputs, constraint: m.Constraint}
	d.figure = metric.Metric{Name: m.Name, Unit: m.Unit, Style: metric.Ratio, Core: k.name, Node: node}
	d.scale = m.Scale
	d.formula = bound
	d.names = b.names
	if lack, ok := errors.AsType[missing](err); ok {
		d.figure.Unknown = lack.Error()
		d.formula = nil
		d.inputs = nil
	} else if err != nil {
		return err
	}
	onCore := slices.ContainsFunc(slices.Concat(d.inputs...), func(s record.Spec) bool { return KindOfCore(s) != "" })
	if !onCore && d.formula != nil {
		d.figure.Core = ""
	}
	if !slices.ContainsFunc(d.inputs, isCounted) { // it still needs a row to stand in
		clock, err := b.event("duration_time")
		if err != nil {
			return err
		}
		d.inputs = append(d.inputs, clock)
	}
	same := func(o draft) bool { return o.figure.Name == d.figure.Name && o.figure.Core == d.figure.Core }
	if !slices.ContainsFunc(p.drafts, same) {
		p.drafts = append(p.drafts, d)
	}
	return nil
}

func isCounted(specs []record.Spec) bool { return specs[0].Tool == record.ToolNone }
