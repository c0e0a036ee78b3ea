package recorder

import (
	"cmp"
	"encoding/binary"
	"time"

	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// Account says what a recording holds, and what it lacks.
type Account struct {
	Samples     uint64
	WakeUps     uint64 // of [Recorder.Run]
	First, Last uint64 // the times of the samples; 0 without any

	// Losses has an entry for each of [Recorder.Events]. The last one's Lost is the metadata's.
	Losses    []record.Loss
	Announced uint64 // the loss that the samples' rings reported

	RingPages  int
	RingFilled bool   // if not, larger rings would have lost as much
	Overflow   uint64 // about the most bytes that did not fit a ring at one time

	BPF *BPFAccount // nil if no program was to be saved
}

func (a *Account) sampledAt(time uint64) {
	if a.First == 0 || time < a.First {
		a.First = time
	}
	a.Last = max(a.Last, time)
}

// lossCounts are what the account of loss is made from.
type lossCounts struct {
	ledger   *record.Ledger    // of the samples' rings
	sample   record.Sample     // stands for each sample: only its id and event are set
	bytes    uint64            // of all samples
	burst    uint64            // the largest loss that one record announced
	metadata uint64            // the lost metadata that the sink has been told of
	totals   map[uint64]uint64 // the same of samples, by descriptor
}

// countSample counts a sample, whose id comes first.
func (r *Recorder) countSample(body []byte) {
	s := &r.counts.sample
	if id := binary.NativeEndian.Uint64(body); id != s.ID {
		s.ID = id
		s.Event, _ = r.layout.Event(id)
	}
	r.account.Samples++
	r.counts.ledger.Add(s)
	r.counts.bytes += uint64(record.HeaderSize + len(body))
}

// countOther counts any other record that came among the samples.
func (r *Recorder) countOther(raw record.Raw) {
	switch raw.Type {
	case record.TypeRead:
		r.exits.seen = true
	case record.TypeThrottle, record.TypeUnthrottle, record.TypeLost, record.TypeLostSamples:
		rec, _ := r.layout.Decode(raw) // nil if it is damaged, which its reader will say
		if lost, ok := rec.(*record.Lost); ok {
			r.counts.burst = max(r.counts.burst, lost.Count)
			r.account.RingFilled = true
		}
		r.counts.ledger.Add(rec)
	}
}

// Finish stops the events, and gives the sink what is left and the totals of loss.
func (r *Recorder) Finish() (Account, error) {
	if err := r.stopFeed(); err != nil {
		return r.account, err
	}
	for _, list := range r.lists() {
		if err := list.Disable(); err != nil {
			return r.account, err
		}
	}
	err := r.locked(r.waits.finish)
	if err == nil {
		err = r.finishCapture()
	}
	if err == nil {
		err = r.locked(r.round, r.saveLastJumps, r.redescribe,
			r.settleSamples, r.settleMetadata, r.sink.EndRound, r.unwinding.finish, r.announceLanguages, r.announceExitCounts)
	}
	return r.withWaits(r.account), err
}

// settleSamples completes each event's account, and writes what each descriptor lost, as
// perf does. Unlike the rings' own reports, these totals name the event and include the
// very end of the run.
func (r *Recorder) settleSamples() error {
	a := &r.account
	a.Losses = nil
	var totalled uint64
	for _, e := range r.samples.Events() {
		if e.Err() != nil {
			continue
		}
		counted, _ := e.Loss() // unknown on failure
		event := len(a.Losses)
		counted.Uncounted = cmp.Or(r.options.Unfollowed, counted.Uncounted, r.droppedForLanguages(event))
		readings, _ := e.Readings()
		// At a cut the event is still running, and the two accounts must be of one moment.
		counted.Lost.N = max(counted.Lost.N, perf.Total(readings).Lost)
		a.Losses = append(a.Losses, r.counts.ledger.Complete(event, counted))
		for i, reading := range readings {
			d := r.events[event].Descriptors[i]
			if err := r.writeTotal(event, d, d.ID, reading.Lost); err != nil {
				return err
			}
			totalled += reading.Lost
		}
	}
	loss.ShareThrottling(a.Losses, func(i int) bool { return r.events[i].Spec.Member })
	a.Losses = r.appendWaitLoss(a.Losses)
	a.Announced = r.counts.ledger.Announced()
	a.Overflow = max(r.counts.burst, totalled-min(totalled, a.Announced)) * (r.counts.bytes / max(1, a.Samples))
	// Where the kernel keeps no totals, perf should still show what the rings reported.
	return r.writeTotal(0, r.events[0].Descriptors[0], 0, a.Announced-min(totalled, a.Announced))
}

// writeTotal writes what a total has grown by since it was last written under that key.
func (r *Recorder) writeTotal(event int, d perf.Descriptor, key, total uint64) error {
	lost := total - min(total, r.counts.totals[key])
	if lost == 0 {
		return nil
	}
	if r.counts.totals == nil {
		r.counts.totals = map[uint64]uint64{}
	}
	r.counts.totals[key] = total
	stamp := record.Stamp{Event: event, ID: d.ID, CPU: int32(max(0, d.CPU))}
	return r.write(&record.LostSamples{Stamp: stamp, Count: lost})
}

func (r *Recorder) metadataLoss() record.Figure {
	lost := record.Figure{Exact: true}
	for _, list := range r.lists()[1:] {
		counted, _ := list.Events()[0].Loss() // unknown on failure
		lost = lost.Add(counted.Lost)
	}
	lost.N = max(lost.N, r.counts.metadata)
	return lost
}

// settleMetadata reports the metadata that was lost after the rings' last report.
// It is no LOST_SAMPLES record, which perf would add to the samples' total.
func (r *Recorder) settleMetadata() error {
	lost := r.metadataLoss()
	r.account.Losses = append(r.account.Losses, record.Loss{Lost: lost})
	if lost.N == r.counts.metadata {
		return nil
	}
	return r.writeMetadataLoss(0, lost.N-r.counts.metadata)
}

func (r *Recorder) writeMetadataLoss(time, count uint64) error {
	r.counts.metadata += count
	event := r.metadataEvent()
	stamp := record.Stamp{Event: event, Time: time}
	return r.write(&record.Lost{Stamp: stamp, ID: r.events[event].Descriptors[0].ID, Count: count})
}

// Followed returns the CPU time for which a held command and its children have had the events on them.
func (r *Recorder) Followed() (followed time.Duration, known bool) {
	readings, err := r.metadata.Events()[0].Readings()
	for _, reading := range readings {
		followed += time.Duration(reading.Running)
	}
	return followed, err == nil
}

// HungUp reports whether Run returned because no task had the events any more.
func (r *Recorder) HungUp() bool { return r.hungUp }

// MarkUnfollowed enters in the account that some of the target ran without the events. Call it before Finish.
func (r *Recorder) MarkUnfollowed(reason string) { r.options.Unfollowed = reason }
