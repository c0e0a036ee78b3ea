package reading

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/aggregate"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// RegisterAs is Register for a command that spells some flags in its own way. edit may
// change a flag, and leaves it out by returning false.
func (f *Flags) RegisterAs(cmd *cobra.Command, edit func(*pflag.Flag) bool) {
	var all cobra.Command
	f.Register(&all)
	all.Flags().VisitAll(func(flag *pflag.Flag) {
		if edit(flag) {
			cmd.Flags().AddFlag(flag)
		}
	})
}

// Recording is a profile with the file that it came from.
type Recording struct {
	*Profile
	Reader *perfdata.Reader
	Name   string
}

// Open loads the recording at path, or if that is empty, the one that the flags name.
// The caller closes it.
func (f Flags) Open(cmd *cobra.Command, path string, needs Needs) (*Recording, error) {
	if path != "" {
		f.Input.Path = path
	}
	r, err := f.Input.Open(cmd)
	if err != nil {
		return nil, err
	}
	p, err := f.Load(cmd, r, needs)
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return &Recording{p, r, f.Input.Name(cmd)}, nil
}

// Close closes the recording and the files that names came from.
func (r *Recording) Close() error { return errors.Join(r.Session.Close(), r.Reader.Close()) }

// Narrow drops the samples that the filters refuse, and those of other events than these.
func (p *Profile) Narrow(events ...int) {
	moved := make([]int32, len(p.Cells))
	kept := p.Cells[:0]
	for i, cell := range p.Cells {
		context, locations := &p.Contexts[cell.Context], p.Stacks(cell.Stack)
		moved[i] = -1
		if slices.Contains(events, context.Event) && p.filters.keepContext(context) && p.filters.keepFrame(&p.Frames[locations[p.Own(locations)]]) {
			moved[i], kept = int32(len(kept)), append(kept, cell)
		}
	}
	moments := p.Moments[:0]
	for _, m := range p.Moments {
		if m.Cell = moved[m.Cell]; m.Cell >= 0 {
			moments = append(moments, m)
		}
	}
	p.Cells, p.Moments = kept, moments
}

// Sampled returns the events that have samples.
func (p *Profile) Sampled() []int {
	var events []int
	for _, c := range p.Contexts {
		if !slices.Contains(events, c.Event) {
			events = append(events, c.Event)
		}
	}
	slices.Sort(events)
	return events
}

// Event returns one of the recording's events.
func (r *Recording) Event(index int) perfdata.Event { return r.Reader.Events()[index] }

// EventNames lists the events that have samples.
func (r *Recording) EventNames() string {
	var names []string
	for _, event := range r.Sampled() {
		names = append(names, r.Event(event).Name)
	}
	if len(names) == 0 {
		return "no samples"
	}
	return strings.Join(names, ", ")
}

// IsClock reports whether an event's periods are nanoseconds.
func IsClock(e perfdata.Event) bool {
	return e.Attr.Type == record.PMUSoftware && (e.Attr.Config == record.SoftwareCPUClock || e.Attr.Config == record.SoftwareTaskClock)
}

// Align gives two recordings the same names for the same functions, and returns the
// events that both have samples of, as indexes into each.
func Align(cmd *cobra.Command, before, after *Recording) ([][2]int, error) {
	pairs := pairEvents(before, after)
	has := fmt.Sprintf("%s has %s, and %s has %s", before.Name, before.EventNames(), after.Name, after.EventNames())
	if len(pairs) == 0 {
		return nil, fmt.Errorf("the recordings have no event in common: %s.\nRecord both with the same -e", has)
	}
	if len(pairs) < max(len(before.Sampled()), len(after.Sampled())) {
		cli.Noticef(cmd, "comparing only the events that both recordings have: %s", has)
	}
	for _, pair := range pairs {
		const modes = record.FlagExcludeUser | record.FlagExcludeKernel
		if was, is := before.Event(pair[0]), after.Event(pair[1]); was.Attr.Flags&modes != is.Attr.Flags&modes {
			cli.Noticef(cmd, "%s and %s differ in whether they sample the kernel and user space, which shifts every share", was.Name, is.Name)
		}
	}
	if was, is := aggregate.Align(before.Profile.Profile, after.Profile.Profile); was != "" {
		cli.Noticef(cmd, "taking %s and %s for two builds of one program", was, is)
	}
	return pairs, nil
}

// pairEvents matches by name, and then by what is counted: cycles:P is cycles.
func pairEvents(before, after *Recording) (pairs [][2]int) {
	free, waiting := before.Sampled(), after.Sampled()
	for _, same := range []func(a, b perfdata.Event) bool{
		func(a, b perfdata.Event) bool { return a.Name == b.Name },
		func(a, b perfdata.Event) bool {
			stable := a.Attr.Type == record.PMUHardware || a.Attr.Type == record.PMUSoftware // other numbers change with the boot
			return stable && a.Attr.Type == b.Attr.Type && a.Attr.Config == b.Attr.Config || IsClock(a) && IsClock(b)
		},
	} {
		waiting = slices.DeleteFunc(waiting, func(is int) bool {
			i := slices.IndexFunc(free, func(was int) bool { return same(before.Event(was), after.Event(is)) })
			if i >= 0 {
				pairs = append(pairs, [2]int{free[i], is})
				free = slices.Delete(free, i, i+1)
			}
			return i >= 0
		})
	}
	slices.SortFunc(pairs, func(a, b [2]int) int { return a[1] - b[1] })
	return pairs
}
