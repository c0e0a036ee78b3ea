package recorder

import (
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// Account says what a recording holds, and what it lacks.
type Account struct {
	Samples     uint64
	First, Last uint64 // the times of the samples; 0 without any

	Lost      uint64 // samples that the kernel could not write
	LostExact bool   // otherwise only the losses that the rings reported are counted
	Dropped   uint64 // by the hardware
	Throttles uint64 // how often the kernel stopped an event for sampling too fast

	RingPages  int
	RingFilled bool // if not, larger rings would have lost as much

	MetadataLost uint64 // records of mappings, names, tasks and kernel code

	BPF *BPFAccount // nil if no program was to be saved
}

func (a *Account) sampledAt(time uint64) {
	if a.First == 0 || time < a.First {
		a.First = time
	}
	a.Last = max(a.Last, time)
}

// note counts a record that came among the samples.
func (a *Account) note(layout *record.Layout, raw record.Raw) {
	switch raw.Type {
	case record.TypeThrottle:
		a.Throttles++
	case record.TypeLost, record.TypeLostSamples:
		rec, _ := layout.Decode(raw) // nil if it is damaged, which its reader will say
		switch rec := rec.(type) {
		case *record.Lost:
			a.Lost, a.RingFilled = a.Lost+rec.Count, true
		case *record.LostSamples:
			a.Dropped += rec.Count
		}
	}
}

// Finish stops the events, and gives the sink what is left and the totals of loss.
func (r *Recorder) Finish() (Account, error) {
	for _, list := range r.lists() {
		if err := list.Disable(); err != nil {
			return r.account, err
		}
	}
	err := r.finishCapture()
	if err == nil {
		err = r.locked(r.round, r.settleSamples, r.settleMetadata, r.sink.EndRound, r.unwinding.close)
	}
	return r.account, err
}

// settleSamples writes what each descriptor lost, as perf does. Unlike the rings'
// own reports, these totals name the event and include the very end of the run.
func (r *Recorder) settleSamples() error {
	var totals []*record.LostSamples
	var lost uint64
	for _, e := range r.samples.Events() {
		if e.Err() != nil {
			continue
		}
		readings, err := e.Readings()
		if err != nil || !perf.Total(readings).LostKnown {
			return nil //nolint:nilerr // the account stays inexact
		}
		for i, d := range e.Descriptors() {
			if n := readings[i].Lost; n > 0 {
				event, _ := r.layout.Event(d.ID)
				stamp := record.Stamp{Event: event, ID: d.ID, CPU: int32(max(0, d.CPU))}
				totals, lost = append(totals, &record.LostSamples{Stamp: stamp, Count: n}), lost+n
			}
		}
	}
	r.account.Lost, r.account.LostExact = lost, true
	for _, total := range totals {
		if err := r.write(total); err != nil {
			return err
		}
	}
	return nil
}

// settleMetadata reports the metadata that was lost after the rings' last report.
// It is no LOST_SAMPLES record, which perf would add to the samples' total.
func (r *Recorder) settleMetadata() error {
	var lost uint64
	for _, list := range r.lists()[1:] {
		if count, err := list.Events()[0].Read(); err == nil && count.LostKnown {
			lost += count.Lost
		}
	}
	if lost <= r.account.MetadataLost {
		return nil
	}
	return r.writeMetadataLoss(0, lost-r.account.MetadataLost)
}

func (r *Recorder) writeMetadataLoss(time, count uint64) error {
	r.account.MetadataLost += count
	event := r.metadataEvent()
	return r.write(&record.Lost{Stamp: record.Stamp{Event: event, Time: time}, ID: r.events[event].Descriptors[0].ID, Count: count})
}
