package flame

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/annotate"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/loss"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/internal/safe"
	"github.com/sideband-perf/sideband/internal/view/flame"
	"github.com/sideband-perf/sideband/internal/view/losses"
	"github.com/sideband-perf/sideband/record"
)

// page takes the recording to compare with, or nil, and the one to show.
func (o *options) page(cmd *cobra.Command, before, after *reading.Recording) (*flame.Page, error) {
	p := &flame.Page{Profile: flame.Side{Profile: after.Profile.Profile, Name: after.Name, Events: after.Sampled()}, Account: account(after)}
	sampled := len(after.Cells) > 0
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
		cli.Noticef(cmd, "%s has no stacks, so the graph shows only the sampled functions. Record with --call-graph unwind", after.Name)
	}
	for _, index := range p.Profile.Events {
		event := after.Event(index)
		p.Events = append(p.Events, flame.Event{Name: safe.Text(event.Name), Clock: after.Unit(index) == unit.Nanoseconds})
	}
	header := after.Reader.Header()
	if header.OSRelease != "" {
		p.Facts = append(p.Facts, safe.Text("Linux "+header.OSRelease))
	}
	p.Facts = append(p.Facts, safe.Text(header.Arch), safe.Text(header.CPUDescription))
	p.Title, p.Moments = safe.Text(cmp.Or(o.title, busiest(after))), after.Moments
	p.Code = func() []flame.Code { return o.code(cmd, after, p.Profile.Events) }
	return p, nil
}

func compare(p *flame.Page, before, after *reading.Recording, notice func(string)) error {
	before.Narrow(before.Sampled()...)
	pairs, err := load.Align(before.Profile, after.Profile, notice)
	if err != nil {
		return err
	}
	p.Baseline, p.Profile.Events = &flame.Side{Profile: before.Profile.Profile, Name: before.Name}, nil
	for _, pair := range pairs {
		p.Baseline.Events, p.Profile.Events = append(p.Baseline.Events, pair[0]), append(p.Profile.Events, pair[1])
	}
	before.Narrow(p.Baseline.Events...)
	after.Narrow(p.Profile.Events...)
	if len(before.Cells) == 0 {
		return fmt.Errorf("the filters keep none of the samples of %s, so no page was written", before.Name)
	}
	was, is := account(before), p.Account
	p.Account.Details, p.Account.Worry = "OLD\n\n"+was.Details+"\n\nNEW\n\n"+is.Details, was.Worry || is.Worry
	if was.Summary != is.Summary {
		p.Account.Summary = "Old: " + was.Summary + ". New: " + is.Summary
	}
	return nil
}

func busiest(r *reading.Recording) (comm string) {
	samples := map[string]uint64{}
	for _, cell := range r.Cells {
		name := r.Contexts[cell.Context].Comm
		samples[name] += cell.Samples
		if samples[name] > samples[comm] {
			comm = name
		}
	}
	return comm
}

// account holds what report --loss prints, and the warnings about the file and its stacks.
func account(r *reading.Recording) flame.Account {
	a := r.Loss
	var details strings.Builder
	_ = losses.Text(&details, a) // a builder takes all
	sum, damage, cut := a.Sum(), r.Reader.Warnings(), r.Cut
	out := flame.Account{Summary: "Missing samples: " + loss.Figure(sum.Total()), Worry: sum.Total().N > 0}
	note := func(phrase string, holds bool) {
		if holds {
			out.Summary, out.Worry = out.Summary+"; "+phrase, true
		}
	}
	note("throttled", sum.Throttled.N > 0)
	note("metadata lost", a.Metadata.N > 0)
	note("BPF programs missed", len(a.BPF.Missed) > 0)
	note("stacks cut short", cut != "")
	note("the file has warnings", len(damage) > 0)
	out.Details = strings.TrimRight(details.String()+"\n"+safe.Lines(strings.TrimSpace(strings.Join(damage, "\n")+"\n"+cut)), "\n")
	return out
}

// code lists the hottest functions of each event, and as many BPF functions again, which
// may since have been unloaded.
func (o *options) code(cmd *cobra.Command, r *reading.Recording, events []int) (code []flame.Code) {
	const maxSize = 64 << 10 // some 15,000 instructions, each a row that the browser must lay out
	if o.annotate == 0 {
		return nil
	}
	profile := annotate.NewProfile(r.Names, r.Profile.Profile, func(_, _ string) bool { return true })
	sources := o.reading.Sources(cmd)
	seen := map[*annotate.Function]bool{}
	for _, event := range events {
		ranks := map[bool]uint{}
		for _, f := range profile.Hottest([]int{event}) {
			ranks[f.BPF]++
			if ranks[f.BPF] > o.annotate || seen[f] {
				continue
			}
			seen[f] = true
			c := flame.Code{Function: f}
			if f.End-f.Start > maxSize {
				c.Err = errors.New("it is too long for this page. See: sideband annotate")
			} else {
				c.Listing, c.Err = profile.Listing(f, annotate.ListingOptions{Lines: true, Sources: sources})
			}
			code = append(code, c)
		}
	}
	return code
}
