package recorder

import (
	"os"
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/record"
)

func TestCodeIsReportedOnce(t *testing.T) {
	symbol := func(addr uint64, name string, removed bool) record.Record {
		return &record.Ksymbol{Addr: addr, Name: name, Removed: removed}
	}
	event := func(kind record.BPFEventKind, id uint32, pid int) record.Record {
		return &record.BPFEvent{Stamp: record.Stamp{PID: int32(pid)}, Kind: kind, ProgramID: id}
	}
	c := codeTracker{symbols: map[symbolKey]bool{}, programs: map[uint32]bool{}}
	for _, described := range []record.Record{symbol(1, "f", false), symbol(2, "g", false), event(record.BPFLoad, 7, 0)} {
		c.described(described)
	}
	for _, step := range []struct {
		what   string
		record record.Record
		wanted bool
	}{
		{"another symbol at a described address", symbol(1, "e", false), true},
		{"a described symbol", symbol(1, "f", false), false},
		{"a removal", symbol(2, "g", true), true},
		{"the same symbol after its removal", symbol(2, "g", false), true},
		{"a described load", event(record.BPFLoad, 7, 0), false},
		{"its unload", event(record.BPFUnload, 7, 0), true},
		{"a new load", event(record.BPFLoad, 8, 0), true},
		{"the recorder's own load", event(record.BPFLoad, 9, os.Getpid()), false},
	} {
		if got := c.wanted(step.record); got != step.wanted {
			t.Errorf("%s: wanted is %v", step.what, got)
		}
	}
}

func TestRingSize(t *testing.T) {
	clock := record.Spec{Attr: record.Attr{Type: record.PMUSoftware}}
	tracepoint := record.Spec{Attr: record.Attr{Type: record.PMUTracepoint}}
	for _, c := range []struct {
		what        string
		sampling    Sampling
		specs       []record.Spec
		rings, want int
	}{
		{"the default", Sampling{}, []record.Spec{clock}, 2, 512 << 10},
		{"10 kHz with stacks", Sampling{Frequency: 10_000, CallGraph: true}, []record.Spec{clock}, 2, 2 << 20},
		{"100 kHz with stacks", Sampling{Frequency: 100_000, CallGraph: true}, []record.Spec{clock}, 2, 4 << 20},
		{"the same as a period", Sampling{Period: 10_000, CallGraph: true}, []record.Spec{clock}, 2, 4 << 20},
		{"many tracepoints", Sampling{}, slices.Repeat([]record.Spec{tracepoint}, 100), 2, 16 << 20},
		{"on many CPUs", Sampling{}, slices.Repeat([]record.Spec{tracepoint}, 100), 192, 1 << 20},
	} {
		specs, err := c.sampling.Apply(c.specs)
		if err != nil {
			t.Fatal(err)
		}
		if got := ringPages(specs, c.rings) * os.Getpagesize(); got != c.want {
			t.Errorf("%s: rings of %d bytes, want %d", c.what, got, c.want)
		}
	}
}

func TestDefaultDumpsFitTheRings(t *testing.T) {
	sampling := Sampling{CallGraph: true, StackMethod: Unwound}
	specs, err := sampling.Apply([]record.Spec{{Attr: record.Attr{Type: record.PMUSoftware}}})
	if err != nil {
		t.Fatal(err)
	}
	for ring, want := range map[int]uint32{4 << 20: 32768, 1 << 20: 16384, 512 << 10: 8192} {
		if fitted, _ := fitDumps(specs, ring); fitted[0].Attr.SampleStackUser != want {
			t.Errorf("rings of %d bytes get dumps of %d, want %d", ring, fitted[0].Attr.SampleStackUser, want)
		}
	}
}
