package pmu

import (
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/record"
)

const (
	maxInput = 1 << 17 // the longest argument that Linux passes to a program
	maxSpecs = 1 << 16
	maxTerms = 64
)

// event is a spec, with what the parser must remember until it is complete.
type event struct {
	record.Spec
	core      bool // its unit is a CPU core's
	expanded  bool // it is one of several that differ only in their unit
	levels    bool // a u, k or h modifier has chosen privilege levels
	hostGuest bool // a G or H modifier has chosen between the two
}

func newEvent(name string, kind record.PMUType, config uint64) event {
	attr := record.Attr{Type: kind, Config: config, Flags: record.FlagExcludeGuest}
	return event{Spec: record.Spec{Name: name, Attr: attr}}
}

// phrase is one event as it was written: head:second/terms/:modifiers.
type phrase struct {
	head      token
	second    token // a tracepoint's name, if it is one
	terms     []term
	slashes   bool
	modifiers token
	colon     bool // a colon comes before the modifiers
}

// spell returns the phrase, without its spaces, with head in place of its own.
func (ph phrase) spell(head string) string {
	if ph.slashes {
		head += "/" + joinTerms(ph.terms) + "/"
	}
	if ph.colon {
		head += ":"
	}
	return head + strings.Map(modifier, ph.modifiers.text)
}

// spellOn spells the event called name as a term of one unit: cpu_core/cycles/u.
func (ph phrase) spellOn(u *unit, name string) string {
	ph.terms = append([]term{{name: token{text: name}}}, ph.terms...)
	ph.slashes = true
	ph.colon = false
	return ph.spell(u.name)
}

func joinTerms(terms []term) string {
	texts := make([]string, len(terms))
	for i, t := range terms {
		texts[i] = t.String()
	}
	return strings.Join(texts, ",")
}

type parser struct {
	scanner
	*machine
	start  int // of the event being read
	count  int // of events so far
	probes int
}

func (p *parser) list() ([]record.Spec, error) {
	if len(p.input) > maxInput {
		return nil, token{offset: maxInput}.errorf("a list of events may be at most %d bytes long", maxInput)
	}
	var all []event
	for {
		events, err := p.item()
		if err != nil {
			return nil, err
		}
		all = append(all, events...)
		comma := p.take(",")
		if p.rest().text == "" {
			var specs []record.Spec
			for _, e := range p.groupTopdown(all) {
				specs = append(specs, e.Spec)
			}
			return specs, nil
		}
		if !comma {
			return nil, p.expected("a comma between events")
		}
	}
}

// item reads a group or an event.
func (p *parser) item() ([]event, error) {
	before := p.scanner
	name := p.word()
	if p.take("{") {
		return p.group(name)
	}
	p.scanner = before
	return p.event()
}

func (p *parser) group(name token) ([]event, error) {
	var members []event
	for {
		if p.at("{") {
			return nil, p.rest().errorf("a group cannot hold another group")
		}
		events, err := p.event()
		if err != nil {
			return nil, err
		}
		members = append(members, events...)
		comma := p.take(",")
		if p.take("}") {
			break
		}
		if !comma {
			return nil, p.expected("a comma, or the } that ends the group")
		}
	}
	var letters token
	if p.take(":") {
		letters = p.word()
	}
	var all []event
	for _, group := range splitByUnit(members) {
		for i := range group {
			group[i].Member = i > 0
			group[i].Group = name.text
		}
		if err := modify(group, letters); err != nil {
			return nil, err
		}
		all = append(all, group...)
	}
	return all, nil
}

// splitByUnit makes a group for each unit if the events cannot share one. Software
// events then get their own, since in a core's group they would count only while
// the task is on that kind of core. Tool events, which the kernel never sees, come last.
func splitByUnit(members []event) [][]event {
	var units []string
	byUnit := map[string][]event{}
	var kernel []event
	var tools [][]event
	split := false
	core := ""
	for _, e := range members {
		if e.Tool != record.ToolNone {
			tools = append(tools, []event{e})
			continue
		}
		split = split || e.expanded || e.core && core != "" && core != e.PMU
		if e.core {
			core = e.PMU
		}
		if byUnit[e.PMU] == nil {
			units = append(units, e.PMU)
		}
		byUnit[e.PMU], kernel = append(byUnit[e.PMU], e), append(kernel, e)
	}
	if !split {
		return slices.Insert(tools, 0, kernel)
	}
	var groups [][]event
	for _, name := range units {
		groups = append(groups, byUnit[name])
	}
	return append(groups, tools...)
}

// event reads one event, which may stand for several.
func (p *parser) event() ([]event, error) {
	ph := phrase{head: p.word()}
	p.start = ph.head.offset
	if ph.head.text == "" {
		return nil, p.expected("an event")
	}
	read := p.named
	if strings.EqualFold(ph.head.text, "mem") && p.take(":") {
		read = p.breakpoint
	} else if hasWord(probeKinds, strings.ToLower(ph.head.text)) && p.take(":") {
		read = p.probe
	} else if strings.EqualFold(ph.head.text, "usdt") && p.take(":") {
		read = p.marker
	}
	events, err := read(&ph)
	if err != nil {
		return nil, err
	}
	if p.count += len(events); p.count > maxSpecs {
		return nil, ph.head.errorf("a list may stand for at most %d events", maxSpecs)
	}
	if ph.modifiers.text != "" {
		// In perf an event's own modifiers drop the default, and tools that share a
		// counter must agree on its attr.
		for i := range events {
			events[i].Attr.Flags &^= record.FlagExcludeGuest
		}
	}
	return events, modify(events, ph.modifiers)
}

// named reads the rest of any event but a breakpoint or a probe, and looks it up.
func (p *parser) named(ph *phrase) ([]event, error) {
	if events, err := p.perfMarker(ph); events != nil || err != nil {
		return events, err
	}
	before := p.scanner
	if p.take(":") {
		ph.second = p.word()
		if p.isModifiers(*ph) {
			p.scanner = before
			ph.second = token{}
		}
	}
	if err := p.tail(ph); err != nil {
		return nil, err
	}
	if ph.second.text != "" {
		return p.tracepoints(*ph)
	}
	events, err := p.resolve(*ph)
	if err != nil || events != nil {
		return events, err
	}
	return nil, p.unknown(*ph)
}

// isModifiers tells the u of cycles:u, and a slip such as cycles:x, from the name
// of a tracepoint.
func (p *parser) isModifiers(ph phrase) bool {
	const longestSlip = 3 // the system rbd looks like a raw event, but its names are long
	word := ph.second.text
	if strings.Trim(word, modifierLetters) == "" {
		return true
	}
	if b, ok, _ := findBuiltin(ph.head); ok && b.kind != record.PMURaw {
		return true
	}
	if len(word) > longestSlip || strings.ContainsAny(word, "*?[") {
		return false
	}
	events, _ := p.resolve(phrase{head: ph.head})
	return events != nil
}

// tail reads the terms and modifiers that may end any event.
func (p *parser) tail(ph *phrase) (err error) {
	if ph.slashes = p.take("/"); ph.slashes {
		if ph.terms, err = p.terms(); err != nil {
			return err
		}
		if !p.take("/") {
			return p.expected("a comma, or the / that ends the terms")
		}
		for i, t := range ph.terms {
			if name := strings.ToLower(t.name.text); isCommonTerm(name) {
				ph.terms[i].name.text = name
			}
		}
	}
	if ph.colon = p.take(":"); ph.colon || ph.slashes {
		ph.modifiers = p.word()
	}
	return nil
}

// unknown explains a name that nothing answers to.
func (p *parser) unknown(ph phrase) error {
	const advice = "\nTo see this machine's events: sideband list"
	known := p.eventNames()
	// A table's damage may be why the name was not found in it.
	entries, tableErr := p.vendorEntries()
	if tableErr != nil && p.tables != nil {
		return tableErr
	}
	for _, entry := range entries {
		known = append(known, entry.Name)
	}
	if ph.slashes {
		return ph.head.unknownf(append(p.unitSpellings(), known...), "unknown PMU or event %q"+advice, ph.head.text)
	}
	err := ph.head.unknownf(known, "unknown event %q"+advice, ph.head.text)
	if joined, ok := findFold(known, ph.head.text+"-"+p.word().text); ok { // "page faults"
		err.Suggestion = joined
	}
	if err.Suggestion == "" {
		err.Suggestion = p.tracepointCalled(ph.head.text)
	}
	if why := p.vendorAdvice(ph.head.text); why != "" && err.Suggestion == "" {
		return ph.head.errorf("unknown event %q\n%s"+advice, ph.head.text, why)
	}
	return err
}
