package script

import (
	"cmp"
	"math"

	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/internal/session"
	"github.com/sideband-perf/sideband/internal/stack"
	"github.com/sideband-perf/sideband/internal/unwind"
	"github.com/sideband-perf/sideband/internal/view/lines"
	"github.com/sideband-perf/sideband/record"
)

// The caches start afresh at these sizes, so that no recording can fill memory.
const (
	maxLocations = 1 << 18
	maxTexts     = 64 << 20 // bytes
)

// sites names addresses, and keeps their texts.
type sites struct {
	replay    *session.Session
	depth     int
	allInline bool // stacks of frame pointers get inlined functions too, unlike in perf

	table  *stack.Table
	styles map[lines.Style]*texts
	kept   map[stack.LocationID]bool
	codes  map[stack.LocationID]lines.Code
	size   int // of all texts
	site   lines.Site
}

// texts holds what one style made of each location.
type texts struct {
	style lines.Style
	byUse [uses][]*string
}

// use says where an address was found, which decides how it is printed.
type use uint8

const (
	leaf     use = iota // it was sampled
	walked              // by the kernel, along frame pointers
	recorded            // by the recorder's unwinding
	dumped              // by unwinding a stack dump now
	uses
)

func newSites(replay *session.Session, depth int, allInline bool) *sites {
	return &sites{
		replay: replay, table: replay.Stacks, depth: cmp.Or(depth, math.MaxInt), allInline: allInline,
		styles: map[lines.Style]*texts{}, kept: map[stack.LocationID]bool{}, codes: map[stack.LocationID]lines.Code{},
	}
}

func (s *sites) trim() {
	if len(s.table.Locations()) <= maxLocations && s.size <= maxTexts {
		return
	}
	s.table.Forget()
	s.size = 0
	clear(s.kept)
	clear(s.codes)
	for style, t := range s.styles {
		*t = texts{style: style}
	}
}

func (s *sites) textsOf(style lines.Style) *texts {
	if s.styles[style] == nil {
		s.styles[style] = &texts{style: style}
	}
	return s.styles[style]
}

// name returns a site that is valid until the next call.
func (s *sites) name(l stack.Location, addr uint64, symbols, source, inline bool) *lines.Site {
	site := &s.site
	*site = lines.Site{Frames: site.Frames[:0], Position: l.Position, Address: addr}
	switch {
	case !symbols:
		site.Frames = append(site.Frames, stack.Frame{})
	case inline:
		site.Frames = s.replay.AppendFrames(site.Frames, l, source)
	default:
		site.Frames = append(site.Frames, s.replay.Frame(l, source))
	}
	switch o := l.Object; {
	case o == nil:
	case o.Kind == machine.Kernel:
		site.Path = machine.KernelName
	case o.Kind == machine.File:
		site.Path, site.Address = o.Path, l.Position
	default:
		site.Path = o.Path
	}
	return site
}

// A promise is a text that is wanted and not made yet.
type promise struct {
	text     *string
	style    lines.Style
	location stack.Location
	addr     uint64
	use      use
}

// promise reserves a location's text, and starts to load what naming it takes.
func (s *sites) promise(b *batch, t *texts, u use, id stack.LocationID, addr uint64) *string {
	for int(id) >= len(t.byUse[u]) {
		t.byUse[u] = append(t.byUse[u], nil)
	}
	p := promise{new(string), t.style, s.table.Locations()[id], addr, u}
	if t.style.Symbols() {
		s.replay.Anticipate(p.location, s.inlines(&p))
	}
	t.byUse[u][id], b.promises = p.text, append(b.promises, p)
	return p.text
}

func (s *sites) inlines(p *promise) bool {
	return p.use != leaf && (s.allInline || p.use != walked && p.location.Mode == record.ModeUser)
}

func (s *sites) fulfil(p *promise) {
	site := s.name(p.location, p.addr, p.style.Symbols(), p.style.Lines(), s.inlines(p))
	if p.use == dumped && p.location.Mode == record.ModeUser && p.location.Return { // perf shows the last byte of the call
		site.Address--
		for i := range site.Frames {
			site.Frames[i].Address--
		}
	}
	if p.use == leaf {
		*p.text = p.style.Leaf(site)
	} else {
		*p.text = p.style.Link(site)
	}
	s.size += len(*p.text)
}

func (s *sites) keeps(sample *session.Sample, selection *reading.Selection) bool {
	id := s.table.Locate(sample.Thread.Space, sample.Mode, sample.IP, false)
	keep, ok := s.kept[id]
	if !ok {
		frame := s.replay.Frame(s.table.Locations()[id], false)
		keep = selection.KeepsFrame(&frame)
		s.kept[id] = keep
	}
	return keep
}

func (s *sites) leaf(b *batch, t *texts, sample *session.Sample) *string {
	id := s.table.Locate(sample.Thread.Space, sample.Mode, sample.IP, false)
	if known := t.byUse[leaf]; int(id) < len(known) && known[id] != nil {
		return known[id]
	}
	return s.promise(b, t, leaf, id, sample.IP)
}

// chain returns the texts of a sample's frames, which it keeps in b.
func (s *sites) chain(b *batch, t *texts, sample *session.Sample) []*string {
	u, chain := walked, sample.Callchain
	if sample.Unwound {
		u, chain = dumped, withoutStale(chain, sample.Thread.Space)
	} else if sample.Ending != unwind.Unexamined {
		u = recorded
	}
	links, known := b.links, t.byUse[u]
	start, mode, isReturn := len(links), sample.Mode, false
	for _, addr := range chain {
		if addr >= record.ContextFirst {
			mode, isReturn = stack.ContextMode(addr), false
			continue
		}
		id := s.table.Locate(sample.Thread.Space, mode, addr, isReturn)
		if int(id) >= len(known) || known[id] == nil {
			s.promise(b, t, u, id, addr)
			known = t.byUse[u]
		}
		if links, isReturn = append(links, known[id]), true; len(links)-start == s.depth {
			break
		}
	}
	b.links = links
	return links[start:]
}

// withoutStale drops, as perf does, a user part that is one unmapped address: during
// an exec the registers are still those of the old program.
func withoutStale(chain []uint64, user *machine.Space) []uint64 {
	if n := len(chain); n > 2 && chain[n-2] == record.ContextUser {
		if o, _ := user.Find(chain[n-1]); o == nil {
			return chain[:n-2]
		}
	}
	return chain
}

// find locates an address whose mode is not recorded.
func (s *sites) find(user *machine.Space, addr uint64) stack.Location {
	l := stack.Location{Mode: record.ModeUser}
	if l.Object, l.Position = user.Find(addr); l.Object == nil {
		l.Mode = record.ModeKernel
		l.Object, l.Position = s.replay.Machine.Kernel.Find(addr)
	}
	return l
}

func (s *sites) anywhere(user *machine.Space, addr uint64, symbols bool) *lines.Site {
	return s.name(s.find(user, addr), addr, symbols, false, false)
}

// end is one end of a branch.
type end struct {
	addr         uint64
	user, kernel uint64 // the versions of the address spaces
}

func (s *sites) end(e *event, user *machine.Space, addr uint64) string {
	key := end{addr, user.Version(), s.replay.Machine.Kernel.Version()}
	text, ok := e.ends[key]
	if !ok {
		if len(e.ends) == maxLocations {
			clear(e.ends)
		}
		text = e.End(s.anywhere(user, addr, e.Fields.Has(lines.BranchSymbols|lines.Symbol)), addr)
		e.ends[key] = text
	}
	return text
}

func (s *sites) code(addr uint64) lines.Code {
	id := s.table.Locate(nil, record.ModeKernel, addr, false)
	code, ok := s.codes[id]
	if !ok {
		f := s.replay.Frame(s.table.Locations()[id], false)
		code = lines.Code{Addr: addr, Symbol: f.Symbol, Offset: f.Address - f.Start}
		s.codes[id] = code
	}
	return code
}
