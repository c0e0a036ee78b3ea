package script

import (
	"cmp"
	"math"

	"github.com/sideband-perf/sideband/internal/analysis/filter"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/names"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/symbol/loose"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/internal/view/lines"
	"github.com/sideband-perf/sideband/record"
)

// The caches start afresh at these sizes, so that no recording can fill memory.
const (
	maxAddresses = 1 << 18
	maxTexts     = 64 << 20 // bytes
)

// sites names addresses, and keeps their texts.
type sites struct {
	names   *names.Namer
	options *Options
	depth   int

	numbering *stack.Locations
	locations []stack.Location
	styles    map[lines.Style]*texts
	kept      map[stack.LocationID]bool
	codes     map[stack.Location]lines.Code
	size      int // of all texts
	site      lines.Site
	scratch   []byte
	store     store

	filter  filter.Filter
	partial loose.Names // what would widen the filter; empty once that has been done
	err     error       // of widening it
}

// texts holds what one style made of each location.
type texts struct {
	style lines.Style
	byUse [uses]cells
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

func newSites(n *names.Namer, options *Options) *sites {
	return &sites{
		names: n, options: options, depth: cmp.Or(options.Request.Depth, math.MaxInt),
		filter: options.Request.Filter, partial: options.Request.Filter.Partial(),
		styles: map[lines.Style]*texts{}, kept: map[stack.LocationID]bool{}, codes: map[stack.Location]lines.Code{},
	}
}

// follow moves on to the locations of a batch.
func (s *sites) follow(b *replay.Batch) {
	s.locations = b.Locations
	if b.Numbering == s.numbering && s.size <= maxTexts {
		return
	}
	s.numbering, s.size = b.Numbering, 0
	clear(s.kept)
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
func (s *sites) name(l stack.Location, d names.Detail) *lines.Site {
	site := &s.site
	*site = lines.Site{Frames: site.Frames[:0], Position: l.Position, Address: l.Position}
	if d.Symbols {
		site.Frames = s.names.AppendFrames(site.Frames, l, d)
	} else {
		site.Frames = append(site.Frames, stack.Frame{})
	}
	if o := l.Object; o != nil {
		site.Path = o.Path
		site.Address += o.Base + o.Loaded
		if o.Kind == machine.Kernel {
			site.Path = machine.KernelName
		}
	}
	return site
}

// A promise is a text that is wanted and not made yet.
type promise struct {
	text     *string
	style    lines.Style
	location stack.Location
	detail   names.Detail
	use      use
}

// text returns where the text of a location will be, once the page is sent.
func (s *sites) text(g *page, t *texts, u use, id stack.LocationID) *string {
	if known := t.byUse[u].find(id); known != nil {
		return known
	}
	return s.promise(g, t, u, id)
}

// promise reserves a location's text, and starts to load what naming it takes.
func (s *sites) promise(g *page, t *texts, u use, id stack.LocationID) *string {
	p := promise{text: t.byUse[u].reserve(id), style: t.style, location: s.locations[id], use: u}
	p.detail = names.Detail{Symbols: t.style.Symbols(), Lines: t.style.Lines(), Inline: s.inlines(u, p.location)}
	s.names.Prepare(p.location, p.detail)
	g.promises = append(g.promises, p)
	return p.text
}

func (s *sites) inlines(u use, l stack.Location) bool {
	if !s.options.Request.Inline || u == leaf {
		return false
	}
	return s.options.InlineAll || u != walked && l.Mode == record.ModeUser
}

func (s *sites) fulfil(p *promise) {
	site := s.name(p.location, p.detail)
	if p.use == dumped && p.location.Mode == record.ModeUser && p.location.Return { // perf shows the last byte of the call.
		site.Address--
		for i := range site.Frames {
			site.Frames[i].Address--
		}
	}
	if p.use == leaf {
		s.scratch = p.style.AppendLeaf(s.scratch[:0], site)
	} else {
		s.scratch = p.style.AppendLink(s.scratch[:0], site)
	}
	*p.text = s.store.keep(s.scratch)
	s.size += len(*p.text)
}

// keeps applies the filters that need the names of the sampled address.
func (s *sites) keeps(sample *replay.Event) bool {
	f := &s.filter
	if !f.ByFrame() {
		return true
	}
	id := sample.Frames[0]
	keep, ok := s.kept[id]
	if !ok {
		frame := s.names.Frame(s.locations[id], names.Detail{Symbols: true})
		if s.options.Widen != nil && !f.Symbols[frame.Symbol] && s.partial.Match(frame.Symbol) {
			s.partial = loose.Names{}
			*f, s.err = s.options.Widen()
		}
		keep = f.KeepsFrame(&frame)
		s.kept[id] = keep
	}
	return keep
}

// chain returns the texts of a sample's frames, which it keeps in a page.
func (s *sites) chain(g *page, t *texts, sample *replay.Event) []*string {
	u, chain := walked, sample.Chain
	switch {
	case sample.Unwound:
		u, chain = dumped, s.withoutStale(chain)
	case sample.Ending != unwind.Unexamined:
		u = recorded
	}
	start := len(g.links)
	for _, id := range chain[:min(len(chain), s.depth)] {
		g.links = append(g.links, s.text(g, t, u, id))
	}
	return g.links[start:]
}

// withoutStale drops, as perf does, a user part that is one unmapped address: during
// an exec the registers are still those of the old program.
func (s *sites) withoutStale(chain []stack.LocationID) []stack.LocationID {
	n := len(chain)
	if n < 2 {
		return chain
	}
	if last := s.locations[chain[n-1]]; last.Mode == record.ModeUser && !last.Return && last.Object == nil {
		return chain[:n-1]
	}
	return chain
}

// anywhere names an address whose mode is not recorded.
func (s *sites) anywhere(task *machine.Task, addr uint64, symbols bool) *lines.Site {
	l := locate(task, record.ModeUser, addr)
	if l.Object == nil {
		l = locate(task, record.ModeKernel, addr)
	}
	return s.name(l, names.Detail{Symbols: symbols})
}

func locate(task *machine.Task, mode record.Mode, addr uint64) stack.Location {
	o, position := task.Space(mode).Find(addr)
	return stack.Location{Object: o, Position: position, Mode: mode}
}

// end is one end of a branch.
type end struct {
	addr         uint64
	user, kernel uint64 // the versions of the address spaces
}

func (s *sites) end(e *event, task *machine.Task, addr uint64) string {
	key := end{addr, task.User.Version(), task.Kernel.Version()}
	text, ok := e.ends[key]
	if !ok {
		if len(e.ends) == maxAddresses {
			clear(e.ends)
		}
		text = e.End(s.anywhere(task, addr, e.Fields.Has(lines.BranchSymbols|lines.Symbol)), addr)
		e.ends[key] = text
	}
	return text
}

// code names an address in the kernel that a tracepoint prints.
func (s *sites) code(task *machine.Task, addr uint64) lines.Code {
	l := locate(task, record.ModeKernel, addr)
	code, ok := s.codes[l]
	if !ok {
		if len(s.codes) == maxAddresses {
			clear(s.codes)
		}
		f := s.names.Frame(l, names.Detail{Symbols: true})
		code = lines.Code{Addr: addr, Symbol: f.Symbol, Offset: f.Address - f.Start}
		s.codes[l] = code
	}
	return code
}
