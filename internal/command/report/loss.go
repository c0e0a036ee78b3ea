package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/safe"
	"github.com/sideband-perf/sideband/internal/session"
	"github.com/sideband-perf/sideband/perfdata"
)

// In JSON, null is unknown.
type bpfAccount struct {
	Loaded   *uint64         `json:"loaded"`
	Captured uint64          `json:"captured"`
	Missed   []missedProgram `json:"missed"`
}

type missedProgram struct {
	ID     uint32  `json:"id"`
	Name   *string `json:"name"`
	Reason string  `json:"reason"`
}

func accountForBPF(h *perfdata.Header) bpfAccount {
	c := h.BPFCapture
	if c == nil {
		return bpfAccount{Captured: uint64(len(h.BPFPrograms))}
	}
	a := bpfAccount{Captured: c.Captured, Missed: []missedProgram{}}
	if c.Unknown == "" {
		a.Loaded = &c.Loaded
	}
	for _, m := range c.Missed {
		missed := missedProgram{ID: m.ID, Reason: m.Reason}
		if m.Name != "" {
			missed.Name = &m.Name
		}
		a.Missed = append(a.Missed, missed)
	}
	return a
}

func (s *settings) writeLoss(cmd *cobra.Command, w io.Writer, r *perfdata.Reader) error {
	replay := session.New(r, session.Options{})
	if err := errors.Join(s.reading.Read(cmd, r, replay, func(*session.Sample) {}), replay.Close()); err != nil {
		return err
	}
	a := accountForBPF(r.Header())
	if s.json {
		return json.NewEncoder(w).Encode(struct {
			BPF bpfAccount `json:"bpf"`
		}{a})
	}
	var b strings.Builder
	fmt.Fprintf(&b, "Records lost: %d\n", replay.Loss.Total())
	if a.Loaded == nil {
		fmt.Fprintf(&b, "BPF programs: %d captured; how many were loaded is unknown\n", a.Captured)
	} else {
		fmt.Fprintf(&b, "BPF programs: %d loaded, %d captured, %d missed\n", *a.Loaded, a.Captured, len(a.Missed))
	}
	for _, m := range a.Missed {
		name := "(name unknown)"
		if m.Name != nil {
			name = safe.Text(*m.Name)
		}
		fmt.Fprintf(&b, "  missed %d %s: %s\n", m.ID, name, safe.Text(m.Reason))
	}
	_, err := io.WriteString(w, b.String())
	return err
}
