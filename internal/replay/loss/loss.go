package loss

import (
	"bytes"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Recording is what a tally asks of a recording. A [perfdata.Reader] is one.
type Recording interface {
	Layout() *record.Layout
	Events() []perfdata.Event
	Header() *perfdata.Header
}

// Tally works out a recording's account from its records, as they are read.
type Tally struct {
	recording Recording
	ledger    *record.Ledger
	metadata  uint64 // announced by our own ring of metadata
}

// NewTally returns the tally of a recording whose records are yet to be read.
func NewTally(r Recording) *Tally { return &Tally{recording: r, ledger: record.NewLedger(r.Layout())} }

// Add takes in a record of any kind.
func (t *Tally) Add(r record.Record) {
	if lost, ok := r.(*record.Lost); ok && t.isMetadata(lost) {
		t.metadata += lost.Count
		return
	}
	t.ledger.Add(r)
}

// isMetadata reports whether a ring held only metadata.
func (t *Tally) isMetadata(lost *record.Lost) bool {
	layout := t.recording.Layout()
	event, ok := layout.Event(lost.ID)
	return ok && isDummy(layout.Attrs()[event]) && isOurs(t.recording.Header())
}

// Account returns the account so far. It is final once all records have been read.
func (t *Tally) Account() Account {
	events, header := t.recording.Events(), t.recording.Header()
	losses := header.Losses
	if len(losses) != len(events) {
		losses = t.infer(events)
	}
	a := NewAccount(events, losses, header, t.ledger.Announced())
	// A ring may announce a loss only in the file after the one whose totals have it.
	stored := len(header.Losses) == len(events)
	if stored && a.Sum().Lost.Exact {
		a.Unattributed = 0
	}
	if !stored || !a.Metadata.Exact {
		a.Metadata.N = max(a.Metadata.N, t.metadata)
	}
	return a
}

// infer does without a stored account: the recording is perf's, or was never finished.
func (t *Tally) infer(events []perfdata.Event) []record.Loss {
	totalled := t.hasTotals(events)
	losses := make([]record.Loss, len(events))
	for i, e := range events {
		known := missesFromAttr(e.Attr, t.recording.Header())
		// A group read of inherited events gives a child's 0.
		hidden := e.Attr.ReadFormat&record.FormatGroup != 0 && e.Attr.Flags&record.FlagInherit != 0
		overwrites := e.Attr.Flags&record.FlagWriteBackward != 0 // and nothing counts that
		known.Lost.Exact = totalled && !overwrites && e.Attr.ReadFormat&record.FormatLost != 0 && !hidden
		losses[i] = t.ledger.Complete(i, known)
	}
	ShareThrottling(losses, func(i int) bool { return events[i].Member })
	return losses
}

// hasTotals reports whether perf ended the recording with the total of each descriptor
// that lost anything, so that no total means no loss. It does so in a file that it
// finishes, which is when that gets perf's version.
func (t *Tally) hasTotals(events []perfdata.Event) bool {
	version := t.recording.Header().Version
	if version == "" || version[0] < '0' || version[0] > '9' {
		return false
	}
	var totals uint64
	for i := range events {
		totals += t.ledger.Complete(i, record.Loss{Lost: record.Figure{Exact: true}}).Lost.N
	}
	stored, ok := t.recording.(interface{ Info() perfdata.Info })
	return totals >= t.ledger.Announced() && (totals > 0 || ok && !stored.Info().Pipe)
}

// missesFromAttr says what an event cannot have missed, for a recording that does not tell.
func missesFromAttr(attr record.Attr, h *perfdata.Header) (loss record.Loss) {
	switch {
	case attr.Type == record.PMUTracepoint:
		loss.ProbeMissed.Exact = len(h.TracingData) > 0 && !bytes.Contains(h.TracingData, []byte("__probe_"))
	case attr.Type > record.PMUBreakpoint:
		loss.ProbeMissed.Exact = slices.ContainsFunc(h.PMUs, func(u perfdata.PMU) bool {
			return record.PMUType(u.Type) == attr.Type && !strings.HasSuffix(u.Name, "probe")
		})
		loss.RecursionMissed = loss.ProbeMissed
	default:
		loss.ProbeMissed.Exact, loss.RecursionMissed.Exact = true, true
	}
	return loss
}

// ShareThrottling makes the throttled time of a group's members inexact if their leader
// was throttled: newer kernels stop the whole group, and report only the leader.
func ShareThrottling(losses []record.Loss, isMember func(event int) bool) {
	var leader record.Figure
	for i := range losses {
		t := &losses[i].Throttled
		if !isMember(i) {
			leader = *t
		} else if leader.N > 0 && t.N == 0 {
			t.Exact = false
		}
	}
}
