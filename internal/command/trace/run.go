package trace

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/capture/outcome"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/output"
	"github.com/sideband-perf/sideband/internal/command/recordcmd"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/internal/replay/session"
	"github.com/sideband-perf/sideband/internal/replay/syscalls"
	sink "github.com/sideband-perf/sideband/internal/sink/trace"
	"github.com/sideband-perf/sideband/internal/view/calls"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func (o *options) run(cmd *cobra.Command, argv []string) error {
	if o.output != "" {
		if err := output.Check(o.output); err != nil {
			return err
		}
	}
	if !cmd.Flags().Changed("input") {
		t, err := o.prepare(cmd, argv, !o.printsLines())
		if err != nil {
			return err
		}
		return t.finish(o.follow(cmd, t))
	}
	if len(argv) > 0 {
		return cli.Usagef("trace either runs a command or reads the file of -i, not both")
	}
	for _, name := range append(recordFlags(), "bpf") {
		if cmd.Flags().Changed(name) {
			return cli.Usagef("--%s says how to record, and has no effect with -i", name)
		}
	}
	r, err := o.reading.Input.Open(cmd)
	if err != nil {
		return err
	}
	return errors.Join(o.replay(cmd, r), r.Close())
}

func (o *options) printsLines() bool { return !o.summary || o.withSummary }

func (o *options) printing(filter syscalls.Filter, layout *record.Layout) sink.Options {
	p := sink.Options{
		Filter: filter,
		Format: &calls.Text{Absolute: o.absolute},
		Lines:  o.printsLines(),
		Sums:   o.summary || o.withSummary,
		Stacks: o.printsLines() && replay.AnyHas(layout.Attrs(), record.SampleCallchain),
	}
	if o.json {
		p.Format = calls.JSON{}
	}
	return p
}

// write gives use the output. A file is written in place, so that it can be read as it grows.
func (o *options) write(cmd *cobra.Command, use func(io.Writer) error) error {
	switch o.output {
	case "":
		return use(cmd.ErrOrStderr())
	case output.Stdout:
		return use(cmd.OutOrStdout())
	}
	file, err := os.OpenFile(o.output, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	err = use(file)
	if closeErr := file.Close(); closeErr != nil {
		return closeErr
	}
	return err
}

func writeSummary(w io.Writer, p *sink.Printer) error {
	if !p.Sums {
		return nil
	}
	_, err := w.Write(p.Format.AppendSummary(nil, p.Summary))
	return err
}

// follow prints the calls of a live job.
func (o *options) follow(cmd *cobra.Command, t *tracing) error {
	plan, err := t.job.Check()
	if err != nil {
		return err
	}
	live, err := plan.OpenLive()
	if err != nil {
		return recordcmd.StartStatus(cmd, err)
	}
	warnOfNames(cmd, live.Events())
	printing := o.printing(t.filter, live.Layout())
	printing.Live = true
	request := o.reading.Naming(cmd)
	s := session.NewLive(live, printing.Prepare(request.Session()))
	err = o.write(cmd, func(w io.Writer) error {
		p := sink.New(w, s, t.table, printing)
		result, ending := recordcmd.Follow(cmd, t.job, live, p.Run)
		if !result.Started {
			return ending
		}
		if t.tracer != nil && !p.Lines {
			if p.Summary, err = t.tracer.Summary(); err != nil {
				return err
			}
		}
		if err := writeSummary(w, p); err != nil {
			return err
		}
		warnOfLoss(cmd, result.Loss, result.Rings)
		return ending
	})
	closeErr := errors.Join(live.Close(), s.Close())
	if err == nil {
		return closeErr
	}
	return err
}

func warnOfNames(cmd *cobra.Command, events []perfdata.Event) {
	if sink.MayMisname(events) {
		cli.Noticef(cmd, "these samples do not tell 32-bit programs apart, so the calls of any such get wrong names")
	}
}

func warnOfLoss(cmd *cobra.Command, account loss.Account, rings outcome.Rings) {
	if lost := account.Sum().Lost; lost.N > 0 {
		cli.Noticef(cmd, "lost %s records, where the lines say LOST. Choose fewer calls with -e, or %s",
			loss.Figure(lost), rings.Enlarge())
	}
	if account.Metadata.N > 0 {
		cli.Noticef(cmd, "%s", loss.MetadataWarning(account.Metadata))
	}
}

// replay prints the calls of a recording.
func (o *options) replay(cmd *cobra.Command, r *perfdata.Reader) error {
	name := o.reading.Input.Name(cmd)
	if !sink.HasCalls(r.Events()) {
		return fmt.Errorf("%s has no system calls. Record them with: sideband trace record", name)
	}
	table, err := sink.NewTable(r.Header())
	if err != nil {
		return err
	}
	filter, err := o.filter(table)
	if err != nil {
		return err
	}
	request := o.reading.Naming(cmd)
	if !slices.ContainsFunc(r.Events(), func(e perfdata.Event) bool { return e.Name == syscalls.EventName }) {
		request.Notice(name + " was recorded without BPF, so it has strings only as addresses")
	}
	warnOfNames(cmd, r.Events())
	printing := o.printing(filter, r.Layout())
	s := session.New(r, printing.Prepare(request.Session()))
	err = o.write(cmd, func(w io.Writer) error {
		p := sink.New(w, s, table, printing)
		if err := p.Run(); err != nil {
			return err
		}
		return writeSummary(w, p)
	})
	request.WarnOfDamage(r)
	request.WarnOfGaps(r, s)
	return errors.Join(err, s.Close())
}
