package recorder

import (
	"slices"

	"github.com/sideband-perf/sideband/record"
)

// Wake makes Run start a round now.
func (r *Recorder) Wake() {
	_ = r.samples.Wake() // Run wakes by itself within a round
}

// Cut brings the sink up to date, gives it the totals of what was lost since the last
// cut, and calls use with the account since the start. Meanwhile nothing else uses the
// sink. Only [Options.AfterRound] may call it.
func (r *Recorder) Cut(use func(Account) error) error {
	if r.watcher != nil { // without the lock, for which the watcher may be waiting
		r.account.BPF = r.captureAccount()
		r.account.BPF.Exact = r.account.BPF.LostKnown && r.account.BPF.LostRecords == 0
	}
	// The unwinder holds records back for a round, so this second one frees those of the first.
	return r.locked(r.round, r.settleSamples, func() error {
		account := r.account
		account.Losses = append(slices.Clone(account.Losses), record.Loss{Lost: r.metadataLoss()})
		if r.unwinding == nil {
			return use(account)
		}
		r.unwinding.wait()
		return r.unwinding.withSink(func() error { return use(r.withWaits(account)) })
	})
}
