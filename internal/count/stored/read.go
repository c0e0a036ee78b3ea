package stored

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Reader reads the rounds of a recording. Its settings and places are known once it has yielded the first.
type Reader struct {
	Settings Settings

	file    *perfdata.Reader
	cpus    []int
	threads []record.Thread
	mode    uint64 // perf's number of the split
	events  []eventState
	round   *roundNote
}

// eventState is an event's latest counts. Places keep their order, so that two rounds can be subtracted.
type eventState struct {
	perfdata.Event
	note  *eventNote
	stats []record.Stat
	at    map[[2]uint32]int // into stats, by CPU and thread
}

// NewReader returns a reader of file, which stays the caller's to close.
func NewReader(file *perfdata.Reader) *Reader { return &Reader{file: file, mode: 1} }

// Rounds yields each reading, with the counts since the start. A recording without any is an error.
func (r *Reader) Rounds() iter.Seq2[Round, error] {
	return func(yield func(Round, error) bool) {
		if !Holds(r.file) {
			yield(Round{}, errors.New("the recording holds samples, not counts. To read it: sideband report"))
			return
		}
		rounds := 0
		for raw, err := range r.file.Records() {
			var end *record.StatRound
			if err == nil {
				end, err = r.take(raw)
			}
			if err != nil {
				yield(Round{}, err)
				return
			}
			if end == nil {
				continue
			}
			rounds++
			if !yield(r.endRound(end), nil) {
				return
			}
		}
		if rounds == 0 {
			yield(Round{}, errors.New("the recording ends before its first counts"))
		}
	}
}

// take applies a record, and returns it if it ends a round.
func (r *Reader) take(raw record.Raw) (*record.StatRound, error) {
	rec, err := r.file.Layout().Decode(raw)
	if err != nil {
		return nil, err
	}
	switch rec := rec.(type) {
	case *record.ThreadMap:
		r.threads = rec.Threads
	case *record.CPUMap:
		r.cpus = slices.Sorted(slices.Values(rec.CPUs))
	case *record.StatConfig:
		r.configure(rec.Terms)
	case *record.EventType:
		if rec.Config == noteConfig {
			err = r.takeNote(rec.Name)
		}
	case *record.Stat:
		err = r.takeStat(*rec)
	case *record.StatRound:
		return rec, nil
	}
	return nil, err
}

func (r *Reader) configure(terms []record.StatTerm) {
	for _, term := range terms {
		switch term.Tag {
		case termSplit:
			r.mode = term.Value
		case termInterval:
			r.Settings.Interval = time.Duration(uint32(term.Value)) * time.Millisecond
		case termScale:
			r.Settings.NoScale = term.Value == 0
		}
	}
}

// split returns the recorded split. Releases of perf differ in their numbers from 4 up, so the
// target decides: only threads can be split by thread, and only CPUs in any other way.
func (r *Reader) split() result.Split {
	split := splitModes[min(r.mode, uint64(len(splitModes)-1))]
	switch {
	case split == result.Whole:
		return split
	case len(r.threads) > 0 && r.threads[0].TID != perf.Any && split != result.PerCPU:
		return result.PerThread
	case split == result.PerThread:
		return result.PerCore
	}
	return split
}

func (r *Reader) event(id uint64) (*eventState, error) {
	index, known := r.file.Layout().Event(id)
	if !known {
		return nil, fmt.Errorf("the recording is damaged: it has counts of id %d, which no event has", id)
	}
	if index >= len(r.events) {
		for _, e := range r.file.Events()[len(r.events):] {
			r.events = append(r.events, eventState{Event: e, at: map[[2]uint32]int{}})
		}
	}
	return &r.events[index], nil
}

func (r *Reader) takeNote(text string) error {
	var n note
	if err := json.Unmarshal([]byte(text), &n); err != nil {
		return fmt.Errorf("the recording has a damaged note: %w", err)
	}
	r.round = cmp.Or(n.Round, r.round)
	if n.Event == nil {
		return nil
	}
	e, err := r.event(n.Event.ID)
	if err == nil {
		e.note = n.Event
	}
	return err
}

func (r *Reader) takeStat(stat record.Stat) error {
	e, err := r.event(stat.ID)
	if err != nil {
		return err
	}
	if uint64(stat.Thread) >= uint64(len(r.threads)) || len(r.cpus) == 0 {
		return errors.New("the recording is damaged: it has counts of a thread or CPU that it does not list")
	}
	place := [2]uint32{stat.CPU, stat.Thread}
	if i, found := e.at[place]; found {
		e.stats[i] = stat
	} else {
		e.at[place] = len(e.stats)
		e.stats = append(e.stats, stat)
	}
	return nil
}

func (r *Reader) endRound(end *record.StatRound) Round {
	r.Settings.Split = r.split()
	round := Round{At: time.Duration(end.Time), Final: end.Kind == roundFinal}
	round.Span = round.At
	if r.round != nil {
		round.Span, round.Usage = r.round.Span, r.round.Usage
	}
	for i := range r.events {
		round.Counts = append(round.Counts, r.count(&r.events[i]))
	}
	return round
}

func (r *Reader) count(e *eventState) counting.Count {
	var c counting.Count
	c.Spec = record.Spec{Name: e.Name, Attr: e.Attr, Member: e.Member, Unit: e.Unit, Scale: e.Scale}
	c.Source = counting.SourcePlain
	if e.Name == "duration_time" {
		c.Spec.Tool = record.ToolDuration
		c.Source = counting.SourceTool
	}
	if len(e.stats) == 0 {
		c.Err = errors.ErrUnsupported
	}
	c.Readings = r.readings(e)
	if n := e.note; n != nil {
		n.apply(&c)
	}
	return c
}

// readings finds the place of each count. Perf gives a CPU by its number; before 5.17 it gave an index.
func (r *Reader) readings(e *eventState) []perf.Reading {
	cpus := r.cpus
	if e.CPUs != nil && !slices.Contains(cpus, perf.Any) {
		cpus = slices.Sorted(slices.Values(e.CPUs))
	}
	indexed := slices.ContainsFunc(e.stats, func(s record.Stat) bool {
		_, listed := slices.BinarySearch(cpus, int(int32(s.CPU)))
		return !listed
	})
	readings := make([]perf.Reading, len(e.stats))
	for i, s := range e.stats {
		reading := &readings[i]
		reading.CPU, reading.Thread = int(int32(s.CPU)), perf.Any
		if indexed && uint64(s.CPU) < uint64(len(cpus)) {
			reading.CPU = cpus[s.CPU]
		}
		if int(s.Thread) < len(r.threads) { // A later map may be shorter.
			reading.Thread = int(r.threads[s.Thread].TID)
		}
		reading.Count = perf.Count{Value: s.Count, Enabled: s.Enabled, Running: s.Running}
	}
	return readings
}

func (n *eventNote) apply(c *counting.Count) {
	c.Source = n.Source
	c.Program = result.Program{ID: n.ProgramID, Name: n.ProgramName}
	c.AtLeast = n.AtLeast
	c.Inexact = n.Inexact
	c.Missed = record.Loss{ProbeMissed: n.ProbeMissed, RecursionMissed: n.RecursionMissed}
	c.Spec.PMU = n.PMU
	c.Spec.Cgroup = n.Cgroup
	c.Spec.Tool = n.Tool
	c.Spec.PerPackage = n.PerPackage
	c.Spec.Snapshot = n.Level
	if n.Probe {
		c.Spec.Probe = new(record.Probe)
	}
	if n.Uncounted != "" {
		c.Err = errors.New(n.Uncounted)
	}
}
