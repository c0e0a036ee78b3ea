package script

import (
	"io"

	"github.com/sideband-perf/sideband/internal/view/lines"
)

// PrintApart is Print with a writer for each of the recording's events. What belongs to none of
// them goes to rest. It returns the number of samples that each event's writer got.
func (p *Printer) PrintApart(writers []io.Writer, rest io.Writer) (samples []int, err error) {
	samples = make([]int, len(writers))
	formatter := p.View.Formatter()
	indexes := map[*lines.Event]int{}
	var text []byte
	for g := range p.pages {
		for i, e := range p.events[:min(len(p.events), len(writers))] {
			if e != nil {
				indexes[e.Event] = i
			}
		}
		for i := range g.entries {
			entry, w := &g.entries[i], rest
			if event, ok := indexes[entry.Event]; ok && entry.Record == nil {
				w = writers[event]
				samples[event]++
			}
			text = formatter.Append(text[:0], entry)
			if _, err := w.Write(text); err != nil {
				return nil, err
			}
		}
	}
	return samples, p.conclude()
}
