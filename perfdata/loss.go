package perfdata

import (
	"slices"

	"github.com/sideband-perf/sideband/record"
)

// lossEntrySize is that of a sample count, a mask, five figures and the overwritten samples.
const lossEntrySize = 8 * 8

// moveLosses moves the account of loss.
func moveLosses(c *codec, losses *[]record.Loss) {
	list(c, losses, lossEntrySize, func(l *record.Loss) {
		figures := [...]*record.Figure{&l.Lost, &l.Dropped, &l.ProbeMissed, &l.RecursionMissed, &l.Throttled}
		var exact uint64
		for i, f := range figures {
			if f.Exact {
				exact |= 1 << i
			}
		}
		c.U64(&l.Samples)
		c.U64(&exact)
		for i, f := range figures {
			c.U64(&f.N)
			if !c.Encoding {
				f.Exact = exact&(1<<i) != 0
			}
		}
		c.U64(&l.Overwritten)
	})
	// A reason for each event follows, if any has one.
	hasReason := func(l record.Loss) bool { return l.Uncounted != "" }
	if c.Encoding && slices.ContainsFunc(*losses, hasReason) || !c.Encoding && c.In.Len() > 0 {
		for i := range *losses {
			c.name(&(*losses)[i].Uncounted)
		}
	}
}

func (w *Writer) describeLosses() {
	if len(w.header.Losses) > 0 {
		c := encoder(w.big)
		moveLosses(c, &w.header.Losses)
		w.fail(c.Err())
		_, err := w.note(noteLosses, c.Out)
		w.fail(err)
	}
}

func (r *Reader) readLosses(c *codec) {
	var losses []record.Loss
	moveLosses(c, &losses)
	if c.Err() == nil {
		r.header.Losses = losses
	}
}
