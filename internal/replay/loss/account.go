// Package loss accounts for what a recording lacks.
package loss

import (
	"cmp"
	"strings"

	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Account is all that is known of what a recording lacks. Nothing is in it twice.
type Account struct {
	Events []Event // without the dummies, which only carry metadata
	// Unattributed is the records that a ring lost, where nothing says of which event they were.
	Unattributed uint64
	Metadata     record.Figure // lost records of mappings, names, tasks and kernel code
	BPF          BPF
}

// Event is one event's share.
type Event struct {
	Name string
	record.Loss
}

// BPF accounts for the programs that were to be saved.
type BPF struct {
	Loaded   record.Figure
	Captured uint64
	Missed   []perfdata.MissedProgram // nil if it is unknown whether any was
}

func isDummy(attr record.Attr) bool {
	return attr.Type == record.PMUSoftware && attr.Config == record.SoftwareDummy
}

// isOurs reports whether a recording's dummy had a ring of its own. perf's shares the samples'.
func isOurs(h *perfdata.Header) bool { return strings.HasPrefix(h.Version, "sideband") }

// NewAccount puts together the account of a recording, given one loss for each of its events
// and the sum of the LOST records in the samples' rings.
func NewAccount(events []perfdata.Event, losses []record.Loss, header *perfdata.Header, announced uint64) Account {
	const tracking = record.FlagMmap | record.FlagMmap2 | record.FlagComm | record.FlagTask
	none := record.Figure{Exact: true}
	a := Account{Unattributed: announced, Metadata: none, BPF: accountForBPF(header)}
	for i, e := range events {
		if !isDummy(e.Attr) || !isOurs(header) {
			a.Unattributed -= min(a.Unattributed, losses[i].Lost.N)
		}
		if isDummy(e.Attr) {
			a.Metadata = a.Metadata.Add(losses[i].Lost)
			continue
		}
		a.Events = append(a.Events, Event{e.Name, losses[i]})
		// perf has a sampled event carry the metadata, and the kernel keeps one count for both.
		if e.Attr.Flags&tracking != 0 && losses[i].Lost != none {
			a.Metadata.Exact = false
		}
	}
	return a
}

func accountForBPF(h *perfdata.Header) BPF {
	c := h.BPFCapture
	if c == nil {
		return BPF{Captured: uint64(len(h.BPFPrograms))}
	}
	return BPF{record.Figure{N: c.Loaded, Exact: c.Unknown == ""}, c.Captured, append([]perfdata.MissedProgram{}, c.Missed...)}
}

// Sum returns the loss of all events together.
func (a Account) Sum() record.Loss {
	none := record.Figure{Exact: len(a.Events) > 0}
	sum := record.Loss{Lost: record.Figure{N: a.Unattributed, Exact: none.Exact}, Dropped: none, ProbeMissed: none, RecursionMissed: none, Throttled: none}
	for _, e := range a.Events {
		sum.Uncounted = cmp.Or(sum.Uncounted, e.Uncounted)
		sum.Samples, sum.Overwritten = sum.Samples+e.Samples, sum.Overwritten+e.Overwritten
		sum.Lost, sum.Dropped, sum.Throttled = sum.Lost.Add(e.Lost), sum.Dropped.Add(e.Dropped), sum.Throttled.Add(e.Throttled)
		sum.ProbeMissed, sum.RecursionMissed = sum.ProbeMissed.Add(e.ProbeMissed), sum.RecursionMissed.Add(e.RecursionMissed)
	}
	return sum
}

// LostSamples returns what perf calls the total of lost samples: those that were taken, but never written.
func (a Account) LostSamples() record.Figure {
	sum := a.Sum()
	return sum.Lost.Add(sum.Dropped)
}
