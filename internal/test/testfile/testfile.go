// Package testfile makes a small recording with a little of everything, for tests to damage.
package testfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

const (
	// Rounds is how many rounds the recording has. Each has one sample in Function and one in a file.
	Rounds = 3
	// Function is that of a BPF program, which the thread named app runs.
	Function = "bpf_prog_0100000000000000_hot"

	code = 0xffffffffc0001000
)

// Forms returns the ways to store a recording, by name.
func Forms() map[string]perfdata.Options {
	return map[string]perfdata.Options{"file": {}, "file-z": {Compression: 1}, "pipe": {Pipe: true}}
}

func events() []perfdata.Event {
	attr := record.Attr{
		Type: record.PMUSoftware, SamplePeriod: 10, Flags: record.FlagSampleIDAll, ReadFormat: record.FormatID | record.FormatLost,
		SampleType: record.SampleIdentifier | record.SampleIP | record.SampleTID | record.SampleTime | record.SampleCPU | record.SampleCallchain,
	}
	dumps := attr
	dumps.Config, dumps.SampleType = record.SoftwareTaskClock, attr.SampleType|record.SampleStackUser
	return []perfdata.Event{{Name: "cpu-clock", Attr: attr, IDs: []uint64{1}}, {Name: "task-clock", Attr: dumps, IDs: []uint64{2}, Member: true}}
}

func opening() []record.Record {
	return []record.Record{
		&record.Comm{PID: 1, TID: 1, Name: "app"},
		&record.Mmap{Mode: record.ModeUser, PID: 1, TID: 1, Addr: 0x1000, Len: 0x1000, Path: "/app", BuildID: []byte("twenty bytes of id..")},
		&record.Fork{PID: 2, TID: 2, ParentPID: 1, ParentTID: 1},
		&record.Ksymbol{Addr: code, Len: 4, Kind: record.KsymbolBPF, Name: Function},
		&record.BPFEvent{Kind: record.BPFLoad, ProgramID: 7},
	}
}

func round(time uint64) []record.Record {
	return []record.Record{
		&record.Sample{
			Stamp: record.Stamp{ID: 1, PID: 1, TID: 1, Time: time}, Mode: record.ModeKernel, IP: code + 1,
			Callchain: []uint64{record.ContextKernel, code + 1, record.ContextUser, 0x1100},
		},
		&record.Sample{
			Stamp: record.Stamp{Event: 1, ID: 2, PID: 2, TID: 2, Time: time + 1}, Mode: record.ModeUser, IP: 0x1200,
			Callchain: []uint64{record.ContextUser, 0x1200, 0x1100},
		},
	}
}

// Small returns the recording.
func Small(t testing.TB, options perfdata.Options) []byte {
	t.Helper()
	check := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	f, err := os.Create(filepath.Join(t.TempDir(), "perf.data"))
	check(err)
	w, err := perfdata.NewWriter(f, events(), perfdata.Header{Hostname: "host", Arch: "x86_64", Version: "sideband"}, options)
	check(err)
	check(w.AddBPFProgram(record.BPFProgram{
		ID: 7, Name: "hot", Tag: [8]byte{1}, Lines: []record.BPFLine{{Addr: code, Line: 1}},
		Functions: []record.BPFFunction{{Addr: code, Code: []byte{0x90, 0x90, 0x90, 0xc3}, Tag: [8]byte{1}}},
	}))
	for _, r := range opening() {
		check(w.WriteRecord(r))
	}
	for i := range uint64(Rounds) {
		for _, r := range round(1e9 + i*1e6) {
			check(w.WriteRecord(r))
		}
		check(w.EndRound())
	}
	check(w.WriteRecord(&record.LostSamples{Stamp: record.Stamp{ID: 1}, Count: 2}), w.Close(), f.Close())
	data, err := os.ReadFile(f.Name())
	check(err)
	return data
}
