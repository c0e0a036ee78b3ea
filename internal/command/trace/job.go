package trace

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/capture/tracer"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/recordcmd"
	"github.com/sideband-perf/sideband/internal/replay/syscalls"
	sink "github.com/sideband-perf/sideband/internal/sink/trace"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// tracing is a job that records system calls.
type tracing struct {
	job    capture.Job
	table  *syscalls.Table
	filter syscalls.Filter
	tracer *tracer.Tracer // nil without BPF
}

// prepare loads the BPF program, or else falls back to tracepoints. The caller finishes the tracing.
func (o *options) prepare(cmd *cobra.Command, argv []string, sums bool) (t *tracing, err error) {
	target := o.recording.Target
	if len(argv) == 0 && !target.NamesTasks() && !target.AllCPUs && len(o.recording.Cgroups) == 0 {
		return nil, cli.Usagef("say what to trace: a command, -p, -t, -u, -G or -a")
	}
	t = new(tracing)
	if t.table, err = syscalls.NewTable(runtime.GOARCH); err != nil {
		return nil, err
	}
	if t.filter, err = o.filter(t.table); err != nil {
		return nil, err
	}
	if t.job, err = o.recording.Job(cmd, argv); err != nil {
		return nil, err
	}
	if len(t.job.Cgroups) > 1 {
		return nil, cli.Usagef("-G takes one cgroup")
	}
	t.job.NoBPF = true // No sample lies in a BPF program.
	sampling := &t.job.Sampling
	sampling.Flags |= record.FlagUseClockID | record.FlagExcludeCallchainKernel
	sampling.Clock = unix.CLOCK_MONOTONIC
	if !sampling.CallGraph {
		t.job.NoSymbols, t.job.NoBuildIDs = true, true
	}
	if o.bpf {
		threads := len(target.TIDs) > 0 && len(target.PIDs) == 0
		t.tracer, err = tracer.Load(tracer.Options{Filter: t.filter, Sums: sums, Threads: threads})
		if err != nil {
			t.job.Notice(fmt.Sprintf("%v. Using tracepoints, which show strings only as addresses.", err))
		}
	}
	if t.tracer == nil {
		return t, t.useTracepoints(len(o.lists) > 0)
	}
	t.job.Feed = t.tracer
	t.job.Events = []capture.EventList{{Text: "bpf-output/name='" + syscalls.EventName + "',period=1/"}}
	sampling.Fields |= record.SampleRaw
	if sums {
		t.job.RingPages = 1
	}
	return t, nil
}

func (t *tracing) useTracepoints(chosen bool) error {
	t.job.Sampling.UserABI = true
	events := capture.EventList{Text: sink.EnterEvent + "," + sink.ExitEvent}
	if chosen {
		events.Filters = t.numberFilters()
	}
	if t.job.Target.AllCPUs || t.job.Target.User != "" || len(t.job.Cgroups) > 0 { // Printing a call makes calls.
		own, err := perf.ThreadName(os.Getpid())
		if err != nil {
			return err
		}
		events.Filters = append(events.Filters, fmt.Sprintf("comm != %q", own))
	}
	t.job.Events = []capture.EventList{events}
	return nil
}

// numberFilters has the kernel leave out calls. A long list is left to the sink, since a filter has a limit.
func (t *tracing) numberFilters() []string {
	const maxTerms = 200
	var terms []string
	compare, join := "id == %d", " || "
	if t.filter.KeepsUnknown() {
		compare, join = "id != %d", " && "
	}
	for _, call := range t.table.Specs {
		if t.filter.KeepsName(call) != t.filter.KeepsUnknown() {
			terms = append(terms, fmt.Sprintf(compare, call.Number))
		}
	}
	if len(terms) == 0 || len(terms) > maxTerms {
		return nil
	}
	return []string{strings.Join(terms, join)}
}

// finish tells what BPF has missed, and unloads it. It returns err, or else its own.
func (t *tracing) finish(err error) error {
	if t.tracer == nil {
		return err
	}
	gaps, gapsErr := t.tracer.Gaps()
	for _, gap := range gaps {
		t.job.Notice(gap)
	}
	own := errors.Join(gapsErr, t.tracer.Close())
	if err == nil {
		return own
	}
	return err
}

func (o *options) record(cmd *cobra.Command, argv []string) error {
	t, err := o.prepare(cmd, argv, false)
	if err != nil {
		return err
	}
	if t.tracer == nil && (o.failures || o.duration > 0) {
		t.job.Notice("without BPF, --failure and --duration leave nothing out of the file. Give them to trace -i.")
	}
	_, err = recordcmd.Record(cmd, t.job)
	return t.finish(err)
}
