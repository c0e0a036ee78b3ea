package flame

import (
	"strings"

	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/internal/view/losses"
)

// Account says what the recordings lack.
type Account struct {
	Summary string `json:"summary"`
	Details string `json:"details"`
	Worry   bool   `json:"worry"` // something is known to be missing
}

// NewAccount holds what report --loss prints, the warnings about the file, and the one
// about stacks that are cut short, which may be empty.
func NewAccount(lost loss.Account, damage []string, cut string) Account {
	sum := lost.Sum()
	a := Account{Summary: "Missing samples: " + loss.Figure(sum.Total()), Worry: sum.Total().N > 0}
	note := func(phrase string, holds bool) {
		if holds {
			a.Summary += "; " + phrase
			a.Worry = true
		}
	}
	note("throttled", sum.Throttled.N > 0)
	note("metadata lost", lost.Metadata.N > 0)
	note("BPF programs missed", len(lost.BPF.Missed) > 0)
	note("stacks cut short", cut != "")
	note("the file has warnings", len(damage) > 0)

	var details strings.Builder
	_ = losses.Text(&details, lost) // A builder does not fail.
	warnings := strings.TrimSpace(strings.Join(damage, "\n") + "\n" + cut)
	a.Details = strings.TrimRight(details.String()+"\n"+safe.Lines(warnings), "\n")
	return a
}

// JoinAccounts returns the account of a comparison.
func JoinAccounts(before, after Account) Account {
	a := Account{
		Summary: after.Summary,
		Details: "OLD\n\n" + before.Details + "\n\nNEW\n\n" + after.Details,
		Worry:   before.Worry || after.Worry,
	}
	if before.Summary != after.Summary {
		a.Summary = "Old: " + before.Summary + ". New: " + after.Summary
	}
	return a
}
