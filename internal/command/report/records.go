package report

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/analysis/tally"
	"github.com/sideband-perf/sideband/internal/analysis/tasks"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/sink/script"
	"github.com/sideband-perf/sideband/internal/view/text"
	"github.com/sideband-perf/sideband/perfdata"
)

// writeDump prints every record, and then how many there were.
func (s *settings) writeDump(cmd *cobra.Command, w io.Writer, r *perfdata.Reader) (err error) {
	request, err := s.reading.Request(cmd, r)
	if err != nil {
		return err
	}
	options := script.Options{Request: request, Dump: script.DumpOnly}
	options.View.HideChains = true // Nothing needs to be unwound.
	counter := tally.NewCounter(r)
	p, err := script.New(counter, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close()) }()
	if err := s.writeHeader(w, r); err != nil {
		return err
	}
	if err := p.Print(w); err != nil {
		return err
	}
	return text.WriteStats(w, counter.Counts(), s.skipEmpty)
}

func (s *settings) writeTasks(cmd *cobra.Command, w io.Writer, r *perfdata.Reader) error {
	tree, err := tasks.Read(r)
	input.Warn(cmd, r)
	if err != nil {
		return fmt.Errorf("%s: %w", s.reading.Input.Name(cmd), err)
	}
	return errors.Join(s.writeHeader(w, r), text.WriteTasks(w, tree, s.mmaps))
}
