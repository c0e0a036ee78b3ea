package report

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/analysis/tally"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/view/text"
	"github.com/sideband-perf/sideband/perfdata"
)

func (s *settings) writeStats(cmd *cobra.Command, w io.Writer, r *perfdata.Reader) error {
	progress := cli.ShowProgress(cmd, "Reading "+s.reading.Input.Name(cmd), r.Progress)
	counts, err := tally.Count(r)
	progress.Stop()
	input.Warn(cmd, r)
	if err != nil {
		return err
	}
	return errors.Join(s.writeHeader(w, r), text.WriteStats(w, counts, s.skipEmpty))
}
