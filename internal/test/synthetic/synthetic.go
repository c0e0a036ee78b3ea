// Package synthetic makes recordings in memory, for direct tests of the engine and what is built on it.
package synthetic

import (
	"encoding/binary"
	"errors"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Recording is a source of the records that a test has added.
type Recording struct {
	// Err, if set, follows the records.
	Err error

	t      testing.TB
	layout *record.Layout
	events []perfdata.Event
	header perfdata.Header
	raws   []record.Raw
}

// Clock returns a cpu-clock event whose samples have call chains, and any other fields given.
func Clock(fields record.SampleType) perfdata.Event {
	const usual = record.SampleIdentifier | record.SampleIP | record.SampleTID | record.SampleTime |
		record.SampleCPU | record.SamplePeriod | record.SampleCallchain
	return perfdata.Event{Name: "cpu-clock", Attr: record.Attr{
		Type: record.PMUSoftware, SamplePeriod: 1000, SampleType: usual | fields, Flags: record.FlagSampleIDAll,
	}}
}

// Faults is like Clock, for page-faults.
func Faults(fields record.SampleType) perfdata.Event {
	e := Clock(fields)
	e.Name, e.Attr.Config = "page-faults", record.SoftwarePageFaults
	return e
}

// New returns an empty recording of events, by default one Clock. Their ids count from 1.
func New(t testing.TB, events ...perfdata.Event) *Recording {
	t.Helper()
	if len(events) == 0 {
		events = append(events, Clock(0))
	}
	r := &Recording{t: t, layout: record.NewLayout(binary.NativeEndian), events: events}
	for i := range events {
		events[i].IDs = []uint64{uint64(i) + 1}
		if err := r.layout.Add(events[i].Attr, events[i].IDs); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

// Add appends records.
func (r *Recording) Add(records ...record.Record) *Recording {
	r.t.Helper()
	for _, rec := range records {
		raw, err := r.layout.Encode(rec, nil)
		if err != nil {
			r.t.Fatal(err)
		}
		r.raws = append(r.raws, raw)
	}
	return r
}

// Round ends a round.
func (r *Recording) Round() *Recording { return r.Add(new(record.FinishedRound)) }

// Records yields what was added. It may be called again.
func (r *Recording) Records() iter.Seq2[record.Raw, error] {
	return func(yield func(record.Raw, error) bool) {
		for _, raw := range r.raws {
			if !yield(raw, nil) {
				return
			}
		}
		if r.Err != nil {
			yield(record.Raw{}, r.Err)
		}
	}
}

// Layout returns the layout of the records.
func (r *Recording) Layout() *record.Layout { return r.layout }

// Events returns the events.
func (r *Recording) Events() []perfdata.Event { return r.events }

// Header returns the header, which a test may fill in.
func (r *Recording) Header() *perfdata.Header { return &r.header }

// AllSymbols returns the header's symbols, which are all that there are.
func (r *Recording) AllSymbols() ([]perfdata.Symbols, bool) { return r.header.Symbols, true }

// FunctionSize is the size of each function of [Recording.Program].
const FunctionSize = 0x100

// Program maps a file in a process, and has the recording carry its symbols: the
// functions lie one after another from base on.
func (r *Recording) Program(pid int32, time, base uint64, path string, functions ...string) *Recording {
	r.t.Helper()
	id := []byte((path + "....................")[:20])
	note := perfdata.Symbols{Source: perfdata.FromFile, Path: path, BuildID: id}
	for i, name := range functions {
		start := uint64(i) * FunctionSize
		note.List = append(note.List, perfdata.Symbol{Name: name, Start: start, End: start + FunctionSize})
	}
	r.header.Symbols = append(r.header.Symbols, note)
	m := Map(pid, time, base, path)
	m.BuildID = id
	return r.Add(m)
}

// Map returns a mapping of one megabyte of code.
func Map(pid int32, time, base uint64, path string) *record.Mmap {
	return &record.Mmap{Stamp: stamp(pid, time), Mode: record.ModeUser, PID: pid, TID: pid, Addr: base, Len: 1 << 20, Path: path}
}

// Comm returns a new name for a process's first thread.
func Comm(pid int32, time uint64, name string) *record.Comm {
	return &record.Comm{Stamp: stamp(pid, time), PID: pid, TID: pid, Name: name}
}

// Fork returns the birth of a thread, or of a process if its ids are equal.
func Fork(parent, pid, tid int32, time uint64) *record.Fork {
	return &record.Fork{Stamp: stamp(parent, time), PID: pid, TID: tid, ParentPID: parent, ParentTID: parent, Time: time}
}

// Exit returns the end of a thread.
func Exit(pid, tid int32, time uint64) *record.Exit {
	return &record.Exit{Stamp: stamp(pid, time), PID: pid, TID: tid, Time: time}
}

// Sample returns a sample in user space of a process's first thread, with a period of 1000.
// The addresses are the sampled one, and then its callers.
func Sample(pid int32, time uint64, addresses ...uint64) *record.Sample {
	return &record.Sample{
		Stamp: stamp(pid, time), Mode: record.ModeUser, IP: addresses[0], Period: 1000,
		Callchain: slices.Concat([]uint64{record.ContextUser}, addresses),
	}
}

func stamp(pid int32, time uint64) record.Stamp { return record.Stamp{PID: pid, TID: pid, Time: time} }

// Warnings returns none: the recording is not damaged.
func (*Recording) Warnings() []string { return nil }

// Write stores the recording in a file, and returns its path.
func (r *Recording) Write() string {
	r.t.Helper()
	path := filepath.Join(r.t.TempDir(), "perf.data")
	file, err := os.Create(path)
	if err != nil {
		r.t.Fatal(err)
	}
	header := r.header
	header.Symbols = nil
	w, err := perfdata.NewWriter(file, r.events, header, perfdata.Options{})
	for _, note := range r.header.Symbols {
		err = errors.Join(err, w.AddSymbols(note))
	}
	for _, raw := range r.raws {
		err = errors.Join(err, w.WriteRaw(raw))
	}
	if err := errors.Join(err, w.Close(), file.Close()); err != nil {
		r.t.Fatal(err)
	}
	return path
}
