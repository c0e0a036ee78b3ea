package reading

import (
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/analysis/filter"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/analysis/timerange"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

type filterFlags struct {
	comms, dsos, symbols string
	pids, tids, cpus     string
	time                 string
	symbolPart           string
	switchOn, switchOff  string
	showSwitches         bool
	hideUnresolved       bool
}

func (f *filterFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&f.comms, "comms", "c", "", "keep only these commands (a `list`, or file://PATH with one on each line)")
	flags.StringVarP(&f.dsos, "dsos", "d", "", "keep only these binaries and libraries (`list`)")
	flags.StringVarP(&f.symbols, "symbols", "S", "", "keep only these functions (`list`)")
	flags.StringVar(&f.pids, "pid", "", "keep only these processes (`list`)")
	flags.StringVar(&f.tids, "tid", "", "keep only these threads (`list`)")
	flags.StringVarP(&f.cpus, "cpu", "C", "", "keep only these CPUs (`list`)")
	flags.BoolVarP(&f.hideUnresolved, "hide-unresolved", "U", false, "keep only addresses that have a symbol")
	flags.StringVar(&f.time, "time", "", "keep samples in these `ranges`: START,STOP in seconds, 10%/2 or 0%-10%")
}

// Filter returns the name of a flag that was given to leave samples out, if one was.
func Filter(cmd *cobra.Command) (name string, given bool) {
	for _, name := range []string{"comms", "dsos", "symbols", "pid", "tid", "cpu", "hide-unresolved", "time", "symbol-filter", "switch-on", "switch-off"} {
		if cmd.Flags().Changed(name) {
			return name, true
		}
	}
	return "", false
}

// RegisterSymbolFilter adds --symbol-filter.
func (f *Flags) RegisterSymbolFilter(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.filter.symbolPart, "symbol-filter", "", "keep only the functions whose names contain this `text`")
}

// LiveFilter returns the filter of a command that reads no recording.
func (f *Flags) LiveFilter() (filter.Filter, error) { return f.filter.parse() }

// parse reads all but the times, which take the recording.
func (f *filterFlags) parse() (out filter.Filter, err error) {
	out.HideUnresolved = f.hideUnresolved
	if out.Comms, err = filter.ParseNames(f.comms); err != nil {
		return out, err
	}
	if out.Objects, err = filter.ParseNames(f.dsos); err != nil {
		return out, err
	}
	if out.Symbols, err = filter.ParseNames(f.symbols); err != nil {
		return out, err
	}
	out.SymbolPart = f.symbolPart
	if out.PIDs, err = parseIDs(f.pids); err != nil {
		return out, err
	}
	if out.TIDs, err = parseIDs(f.tids); err != nil {
		return out, err
	}
	if f.cpus == "" {
		return out, nil
	}
	cpus, err := perf.ParseCPUs(f.cpus)
	if err != nil {
		return out, cli.Usagef("%w", err)
	}
	out.CPUs = &cpus
	return out, nil
}

func parseIDs(list string) (ids []int32, err error) {
	words, err := filter.ParseNames(list)
	for word := range words {
		id, err := strconv.ParseInt(word, 10, 32)
		if err != nil || strconv.FormatInt(id, 10) != word {
			return nil, cli.Usagef("%q is not a process or thread id", word)
		}
		ids = append(ids, int32(id))
	}
	return ids, err
}

func (f *Flags) timeRanges(cmd *cobra.Command, r *perfdata.Reader) (timerange.Ranges, error) {
	if f.filter.time != "" && !replay.AnyHas(r.Layout().Attrs(), record.SampleTime) {
		return nil, errors.New("cannot keep only some times: the samples carry none.\nRecord with -T")
	}
	return timerange.Parse(f.filter.time, func() (timerange.Range, error) { return f.span(cmd, r) })
}

// span returns the times of the first and last samples. If the header lacks them, that takes a pass of its own.
func (f *Flags) span(cmd *cobra.Command, r *perfdata.Reader) (timerange.Range, error) {
	if t := r.Header().SampleTime; t != nil && t.First != 0 {
		return timerange.Range{First: t.First, Last: t.Last}, nil
	}
	if !f.canReadAgain(cmd, r) {
		return timerange.Range{}, errors.New("--time cannot take shares of a stream, whose length is unknown. Give seconds, or save it to a file")
	}
	again, err := f.Input.Open(cmd)
	if err != nil {
		return timerange.Range{}, err
	}
	span, err := filter.Span(again)
	return span, errors.Join(err, again.Close())
}

// canReadAgain reports whether the recording that r reads can be opened a second time.
func (f *Flags) canReadAgain(cmd *cobra.Command, r *perfdata.Reader) bool {
	_, size := r.Progress()
	return size > 0 && f.Input.Name(cmd) != input.Stdin
}

// Widen returns a request's filter after [filter.Filter.Widen], for a command that does not load a
// profile. That takes a pass of its own, so the filter of a stream stays as it is.
func (f *Flags) Widen(cmd *cobra.Command, r *perfdata.Reader, request load.Request) (kept filter.Filter, err error) {
	kept = request.Filter
	if !f.canReadAgain(cmd, r) {
		f.Notice(cmd)("in a stream, --symbols keeps only whole names. For the functions that a name fits in part, save the recording to a file")
		return kept, nil
	}
	again, err := f.Input.Open(cmd)
	if err != nil {
		return kept, err
	}
	defer func() { err = errors.Join(err, again.Close()) }()
	all := load.Request{Name: request.Name, Objects: request.Objects, Unfolded: request.Unfolded}
	p, err := all.Load(again, load.Needs{Names: true, Stacks: true})
	if err != nil {
		return kept, err
	}
	if text := kept.Widen(filter.Functions(p.Frames)); text != "" {
		f.Notice(cmd)(text)
	}
	return kept, p.Close()
}
