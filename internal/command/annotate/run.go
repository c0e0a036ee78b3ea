package annotate

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/analysis/annotate"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/analysis/tables"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/symbol/loose"
	"github.com/sideband-perf/sideband/internal/view/listing"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// A job is a function to print for a set of events.
type job struct {
	function *annotate.Function
	events   listing.Events
}

func (o *options) run(cmd *cobra.Command) (err error) {
	if o.objdump.Path != "" {
		if _, err := exec.LookPath(o.objdump.Path); err != nil {
			return fmt.Errorf("--objdump: %w", err)
		}
	}
	r, err := o.reading.Input.Open(cmd)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	samples, err := o.read(cmd, r)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, samples.Close()) }()
	profile := annotate.NewProfile(samples.Names, samples.Profile, o.keepsObject)
	programs := r.Header().BPFPrograms
	if o.symbol != "" || len(o.functions.Symbols) > 0 {
		o.widen(slices.Concat(profile.Functions, profile.Idle(programs)))
	}
	all := columns(samples, true, profile.Total)
	if len(all) == 0 {
		return fmt.Errorf("%s has no event that takes samples", o.reading.Input.Name(cmd))
	}
	if o.list {
		functions := append(o.chosen(profile.Hottest(all[0].Indexes), all[0]), o.chosen(profile.Idle(programs), all[0])...)
		return listing.WriteIndex(cmd.OutOrStdout(), functions, all[0].Indexes)
	}
	var jobs []job
	groups := columns(samples, o.group, profile.Total)
	for _, events := range groups {
		for _, f := range o.chosen(profile.Hottest(events.Indexes), events) {
			jobs = append(jobs, job{f, events})
		}
	}
	if len(jobs) == 0 && o.symbol != "" {
		for _, f := range o.chosen(profile.Idle(programs), groups[0]) {
			jobs = append(jobs, job{f, groups[0]})
		}
	}
	if len(jobs) == 0 {
		return o.nothingFound(cmd, profile, programs)
	}
	return o.display.Show(func() error { return o.browse(profile, jobs) }, func() error { return o.write(cmd, profile, jobs) })
}

// widen takes the names that are no function's whole name to have parts left out.
// It gives no notice: each listing is headed by its function's name.
func (o *options) widen(functions []*annotate.Function) {
	if o.symbol != "" && !slices.ContainsFunc(functions, func(f *annotate.Function) bool { return f.Is(o.symbol) }) {
		o.partial = loose.New(o.symbol)
	}
	var names []string
	for _, f := range functions {
		names = append(names, f.Name)
	}
	o.functions.Widen(slices.Values(names))
}

// read returns the samples that the filters keep, which make the totals.
func (o *options) read(cmd *cobra.Command, r *perfdata.Reader) (*load.Profile, error) {
	request, err := o.reading.Request(cmd, r)
	if err != nil {
		return nil, err
	}
	o.functions.Symbols, request.Filter.Symbols = request.Filter.Symbols, nil
	samples, err := request.Load(r, load.Needs{Code: true})
	if err == nil {
		samples.Narrow(samples.Sampled()...)
	}
	return samples, err
}

// columns divides the events into those that are printed side by side: the groups that
// they were recorded in, or else all together.
func columns(samples *load.Profile, together bool, total annotate.Weights) []listing.Events {
	grouping := tables.AsRecorded
	if together {
		grouping = tables.Together
	}
	var groups []listing.Events
	events := samples.Events()
	for _, table := range samples.WithoutJoined(tables.Divide(events, grouping)) {
		groups = append(groups, listing.Events{Title: tables.GroupTitle(events, table), Indexes: table, Total: total})
	}
	return groups
}

func (o *options) keepsObject(name, path string) bool { return o.functions.Objects.Keeps(name, path) }

// chosen returns the functions that the symbol and the filters ask for.
func (o *options) chosen(functions []*annotate.Function, events listing.Events) []*annotate.Function {
	return slices.DeleteFunc(functions, func(f *annotate.Function) bool {
		reaches := slices.ContainsFunc(events.Indexes, func(event int) bool {
			return 100*float64(f.Weights.Of(event).Period) >= o.percentLimit*float64(max(1, events.Total.Of(event).Period))
		})
		named := (o.symbol == "" || f.Is(o.symbol) || o.partial.Match(f.Name)) && o.functions.KeepsSymbol(f.Name)
		return !reaches || !named || !o.keepsObject(f.Object, f.Path)
	})
}

func (o *options) nothingFound(cmd *cobra.Command, profile *annotate.Profile, programs []record.BPFProgram) error {
	const maxSuggestions, see = 5, "See: sideband annotate --list"
	name, filtered := o.reading.Input.Name(cmd), ""
	if _, given := reading.Filter(cmd); given || o.percentLimit > 0 {
		filtered = " that the filters keep"
	}
	if o.symbol == "" {
		if len(profile.Total) == 0 && len(programs) == 0 {
			return fmt.Errorf("%s has no samples%s", name, filtered)
		}
		return fmt.Errorf("%s has no samples in a known function%s.\n%s", name, filtered, see)
	}
	var similar []string
	bare, _, _ := strings.Cut(strings.ToLower(o.symbol), "(")
	for _, f := range slices.Concat(profile.Functions, profile.Idle(programs)) {
		if strings.Contains(strings.ToLower(f.Name), bare) && !f.Is(o.symbol) && !slices.Contains(similar, f.Name) && len(similar) < maxSuggestions {
			similar = append(similar, f.Name)
		}
	}
	advice := see
	if len(similar) > 0 {
		advice = "Similar names: " + strings.Join(similar, "; ")
	}
	return fmt.Errorf("%s has no samples in %s%s.\n%s", name, o.symbol, filtered, advice)
}

// write prints what it can, and fails only if that is nothing.
func (o *options) write(cmd *cobra.Command, profile *annotate.Profile, jobs []job) error {
	wanted := annotate.ListingOptions{Lines: o.source || o.view.HotLines, Bytecode: o.bytecode, Respell: o.respell}
	if o.source {
		wanted.Sources = &o.sources
	}
	told, printed := map[string]bool{}, false
	for _, j := range jobs {
		l, err := profile.Listing(j.function, wanted)
		if err != nil && len(jobs) == 1 {
			return fmt.Errorf("cannot annotate %s: %w", j.function.Name, err)
		} else if err != nil {
			if reason := j.function.Path + ": " + err.Error(); !told[reason] && !o.skipMissing {
				told[reason] = true
				o.noticef(cmd, "cannot annotate the code of %s", reason)
			}
			continue
		}
		hasBytecode := func(in annotate.Instruction) bool { return in.Bytecode != nil }
		if o.bytecode && j.function.BPF && !slices.ContainsFunc(l.Instructions, hasBytecode) {
			o.noticef(cmd, "the recording lacks the bytecode of %s", j.function.Name)
		}
		if o.symbol != "" && wanted.Lines && !slices.ContainsFunc(l.Instructions, func(in annotate.Instruction) bool { return in.Line.Line != 0 }) {
			o.noticef(cmd, "%s has no line information. %s", j.function.Name, linesAdvice(j.function))
		}
		if err := listing.Write(cmd.OutOrStdout(), l, j.events, o.view); err != nil {
			return err
		}
		printed = true
	}
	if !printed {
		return errors.New("found the code of no function that has samples")
	}
	return nil
}

func linesAdvice(f *annotate.Function) string {
	if f.BPF {
		return "Its program was loaded without any, as are those that tools such as bpftrace generate"
	}
	return "Build it with -g, or install its debug package"
}
