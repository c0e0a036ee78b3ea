package recorder

import (
	"encoding/binary"
	"os"
	"time"

	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// roundInterval is the longest that a record waits in a ring. It leaves a round
// time to put it in the file within a second.
const roundInterval = 800 * time.Millisecond

// Run drains the rings until Stop is called, or the target's tasks have all exited.
func (r *Recorder) Run() error {
	for _, list := range r.lists()[1:] {
		r.pollers.Go(func() { r.relayWakeUps(list) })
	}
	interval := roundInterval
	if r.unwinding != nil { // it holds records back for a round
		interval /= 2
	}
	for {
		result, err := r.samples.Poll(interval)
		if err != nil || result.HungUp {
			return err
		}
		select {
		case <-r.stop:
			return nil
		default:
		}
		if err = r.locked(r.round); err == nil && r.options.AfterRound != nil {
			err = r.options.AfterRound(r.account.Samples)
		}
		if err != nil {
			return err
		}
	}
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
		if result, err := list.Poll(-1); err != nil || result.HungUp || r.samples.Wake() != nil {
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

func (r *Recorder) round() error {
	r.mending.floor = max(r.mending.floor, r.account.Last)
	capacity := int64(r.account.RingPages * os.Getpagesize())
	for _, ring := range r.samples.Rings() {
		size, err := ring.WriteTo((*sampleTally)(r))
		if err != nil {
			return err
		}
		r.account.RingFilled = r.account.RingFilled || size > capacity/8*7
	}
	if err := r.drainMetadata(); err != nil {
		return err
	}
	if err := r.drainCode(); err != nil {
		return err
	}
	if err := r.mend(); err != nil {
		return err
	}
	return r.sink.EndRound()
}

// sampleTally passes a ring's bytes to the sink, reading only the records' headers.
type sampleTally Recorder

func (t *sampleTally) Write(batch []byte) (int, error) {
	n, err := t.sink.Write(batch)
	if err == nil {
		t.count(batch)
	}
	return n, err
}

func (t *sampleTally) count(batch []byte) {
	var first, last []byte
	for rest := batch; len(rest) >= record.HeaderSize; {
		size := int(binary.NativeEndian.Uint16(rest[6:]))
		if size < record.HeaderSize || size > len(rest) {
			break
		}
		kind, body := record.Type(binary.NativeEndian.Uint32(rest)), rest[record.HeaderSize:size]
		if rest = rest[size:]; kind != record.TypeSample {
			(*Recorder)(t).note(record.Raw{Type: kind, Body: body})
			continue
		}
		(*Recorder)(t).keep(body)
		if t.account.Samples++; first == nil {
			first = body
		}
		last = body
	}
	for _, body := range [...][]byte{first, last} {
		if at, ok := t.layout.Time(record.Raw{Type: record.TypeSample, Body: body}); ok {
			t.account.sampledAt(at)
		}
	}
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
	if raw.Type != record.TypeMmap2 && raw.Type != record.TypeLost {
		return r.sink.WriteRaw(raw)
	}
	rec, err := r.layout.Decode(raw)
	if err != nil {
		return err
	}
	switch rec := rec.(type) {
	case *record.Lost:
		r.books.metadata += rec.Count
	case *record.Mmap:
		// The kernel gives none before 5.12, nor for a file whose first page is not in memory.
		if len(rec.BuildID) == 0 {
			rec.BuildID = r.system.BuildID(rec)
		}
	}
	return r.write(rec)
}
