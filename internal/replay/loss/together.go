package loss

import "slices"

// Together returns the account of the samples of two recordings of the same events. Its BPF part is a's.
func Together(a, b Account) Account {
	a.Events = slices.Clone(a.Events)
	for i := range min(len(a.Events), len(b.Events)) {
		a.Events[i].Loss = Account{Events: []Event{a.Events[i], b.Events[i]}}.Sum()
	}
	a.Unattributed += b.Unattributed
	a.Metadata = a.Metadata.Add(b.Metadata)
	return a
}
