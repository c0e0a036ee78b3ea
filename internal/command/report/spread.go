package report

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/view/text"
	"github.com/sideband-perf/sideband/perfdata"
)

// writeSpread prints a histogram of each event's weights.
func (s *settings) writeSpread(cmd *cobra.Command, w io.Writer, r *perfdata.Reader) error {
	p, err := s.reading.Load(cmd, r, load.Needs{Moments: true, Subject: s.subject})
	if err != nil {
		return err
	}
	events := p.Sampled()
	p.Narrow(events...)
	weights := map[int][]uint64{}
	for m := range p.Moments.All() {
		event := p.Contexts[p.Cells[m.Cell].Context].Event
		weights[event] = append(weights[event], m.Period)
	}
	if err := p.Moments.Err(); err != nil {
		return errors.Join(err, p.Close())
	}
	for _, event := range events {
		err = errors.Join(err, text.WriteSpread(w, p.Title(event), p.Unit(event), weights[event]))
	}
	return errors.Join(err, p.Close())
}
