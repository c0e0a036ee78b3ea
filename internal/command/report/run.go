package report

import (
	"bufio"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/display"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/view/header"
	"github.com/sideband-perf/sideband/perfdata"
)

func (o *options) run(cmd *cobra.Command) (err error) {
	s, err := o.settle(cmd)
	if err == nil {
		err = o.display.Choose(cmd, s.textOnly()...)
	}
	if err != nil {
		return err
	}
	s.table.Screen = display.Width(cmd)
	r, err := o.reading.Input.Open(cmd)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10)
	defer func() { err = errors.Join(err, out.Flush(), r.Close()) }()
	switch {
	case o.headerOnly:
		input.Warn(cmd, r)
		return header.Write(out, r, o.showInfo)
	case o.dump:
		return s.writeDump(cmd, out, r)
	case o.tasks, o.mmaps:
		return s.writeTasks(cmd, out, r)
	case o.stats:
		return s.writeStats(cmd, out, r)
	case o.spread:
		return s.writeSpread(cmd, out, r)
	case o.loss:
		return s.writeLoss(cmd, out, r)
	}
	return s.writeProfile(cmd, out, r)
}

// writeHeader prints the header if it was asked for. Call it once the records are read.
func (s *settings) writeHeader(w io.Writer, r *perfdata.Reader) error {
	if !s.header {
		return nil
	}
	return header.Write(w, r, s.showInfo)
}
