package losses

import (
	"encoding/json"
	"io"

	"github.com/sideband-perf/sideband/internal/loss"
	"github.com/sideband-perf/sideband/record"
)

// In these types, nil is unknown.
type (
	accountJSON struct {
		Events       []eventJSON `json:"events"`
		MetadataLost *uint64     `json:"metadata_lost"`
		BPF          bpfJSON     `json:"bpf"`
	}
	eventJSON struct {
		Name            string  `json:"name"`
		Samples         uint64  `json:"samples"`
		Lost            *uint64 `json:"lost"`
		Dropped         *uint64 `json:"dropped"`
		ProbeMissed     *uint64 `json:"probe_missed"`
		RecursionMissed *uint64 `json:"recursion_missed"`
		Throttled       *uint64 `json:"throttled_ns"`
		Overwritten     uint64  `json:"overwritten,omitempty"`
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

func number(f record.Figure) *uint64 { return optional(f.N, f.Known()) }

// JSON writes the account as one line, with null for what is unknown.
func JSON(w io.Writer, a loss.Account) error {
	out := accountJSON{[]eventJSON{}, number(a.Metadata), bpfJSON{Loaded: optional(a.BPF.Loaded.N, a.BPF.Loaded.Exact), Captured: a.BPF.Captured}}
	for _, e := range a.Events {
		out.Events = append(out.Events, eventJSON{
			e.Name, e.Samples, number(e.Lost), number(e.Dropped), number(e.ProbeMissed), number(e.RecursionMissed), number(e.Throttled), e.Overwritten,
		})
	}
	if a.BPF.Missed != nil {
		out.BPF.Missed = []programJSON{}
	}
	for _, m := range a.BPF.Missed {
		out.BPF.Missed = append(out.BPF.Missed, programJSON{m.ID, optional(m.Name, m.Name != ""), m.Reason})
	}
	return json.NewEncoder(w).Encode(out)
}
