package script

import (
	"cmp"
	"io"

	"github.com/sideband-perf/sideband/internal/parallel"
	"github.com/sideband-perf/sideband/internal/view/lines"
)

// A batch is a run of entries, with the storage that they refer to.
type batch struct {
	entries  []lines.Entry
	links    []*string
	promises []promise // for the texts that it is the first to need
	details  []*lines.Detail
	used     int // details
	size     int // a guess at the bytes of its text
}

const (
	entrySize = 200
	linkSize  = 64
	batchSize = 256 << 10

	// The batches that are read ahead of naming, so that symbols and debug
	// information load meanwhile.
	lookahead = 128
)

// newBatch has room for as many entries as the one before it took, and a few more.
func newBatch(entries int) *batch {
	return &batch{entries: make([]lines.Entry, 0, entries+entries/8), links: make([]*string, 0, batchSize/linkSize)}
}

func (b *batch) detail() *lines.Detail {
	if b.used == len(b.details) {
		b.details = append(b.details, new(lines.Detail))
	}
	b.used++
	return b.details[b.used-1]
}

// print returns the errors of writing. One of reading is left in p.err.
func (p *pass) print(w io.Writer) error {
	return parallel.Format(w, p.batches, func() func([]byte, *batch) []byte {
		formatter := p.view.Formatter()
		return func(text []byte, b *batch) []byte {
			if text == nil {
				text = make([]byte, 0, batchSize)
			}
			for i := range b.entries {
				text = formatter.Append(text, &b.entries[i])
			}
			*b = batch{entries: b.entries[:0], links: b.links[:0], details: b.details}
			p.spare.Put(b)
			return text
		}
	})
}

func (p *pass) batches(yield func(*batch) bool) {
	p.send = yield
	for sample, err := range p.replay.Samples() {
		if p.err = cmp.Or(p.err, err); p.err == nil {
			p.add(sample)
		}
		if p.stopped || p.err != nil {
			break
		}
	}
	p.flush(0)
}

// finish ends an entry, whose text has about size bytes more than the usual.
func (p *pass) finish(size int) {
	if p.batch.size += entrySize + size; p.batch.size >= batchSize {
		p.flush(lookahead)
	}
}

// flush ends the batch, and names and sends all but the newest keep.
func (p *pass) flush(keep int) {
	if len(p.batch.entries) > 0 {
		p.waiting = append(p.waiting, p.batch)
		next, ok := p.spare.Get().(*batch)
		if !ok {
			next = newBatch(len(p.batch.entries))
		}
		p.batch = next
	}
	for ; len(p.waiting) > keep && !p.stopped; p.waiting = p.waiting[1:] {
		b := p.waiting[0]
		for i := range b.promises {
			p.sites.fulfil(&b.promises[i])
		}
		p.stopped = !p.send(b)
	}
}
