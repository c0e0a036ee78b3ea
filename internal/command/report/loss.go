package report

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/session"
	"github.com/sideband-perf/sideband/internal/view/losses"
	"github.com/sideband-perf/sideband/perfdata"
)

func (s *settings) writeLoss(cmd *cobra.Command, w io.Writer, r *perfdata.Reader) error {
	replay := session.New(r, session.Options{Depth: 1})
	if err := errors.Join(s.reading.Read(cmd, r, replay, func(*session.Sample) {}), replay.Close()); err != nil {
		return err
	}
	if s.json {
		return losses.JSON(w, replay.Loss.Account())
	}
	return losses.Text(w, replay.Loss.Account())
}
