package recorder

import (
	"os"
	"time"

	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

const (
	// roundInterval is the longest that a record waits in a ring. It leaves a round
	// time to put it in the file within a second.
	roundInterval = 800 * time.Millisecond
	// watchedInterval takes its place while a runtime's memory is read, which cannot be done once that has ended.
	watchedInterval = 40 * time.Millisecond
	// settlePause comes before each round that is only there to settle the one before it.
	settlePause = 5 * time.Millisecond
)

// A schedule says when the next round is due, if no ring asks for one sooner.
//
// An engine holds each record back until the next round has ended. So quick rounds follow
// each that time has started, and a recorder that is killed has lost no more than an interval.
type schedule struct {
	settling int // how many quick rounds follow
	left     int
	last     time.Time // of a round
	due      time.Time

	alerted    time.Time // see [schedule.wait]
	doubtsPaid time.Time // when the doubts so far will no longer count against the next
}

// roundAt notes a round, which may have been early.
func (s *schedule) roundAt(now time.Time) {
	s.last = now
	switch {
	case now.Before(s.due):
	case s.left > 0:
		s.left--
		s.due = now.Add(settlePause)
	default:
		s.left = s.settling
		s.due = now.Add(roundInterval)
	}
}

// hurry makes the next round due by a time.
func (s *schedule) hurry(soon time.Time) {
	if s.due.After(soon) {
		s.due = soon
	}
}

// Run drains the rings until Stop is called, or the target's tasks have all exited.
func (r *Recorder) Run() error {
	for _, list := range r.lists()[1:] {
		r.pollers.Go(func() { r.relayWakeUps(list) })
	}
	defer r.watchWaits()()
	next := schedule{settling: r.engines()}
	next.roundAt(time.Now())
	for {
		result, err := r.samples.Poll(next.wait(time.Now()))
		r.account.WakeUps++
		if err != nil || result.HungUp {
			r.hungUp = result.HungUp
			return err
		}
		select {
		case <-r.stop:
			return nil
		default:
		}
		now := time.Now()
		if gathering, err := r.gather(&next, result, now); err != nil {
			return err
		} else if gathering {
			continue
		}
		next.roundAt(now)
		if r.watchesMemory() {
			next.hurry(now.Add(watchedInterval))
		}
		if err := r.locked(r.round); err != nil {
			return err
		}
		r.followUp(&next, result, now)
		if r.options.AfterRound == nil {
			continue
		}
		if err := r.options.AfterRound(r.account.Samples); err != nil {
			return err
		}
	}
}

func (r *Recorder) watchesMemory() bool {
	return r.unwinding != nil && r.unwinding.languages.host.Watched.Load() > 0
}

// engines returns how many a record passes, one after the other, before its symbols are saved.
func (r *Recorder) engines() (n int) {
	if r.unwinding != nil {
		n++
	}
	if r.options.Prompt {
		n++
	}
	return n
}

// The pause between the rounds that metadata starts doubles while it keeps coming.
const (
	minPause = 500 * time.Microsecond
	maxPause = 8 * time.Millisecond
)

// relayWakeUps starts a round whenever one of a list's rings wakes.
func (r *Recorder) relayWakeUps(list *perf.List) {
	for pause := minPause; ; pause = min(2*pause, maxPause) {
		since := time.Now()
		// After a failure, the rounds that time starts still drain the list.
		result, err := list.Poll(-1)
		if result.HungUp && list == r.metadata && r.options.Feed != nil {
			r.Stop() // Only the metadata follows the target's tasks, and so learns of their end.
		}
		if err != nil || result.HungUp || r.samples.Wake() != nil {
			return
		}
		if time.Since(since) > maxPause {
			pause = minPause
		}
		if r.options.Prompt && list == r.metadata {
			time.Sleep(pause)
		}
	}
}

// Stop makes Run return.
func (r *Recorder) Stop() {
	r.stopOnce.Do(func() {
		close(r.stop)
		r.Wake()
	})
}

func (r *Recorder) drainAllSamples() error {
	began := time.Now()
	capacity := int64(r.account.RingPages * os.Getpagesize())
	for _, ring := range r.samples.Rings() {
		size, err := r.drainSamples(ring)
		if err != nil {
			return err
		}
		r.account.RingFilled = r.account.RingFilled || size > capacity/8*7
	}
	if r.unwinding != nil {
		r.unwinding.languages.host.Clock.Drained(began, r.account.Last)
	}
	return nil
}

func (r *Recorder) round() error {
	r.redescribing.floor = r.redescribing.sampled
	if err := r.drainAllSamples(); err != nil {
		return err
	}
	r.redescribing.sampled = r.account.Last
	if err := r.waits.round(); err != nil {
		return err
	}
	if err := r.drainPython(); err != nil {
		return err
	}
	if err := r.drainMetadata(); err != nil {
		return err
	}
	if err := r.drainCode(); err != nil {
		return err
	}
	if err := r.saveJumps(); err != nil {
		return err
	}
	if err := r.redescribeIfDue(); err != nil {
		return err
	}
	if err := r.announceLanguages(); err != nil {
		return err
	}
	return r.sink.EndRound()
}

func (r *Recorder) drainSamples(ring *perf.Ring) (size int64, err error) {
	if r.mixed {
		return r.drainMixed(ring)
	}
	return ring.WriteTo((*sampleTally)(r))
}

// sampleTally passes a ring's bytes to the sink, reading only the records' headers.
type sampleTally Recorder

func (t *sampleTally) Write(batch []byte) (int, error) {
	n, err := t.sink.Write(batch)
	if err != nil {
		return n, err
	}
	return n, (*Recorder)(t).count(batch)
}

func (r *Recorder) count(batch []byte) error {
	var first, last record.Raw
	for raw, err := range record.Split(batch) {
		if err != nil {
			return err
		}
		if raw.Type != record.TypeSample {
			r.countOther(raw)
			continue
		}
		r.countSample(raw.Body)
		if first.Body == nil {
			first = raw
		}
		last = raw
	}
	for _, raw := range [...]record.Raw{first, last} {
		if at, ok := r.layout.Time(raw); ok && raw.Body != nil {
			r.account.sampledAt(at)
		}
	}
	return nil
}

func (r *Recorder) drainMetadata() error {
	for _, ring := range r.metadata.Rings() {
		size := 0
		for raw, err := range ring.Records() {
			if err == nil {
				size += record.HeaderSize + len(raw.Body)
				r.noteMetadata(raw, size)
				err = r.writeMetadata(raw)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Recorder) writeMetadata(raw record.Raw) error {
	r.noteThread(raw)
	if raw.Type != record.TypeMmap2 && raw.Type != record.TypeLost {
		return r.sink.WriteRaw(raw)
	}
	rec, err := r.layout.Decode(raw)
	if err != nil {
		return err
	}
	switch rec := rec.(type) {
	case *record.Lost:
		r.counts.metadata += rec.Count
	case *record.Mmap:
		// The kernel gives none before 5.12, nor for a file whose first page is not in memory.
		if len(rec.BuildID) == 0 {
			rec.BuildID = r.system.BuildID(rec)
			return r.write(rec)
		}
		r.noteMapping(rec)
		return r.sink.WriteRaw(raw)
	}
	return r.write(rec)
}
