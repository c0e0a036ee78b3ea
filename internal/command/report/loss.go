package report

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/view/losses"
	"github.com/sideband-perf/sideband/perfdata"
)

func (s *settings) writeLoss(cmd *cobra.Command, w io.Writer, r *perfdata.Reader) error {
	request, err := s.reading.Request(cmd, r)
	if err != nil {
		return err
	}
	account, err := request.Account(r)
	if err != nil {
		return err
	}
	if s.json {
		return losses.JSON(w, account)
	}
	return losses.Text(w, account)
}
