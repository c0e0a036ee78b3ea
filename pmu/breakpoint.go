package pmu

import (
	"runtime"
	"strings"

	"github.com/sideband-perf/sideband/record"
)

// The bits of [record.Attr.BreakpointType].
const (
	accessRead    = 1
	accessWrite   = 2
	accessExecute = 4
)

// breakpoint reads what follows "mem:": address[/length][:access][/terms/][:modifiers].
func (p *parser) breakpoint(ph *phrase) ([]event, error) {
	e := newEvent("", record.PMUBreakpoint, 0)
	address := p.word()
	var err error
	if e.Attr.Config1, err = address.number(); err != nil {
		return nil, err
	}
	name := "mem:" + address.text
	if length, ok := p.optional("/", "0123456789"); ok {
		// Which lengths work is the CPU's affair: AMD's and Arm's take more than 1, 2, 4 and 8.
		if e.Attr.Config2, err = length.number(); err != nil {
			return nil, err
		} else if e.Attr.Config2 == 0 {
			return nil, length.errorf("a breakpoint's length is usually 1, 2, 4 or 8 bytes, and cannot be 0")
		}
		name += "/" + length.text
	}
	e.Attr.BreakpointType = accessRead | accessWrite
	if access, ok := p.optional(":", "rwxRWX"); ok {
		if e.Attr.BreakpointType, err = parseAccess(access); err != nil {
			return nil, err
		}
		name += ":" + strings.ToLower(access.text)
	}
	if e.Attr.Config2 == 0 {
		e.Attr.Config2 = 4
		if e.Attr.BreakpointType == accessExecute && runtime.GOARCH != "arm64" {
			e.Attr.Config2 = 8 // x86 wants the size of a long, Arm that of an instruction
		}
	}
	if err := p.tail(ph); err != nil {
		return nil, err
	}
	e.Name = ph.spell(name)
	return single(e, ph.terms)
}

// optional takes punctuation and the word after it, if that word starts with one of first.
func (s *scanner) optional(punctuation, first string) (token, bool) {
	before := *s
	if s.take(punctuation) {
		if word := s.word(); strings.IndexAny(word.text, first) == 0 {
			return word, true
		}
	}
	*s = before
	return token{}, false
}

func parseAccess(word token) (uint32, error) {
	switch strings.ToLower(word.text) {
	case "r":
		return accessRead, nil
	case "w":
		return accessWrite, nil
	case "rw", "wr":
		return accessRead | accessWrite, nil
	case "x":
		return accessExecute, nil
	}
	return 0, word.errorf("a breakpoint's access is r, w, rw or x, not %q", word.text)
}
