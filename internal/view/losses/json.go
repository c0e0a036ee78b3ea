package losses

import (
	"encoding/json"
	"io"

	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/record"
)

// In these types, nil is unknown.
type (
	accountJSON struct {
		Events       []eventJSON `json:"events"`
		MetadataLost *uint64     `json:"metadata_lost"`
		BPF          bpfJSON     `json:"bpf"`
		Unattributed *uint64     `json:"unattributed_lost,omitempty"`
		AtLeast      bounds      `json:"at_least,omitempty"`
	}
	eventJSON struct {
		Name            string   `json:"name"`
		Samples         uint64   `json:"samples"`
		Lost            *uint64  `json:"lost"`
		Dropped         *uint64  `json:"dropped"`
		ProbeMissed     *uint64  `json:"probe_missed"`
		RecursionMissed *uint64  `json:"recursion_missed"`
		Throttled       *uint64  `json:"throttled_ns"`
		Overwritten     uint64   `json:"overwritten,omitempty"`
		AtLeast         bounds   `json:"at_least,omitempty"`
		AtMost          []string `json:"at_most,omitempty"`
		Uncounted       string   `json:"uncounted,omitempty"`
	}
	bpfJSON struct {
		Loaded   *uint64       `json:"loaded"`
		Captured uint64        `json:"captured"`
		Missed   []programJSON `json:"missed"`
	}
	programJSON struct {
		ID     uint32  `json:"id"`
		Name   *string `json:"name"`
		Reason string  `json:"reason"`
	}
)

func optional[T any](value T, known bool) *T {
	if !known {
		return nil
	}
	return &value
}

// bounds names the members of an object that are only lower bounds.
type bounds []string

func (b *bounds) number(member string, f record.Figure) *uint64 {
	if f.Known() && !f.Exact {
		*b = append(*b, member)
	}
	return optional(f.N, f.Known())
}

func newEventJSON(e loss.Event) eventJSON {
	var b bounds
	out := eventJSON{
		Name: e.Name, Samples: e.Samples, Overwritten: e.Overwritten,
		Lost:            b.number("lost", e.Lost),
		Dropped:         b.number("dropped", e.Dropped),
		ProbeMissed:     b.number("probe_missed", e.ProbeMissed),
		RecursionMissed: b.number("recursion_missed", e.RecursionMissed),
		Throttled:       b.number("throttled_ns", e.Throttled),
	}
	out.AtLeast = b
	out.Uncounted = e.Uncounted
	if e.ProbeMissed.Exact && e.ProbeMissed.N > 0 {
		out.AtMost = append(out.AtMost, "probe_missed")
	}
	if e.RecursionMissed.Exact && e.RecursionMissed.N > 0 {
		out.AtMost = append(out.AtMost, "recursion_missed")
	}
	return out
}

// JSON writes the account as one line, with null for what is unknown.
func JSON(w io.Writer, a loss.Account) error {
	out := accountJSON{Events: []eventJSON{}, BPF: bpfJSON{Loaded: optional(a.BPF.Loaded.N, a.BPF.Loaded.Exact), Captured: a.BPF.Captured}}
	out.MetadataLost = out.AtLeast.number("metadata_lost", a.Metadata)
	out.Unattributed = out.AtLeast.number("unattributed_lost", record.Figure{N: a.Unattributed})
	for _, e := range a.Events {
		out.Events = append(out.Events, newEventJSON(e))
	}
	if a.BPF.Missed != nil {
		out.BPF.Missed = []programJSON{}
	}
	for _, m := range a.BPF.Missed {
		out.BPF.Missed = append(out.BPF.Missed, programJSON{m.ID, optional(m.Name, m.Name != ""), m.Reason})
	}
	return json.NewEncoder(w).Encode(out)
}
