// Package reading turns a recording into a profile, for every command that shows
// one: it holds the flags that they share, and the warnings.
package reading

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/aggregate"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/object"
	"github.com/sideband-perf/sideband/internal/perfconfig"
	"github.com/sideband-perf/sideband/internal/session"
	"github.com/sideband-perf/sideband/internal/timerange"
	"github.com/sideband-perf/sideband/internal/view/losses"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Flags say which recording to read, which of its samples, and where names come from.
type Flags struct {
	Input input.Flags

	objects  object.Options
	demangle bool
	inline   bool
	maxStack uint
	filter   filterFlags
	time     string
}

// Register adds all the flags to cmd.
func (f *Flags) Register(cmd *cobra.Command) {
	f.Input.Register(cmd)
	f.RegisterNames(cmd)
	f.filter.register(cmd)
	cmd.Flags().StringVar(&f.time, "time", "", "keep samples in these `ranges`: START,STOP in seconds, 10%/2 or 0%-10%")
}

// RegisterNames adds only the flags that say how stacks are named.
func (f *Flags) RegisterNames(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.UintVar(&f.maxStack, "max-stack", 0, "keep only the innermost `n` frames of each stack")
	flags.BoolVar(&f.demangle, "demangle", true, "demangle C++ and Rust names")
	flags.BoolVar(&f.inline, "inline", true, "show inlined functions as frames of their own")
	flags.StringVar(&f.objects.SymFS, "symfs", "", "look for binaries under this `folder`")
	flags.StringVar(&f.objects.Kallsyms, "kallsyms", "", "a copy of the recorded kernel's /proc/kallsyms (`file`)")
	flags.StringVarP(&f.objects.VMLinux, "vmlinux", "k", "", "the recorded kernel's image (`file`)")
}

// Configure loads perfconfig, prints its warnings and applies the keys that concern
// names. It returns the configuration, for the command's own keys.
func (f *Flags) Configure(cmd *cobra.Command) *perfconfig.Config {
	config := perfconfig.Load()
	for _, warning := range config.Warnings {
		cli.Noticef(cmd, "%v", warning)
	}
	if dir, ok := config.Lookup("buildid.dir"); ok {
		f.objects.Cache = dir.Value
	}
	return config
}

// Session returns the options of a session that names its samples.
func (f *Flags) Session(cmd *cobra.Command) session.Options {
	o := session.Options{Objects: f.objects, Depth: int(f.maxStack), Symbols: true, Inline: f.inline}
	o.Objects.Mangled, o.Objects.Trusting, o.Objects.Download = !f.demangle, f.Input.Force, Downloader(cmd)
	o.Objects.Warn = func(warning string) { cli.Noticef(cmd, "%s", warning) }
	return o
}

// Needs says what a view will tell apart. What it does not need is not kept.
type Needs struct {
	Keys    []aggregate.Key
	Stacks  bool // callers, and not only the sampled address
	Names   bool // symbols, even if no key needs them
	Moments bool // the time of every sample
}

func (n Needs) has(keys ...aggregate.Key) bool {
	return slices.ContainsFunc(n.Keys, func(k aggregate.Key) bool { return slices.Contains(keys, k) })
}

// Profile is a recording that has been read. The caller closes its Session.
type Profile struct {
	*aggregate.Profile
	Session *session.Session
	Moments []aggregate.Moment
	Cut     string // the warning about stacks that are cut short, if there was one
	filters filters
}

// Filtered returns o with the filters that leave rows out.
func (p *Profile) Filtered(o aggregate.Options) aggregate.Options {
	o.KeepContext, o.KeepFrame = p.filters.keepContext, p.filters.keepFrame
	return o
}

// AnyHas reports whether the samples of some event have a field.
func AnyHas(r *perfdata.Reader, field record.SampleType) bool {
	return slices.ContainsFunc(r.Layout().Attrs(), func(a record.Attr) bool { return a.SampleType&field != 0 })
}

// Load reads r to its end, and warns of all that the profile lacks.
func (f *Flags) Load(cmd *cobra.Command, r *perfdata.Reader, needs Needs) (*Profile, error) {
	selection, err := f.Select(cmd, r)
	if err != nil {
		return nil, err
	}
	filters, times := selection.filters, selection.times
	lines, options := needs.has(aggregate.SourceLine, aggregate.SourceFile), f.Session(cmd)
	options.Symbols = needs.Names || lines || needs.has(aggregate.Symbol) || filters.needSymbols()
	if !needs.Stacks {
		options.Depth, options.Inline = 1, false
	}
	replay := session.New(r, options)
	feed := aggregate.NewFeed(needs.Moments)
	err = f.Read(cmd, r, replay, counter(replay, feed, needs, &filters, times))
	tally, moments := feed.Finish()
	if err != nil {
		return nil, errors.Join(err, replay.Close())
	}
	WarnOfGaps(cmd, r, replay)
	if AnyHas(r, record.SampleBranchStack) {
		cli.Noticef(cmd, "the samples have branch stacks, which only sideband script shows. Showing the sampled addresses")
	}
	switch {
	case len(tally.Cells) > 0:
	case f.time != "" || filters.cpus != nil:
		cli.Noticef(cmd, "%s has no samples at the times and on the CPUs given", f.Input.Name(cmd))
	default:
		cli.Noticef(cmd, "%s has no samples", f.Input.Name(cmd))
	}
	profile := replay.Profile(tally, lines)
	return &Profile{profile, replay, moments, WarnOfStacks(cmd, r, replay), filters}, nil
}

// counter returns a function that adds a sample to feed, with only as much of its
// context as the keys and filters need.
func counter(replay *session.Session, feed *aggregate.Feed, needs Needs, f *filters, times timerange.Ranges) func(*session.Sample) {
	comm := needs.has(aggregate.Comm) || len(f.comms) > 0
	thread := needs.has(aggregate.PID, aggregate.TID, aggregate.TGID) || f.needThreads()
	cpu, cpus := needs.has(aggregate.CPU), f.cpus
	return func(sample *session.Sample) {
		if !times.Contains(sample.Time) || cpus != nil && !cpus.Has(int(sample.CPU)) {
			return
		}
		context := aggregate.Context{Event: sample.Event}
		if comm {
			context.Comm = sample.Thread.Comm
		}
		if thread {
			context.Thread = sample.Thread
		}
		if cpu {
			context.CPU = sample.CPU
		}
		feed.Add(context, replay.Stack(sample), sample.Time, sample.Period)
	}
}

// Read passes every sample to use, with progress, and then prints the reader's warnings.
func (f *Flags) Read(cmd *cobra.Command, r *perfdata.Reader, replay *session.Session, use func(*session.Sample)) error {
	defer input.Warn(cmd, r)
	defer cli.ShowProgress(cmd, "Reading "+f.Input.Name(cmd), r.Progress).Stop()
	for sample, err := range replay.Samples() {
		if err != nil {
			return fmt.Errorf("%s: %w", f.Input.Name(cmd), err)
		}
		use(sample)
	}
	return nil
}

// WarnOfLoss says what a recording that has been read is known to lack.
func WarnOfLoss(cmd *cobra.Command, replay *session.Session) {
	for _, warning := range losses.Warnings(replay.Loss.Account()) {
		cli.Noticef(cmd, "%s", warning)
	}
}

// WarnOfGaps says what is missing from a recording that has been read.
func WarnOfGaps(cmd *cobra.Command, r *perfdata.Reader, replay *session.Session) {
	WarnOfLoss(cmd, replay)
	if replay.Strays > 0 {
		cli.Noticef(cmd, "skipped %d records that belong to none of the recording's events", replay.Strays)
	}
	if r.Header().Auxtrace {
		cli.Noticef(cmd, "the recording holds a hardware trace, which sideband does not decode. Showing its ordinary samples")
	}
}
