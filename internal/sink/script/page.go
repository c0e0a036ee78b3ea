package script

import (
	"io"

	"github.com/sideband-perf/sideband/internal/parallel"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/view/lines"
)

// A page is a run of entries, with the storage that they refer to.
type page struct {
	entries  []lines.Entry
	links    []*string
	promises []promise // for the texts that it is the first to need
	details  []*lines.Detail
	used     int // details
	size     int // a guess at the bytes of its text
}

const (
	entrySize   = 200
	linkSize    = 64
	pageSize    = 256 << 10
	pageEntries = 256
	// The pages that are read ahead of naming while symbols and debug information load, or may yet come.
	lookahead = 128
)

func newPage() *page {
	return &page{entries: make([]lines.Entry, 0, pageEntries), links: make([]*string, 0, pageSize/linkSize)}
}

func (g *page) detail() *lines.Detail {
	if g.used == len(g.details) {
		g.details = append(g.details, new(lines.Detail))
	}
	g.used++
	return g.details[g.used-1]
}

// write returns the errors of writing. One of reading is left in p.err.
func (p *Printer) write(w io.Writer) error {
	return parallel.Format(w, p.pages, func() func([]byte, *page) []byte {
		formatter := p.View.Formatter()
		return func(text []byte, g *page) []byte {
			if text == nil {
				text = make([]byte, 0, 2*pageSize)
			}
			for i := range g.entries {
				text = formatter.Append(text, &g.entries[i])
			}
			*g = page{entries: g.entries[:0], links: g.links[:0], promises: g.promises[:0], details: g.details}
			p.spare.Put(g)
			return text
		}
	})
}

func (p *Printer) pages(yield func(*page) bool) {
	p.send = yield
	for b, err := range p.session.Batches() {
		p.err = err
		if err == nil {
			p.addBatch(b)
		}
		if p.stopped || p.err != nil {
			break
		}
	}
	p.flush(0)
}

func (p *Printer) addBatch(b *replay.Batch) {
	p.read += b.Dropped
	p.sites.follow(b)
	for i := 0; i < len(b.Events) && p.err == nil && !p.stopped; i++ {
		switch e := &b.Events[i]; {
		case p.Dump != NoDump:
			p.addDumped(b, e)
		case e.Other == nil:
			p.addSample(b, e)
		default:
			p.addRecord(b, e)
		}
	}
	if b.EndsRound {
		p.flush(0)
	}
}

// finish ends an entry, whose text has about size bytes more than the usual.
func (p *Printer) finish(size int) {
	p.page.size += entrySize + size
	switch {
	case p.page.size < pageSize && (p.steady || len(p.page.entries) < pageEntries):
	case !p.steady && p.session.Names.Ready():
		p.flush(1) // The newest page has only just asked for what it needs.
	default:
		p.flush(lookahead)
	}
}

// flush ends the page, and names and sends all but the newest keep.
func (p *Printer) flush(keep int) {
	if len(p.page.entries) > 0 {
		p.waiting = append(p.waiting, p.page)
		next, ok := p.spare.Get().(*page)
		if !ok {
			next = newPage()
		}
		p.page = next
	}
	for ; len(p.waiting) > keep && !p.stopped; p.waiting = p.waiting[1:] {
		g := p.waiting[0]
		for i := range g.promises {
			p.sites.fulfil(&g.promises[i])
		}
		p.stopped = !p.send(g)
	}
}
