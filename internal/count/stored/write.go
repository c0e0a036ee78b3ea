package stored

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Writer writes the rounds of one run. Set its fields, and call Write for each round and then Close.
type Writer struct {
	To       io.Writer
	Options  perfdata.Options
	Header   perfdata.Header
	Settings Settings
	Rules    counting.Rules // for the names of threads and cgroups

	file    *perfdata.Writer // nil before the first round, which says how the events were opened
	cpus    []int
	threads map[int]uint32 // indexes into the thread map
	notes   []eventNote    // the latest of each event
}

// eventID returns the id that the file gives to all the descriptors of an event.
func eventID(index int) uint64 { return uint64(index) + 1 }

// Write adds a round, and flushes it.
func (w *Writer) Write(round Round) error {
	if w.file == nil {
		if err := w.begin(round.Counts); err != nil {
			return err
		}
	}
	for i, c := range round.Counts {
		if err := w.writeCount(i, round.WithTool(c)); err != nil {
			return err
		}
	}
	if err := w.writeNote(note{Round: &roundNote{Span: round.Span, Usage: round.Usage}}); err != nil {
		return err
	}
	end := &record.StatRound{Kind: roundInterval, Time: uint64(round.At)}
	if round.Final {
		end.Kind = roundFinal
	}
	if err := w.file.WriteRecord(end); err != nil {
		return err
	}
	return w.file.Flush()
}

// Close finishes the recording, if it has a round. It does not close the destination.
func (w *Writer) Close() error {
	if w.file == nil {
		return nil
	}
	return w.file.Close()
}

func (w *Writer) begin(counts []counting.Count) (err error) {
	threads := w.choosePlaces(counts)
	events := make([]perfdata.Event, len(counts))
	for i, c := range counts {
		events[i] = w.describe(c.Spec, eventID(i))
	}
	if len(events) == 0 {
		return errors.New("there is no event to record")
	}
	w.Header.Stat = true
	if w.file, err = perfdata.NewWriter(w.To, events, w.Header, w.Options); err != nil {
		return err
	}
	w.notes = make([]eventNote, len(counts))
	if err := w.file.WriteRecord(threads); err != nil {
		return fmt.Errorf("cannot list %d threads: %w", len(threads.Threads), err)
	}
	if err := w.file.WriteRecord(&record.CPUMap{CPUs: w.cpus}); err != nil {
		return err
	}
	return w.file.WriteRecord(w.Settings.record())
}

func (w *Writer) describe(spec record.Spec, id uint64) perfdata.Event {
	attr := spec.Attr
	if spec.Tool != record.ToolNone {
		attr = record.Attr{Type: record.PMUSoftware, Config: record.SoftwareDummy}
	}
	attr.SampleType = record.SampleIdentifier
	if w.Options.Pipe { // Perf script would look for samples in it.
		attr.SampleType = 0
	}
	attr.ReadFormat = record.FormatEnabled | record.FormatRunning
	return perfdata.Event{
		Name: spec.Name, Attr: attr, IDs: []uint64{id},
		Member: spec.Member, Group: spec.Group, Unit: spec.Unit, Scale: spec.Scale,
	}
}

func (s Settings) record() *record.StatConfig {
	mode := slices.Index(splitModes, s.Split)
	if mode < 0 { // Perf 6.1 has no caches or clusters.
		mode = slices.Index(splitModes, result.Whole)
	}
	scale := uint64(1)
	if s.NoScale {
		scale = 0
	}
	return &record.StatConfig{Terms: []record.StatTerm{
		{Tag: termSplit, Value: uint64(mode)},
		{Tag: termInterval, Value: uint64(s.Interval / time.Millisecond)},
		{Tag: termScale, Value: scale},
	}}
}

// choosePlaces finds the CPUs and threads, and returns the map of the threads.
func (w *Writer) choosePlaces(counts []counting.Count) *record.ThreadMap {
	threads := new(record.ThreadMap)
	w.threads = map[int]uint32{}
	cpus := map[int]bool{}
	for _, c := range counts {
		for _, reading := range c.Readings {
			cpus[reading.CPU] = true
			if _, listed := w.threads[reading.Thread]; listed || reading.Thread == perf.Any {
				continue
			}
			w.threads[reading.Thread] = uint32(len(threads.Threads))
			thread := record.Thread{TID: int32(reading.Thread), Name: w.Rules.Places.ThreadName(reading.Thread)}
			threads.Threads = append(threads.Threads, thread)
		}
	}
	// Threads that are followed anywhere have no CPUs, whatever other events have.
	if len(threads.Threads) == 0 || !cpus[perf.Any] {
		delete(cpus, perf.Any)
		for cpu := range cpus {
			w.cpus = append(w.cpus, cpu)
		}
		slices.Sort(w.cpus)
	}
	if len(w.cpus) == 0 {
		w.cpus = []int{perf.Any}
	}
	if len(threads.Threads) == 0 {
		threads.Threads = []record.Thread{{TID: perf.Any}}
	}
	return threads
}

func (w *Writer) writeCount(index int, c counting.Count) error {
	n := w.noteOf(eventID(index), c)
	if n != w.notes[index] {
		w.notes[index] = n
		if err := w.writeNote(note{Event: &n}); err != nil {
			return err
		}
	}
	switch {
	case errors.Is(c.Err, errors.ErrUnsupported): // Perf leaves it out too.
		return nil
	case c.Err != nil: // Perf shows a counter that never ran as not counted.
		c.Readings = []perf.Reading{{CPU: perf.Any, Thread: perf.Any}}
	}
	for _, stat := range w.stats(n.ID, c.Readings) {
		if err := w.file.WriteRecord(&stat); err != nil {
			return err
		}
	}
	return nil
}

// stats returns a record for each place. A reading of a CPU or thread that the maps lack is added to their first.
func (w *Writer) stats(id uint64, readings []perf.Reading) (stats []record.Stat) {
	at := map[record.Stat]int{}
	for _, reading := range readings {
		cpu, _ := slices.BinarySearch(w.cpus, reading.CPU)
		if cpu == len(w.cpus) {
			cpu = 0
		}
		place := record.Stat{ID: id, CPU: uint32(w.cpus[cpu]), Thread: w.threads[reading.Thread]}
		if _, found := at[place]; !found {
			at[place] = len(stats)
			stats = append(stats, place)
		}
		stat := &stats[at[place]]
		stat.Count += reading.Value
		stat.Enabled += reading.Enabled
		stat.Running += reading.Running
	}
	return stats
}

func (w *Writer) noteOf(id uint64, c counting.Count) eventNote {
	n := eventNote{
		ID:              id,
		Source:          c.Source,
		PMU:             c.Spec.PMU,
		Cgroup:          cmp.Or(w.Rules.CgroupNames[c.Spec.Cgroup], c.Spec.Cgroup),
		ProgramID:       c.Program.ID,
		ProgramName:     c.Program.Name,
		Tool:            c.Spec.Tool,
		PerPackage:      c.Spec.PerPackage,
		Level:           c.Spec.Snapshot,
		Probe:           c.Spec.Probe != nil,
		AtLeast:         c.AtLeast,
		Inexact:         c.Inexact,
		ProbeMissed:     c.Missed.ProbeMissed,
		RecursionMissed: c.Missed.RecursionMissed,
	}
	if c.Err != nil && !errors.Is(c.Err, errors.ErrUnsupported) {
		n.Uncounted, _, _ = strings.Cut(c.Err.Error(), "\n")
	}
	return n
}

func (w *Writer) writeNote(n note) error {
	rec, err := n.record()
	if err != nil {
		return err
	}
	return w.file.WriteRecord(rec)
}
