package pmu

import (
	"errors"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/probe"
	"github.com/sideband-perf/sideband/record"
)

// For returns a catalog that finds perf's sdt_PROVIDER:NAME in these programs, and in the system's libraries that
// they name. A program without a slash is looked for in PATH.
func (c *Catalog) For(programs ...string) *Catalog {
	with := *c.open().Catalog
	with.programs = &programs
	return &with
}

// arguments takes the words that follow a probe's place.
func (s *scanner) arguments() (words []token) {
	for !s.at(":") {
		word := s.until(",/{}")
		if word.text == "" {
			break
		}
		words = append(words, word)
	}
	return words
}

func texts(words []token) []string {
	var all []string
	for _, word := range words {
		all = append(all, word.text)
	}
	return all
}

// probeError points at the argument that an error is about, or else at the place.
func probeError(err error, place token, arguments []token) error {
	positioned := &Error{Offset: place.offset, Err: err}
	if unknown, ok := errors.AsType[*probe.UnknownError](err); ok {
		positioned.Suggestion = unknown.Suggestion
	}
	if wrong, ok := errors.AsType[*probe.ArgumentError](err); ok && wrong.Index < len(arguments) {
		positioned.Offset = arguments[wrong.Index].offset
	}
	return positioned
}

// marker reads what follows usdt: PATH:PROVIDER:NAME [ARGUMENT...][/terms/][:modifiers].
func (p *parser) marker(ph *phrase) ([]event, error) {
	start := p.rest().offset
	path, err := p.quotedOr(pathLength)
	if err != nil {
		return nil, err
	}
	var names [2]token
	for i := range names {
		if path.text != "" && p.take(":") {
			names[i] = p.word()
		}
		if names[i].text == "" {
			return nil, p.expected("a program, a provider and a name, as in usdt:PATH:PROVIDER:NAME")
		}
	}
	name := "usdt:" + strings.TrimSpace(p.input[start:p.offset])
	file, err := p.findFile(path)
	if err != nil {
		return nil, err
	}
	marker, err := probe.FindMarker(file, names[0].text, names[1].text)
	if err != nil {
		return nil, probeError(err, names[0], nil)
	}
	return p.markerEvent(ph, name, file, marker)
}

// perfMarker reads sdt_PROVIDER:NAME. It returns nil and takes nothing if that is a tracepoint, as perf probe makes.
func (p *parser) perfMarker(ph *phrase) ([]event, error) {
	before := p.scanner
	provider, ok := strings.CutPrefix(strings.TrimPrefix(ph.head.text, "%"), "sdt_")
	if !ok || !p.findTracefs || !p.take(":") {
		return nil, nil
	}
	name := p.word()
	defined := phrase{head: ph.head, second: name}
	if _, err := p.tracepoints(defined); err == nil {
		p.scanner = before
		return nil, nil
	}
	var programs []string
	if p.programs != nil {
		programs = *p.programs
	}
	file, marker := probe.SearchMarker(programs, provider, name.text)
	if marker == nil {
		return nil, ph.head.errorf("no tracepoint has that name, and the program that is measured has no USDT probe %s:%s\n"+
			"Name the file that has it: usdt:PATH:%[1]s:%[2]s", provider, name.text)
	}
	return p.markerEvent(ph, "sdt_"+provider+":"+name.text, file, marker)
}

func (p *parser) markerEvent(ph *phrase, name, file string, marker *probe.Marker) ([]event, error) {
	if err := p.countProbe(ph); err != nil {
		return nil, err
	}
	arguments := p.arguments()
	if err := p.tail(ph); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(ph.terms, func(t term) bool { return !isCommonTerm(t.name.text) }); i >= 0 {
		return nil, unknownTerm(ph.terms[i].name, "a probe", nil, nil)
	}
	resolved, err := marker.Resolve(file, texts(arguments))
	if err != nil {
		return nil, probeError(err, ph.head, arguments)
	}
	e := newEvent(ph.spell(name), record.PMUTracepoint, 0)
	e.Probe = &resolved
	return single(e, ph.terms)
}

// sameProbe reports whether two probes have the same sites.
func sameProbe(a, b *record.Probe) bool {
	if a == nil || b == nil {
		return a == b
	}
	x, y := *a, *b
	x.Next, y.Next = nil, nil
	return x == y && sameProbe(a.Next, b.Next)
}
