package flame

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/analysis/annotate"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/internal/view/flame"
	"github.com/sideband-perf/sideband/record"
)

// page takes the recording to compare with, or nil, and the one to show.
func (o *options) page(cmd *cobra.Command, before, after *reading.Recording) (*flame.Page, error) {
	sampled := len(after.Cells) > 0
	if o.wall {
		if err := joinWall(before, after); err != nil {
			return nil, err
		}
	}
	p := &flame.Page{
		Profile: flame.Side{Profile: after.Profile.Profile, Name: after.Name, Events: after.Sampled(), Cut: after.CutStacks},
		Account: account(after),
	}
	if o.wall {
		p.Wall, p.Profile.Events = true, []int{after.WaitEvent()}
	}
	after.Narrow(p.Profile.Events...)
	if before != nil {
		if err := compare(p, before, after, o.reading.Notice(cmd)); err != nil {
			return nil, err
		}
	}
	if len(after.Cells) == 0 && sampled {
		return nil, fmt.Errorf("the filters keep none of the samples of %s, so no page was written", after.Name)
	} else if len(after.Cells) == 0 {
		return nil, errors.New("there are no samples to draw, so no page was written")
	}
	if !after.Has(record.SampleCallchain) {
		cli.Noticef(cmd, "%s has no stacks, so the graph shows only the sampled functions. "+
			"Record with --call-graph unwind", after.Name)
	}
	for _, index := range p.Profile.Events {
		event := flame.Event{Name: safe.Text(after.Title(index)), Clock: after.Unit(index) == unit.Nanoseconds}
		event.Waits = after.Waits(index)
		switch after.Unit(index) {
		case unit.Bytes:
			event.Weight = unit.Bytes.String()
		case unit.Events:
			event.Weight = safe.Text(after.WeightOf(index))
		}
		if o.wall {
			event.Name = load.WallTitle
		}
		p.Events = append(p.Events, event)
	}
	header := after.Reader.Header()
	if header.OSRelease != "" {
		p.Facts = append(p.Facts, safe.Text("Linux "+header.OSRelease))
	}
	p.Facts = append(p.Facts, safe.Text(header.Arch), safe.Text(header.CPUDescription))
	p.Title = safe.Text(cmp.Or(o.title, after.BusiestCommand()))
	p.Timeline = after.Timeline
	p.Code = func() iter.Seq[flame.Code] { return o.code(cmd, after, p.Profile.Events) }
	return p, nil
}

func compare(p *flame.Page, before, after *reading.Recording, notice func(string)) error {
	before.Narrow(before.Sampled()...)
	pairs, err := load.Align(before.Profile, after.Profile, notice)
	if err != nil {
		return err
	}
	p.Baseline = &flame.Side{Profile: before.Profile.Profile, Name: before.Name, Cut: before.CutStacks}
	p.Profile.Events = nil
	for _, pair := range pairs {
		p.Baseline.Events = append(p.Baseline.Events, pair[0])
		p.Profile.Events = append(p.Profile.Events, pair[1])
	}
	before.Narrow(p.Baseline.Events...)
	after.Narrow(p.Profile.Events...)
	if len(before.Cells) == 0 {
		return fmt.Errorf("the filters keep none of the samples of %s, so no page was written", before.Name)
	}
	p.Account = flame.JoinAccounts(account(before), p.Account)
	return nil
}

func account(r *reading.Recording) flame.Account {
	return flame.NewAccount(r.Loss, r.Reader.Warnings(), r.Cut)
}

func (o *options) code(cmd *cobra.Command, r *reading.Recording, events []int) iter.Seq[flame.Code] {
	if o.annotate == 0 {
		return slices.Values([]flame.Code{})
	}
	profile := annotate.NewProfile(r.Names, r.Profile.Profile, func(_, _ string) bool { return true })
	return flame.HottestCode(profile, events, o.annotate, o.reading.Sources(cmd))
}
