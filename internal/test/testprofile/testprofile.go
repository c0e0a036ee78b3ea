// Package testprofile writes recordings whose contents a test chooses.
package testprofile

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Hit is some samples of one stack. Each command is a thread.
type Hit struct {
	Comm    string
	Stack   []string // the outermost first
	Samples int
	Event   int    // 0 is cpu-clock and 1 is page-faults
	Period  uint64 // a million if 0
	Cut     bool   // the stack has a user frame beyond these, where its dump ran out
}

// Write writes the hits' samples a millisecond apart, and then the extra records. The
// functions are generated kernel code, so that their names need no file.
func Write(t testing.TB, hits []Hit, extra ...record.Record) string {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	path := filepath.Join(t.TempDir(), "perf.data")
	f, err := os.Create(path)
	check(err)
	w, err := perfdata.NewWriter(f, events(), perfdata.Header{}, perfdata.Options{})
	check(err)
	addresses := map[string]uint64{}
	threads := map[string]int32{}
	time := uint64(1e9)
	for _, h := range hits {
		if threads[h.Comm] == 0 {
			threads[h.Comm] = int32(len(threads)) + 1
			check(w.WriteRecord(&record.Comm{PID: 1, TID: threads[h.Comm], Name: h.Comm}))
		}
		s := record.Sample{Mode: record.ModeKernel, Callchain: []uint64{record.ContextKernel}}
		for _, name := range slices.Backward(h.Stack) {
			if addresses[name] == 0 {
				addresses[name] = uint64(len(addresses)+1) << 12
				check(w.WriteRecord(&record.Ksymbol{Addr: addresses[name], Len: 64, Name: name}))
			}
			s.Callchain = append(s.Callchain, addresses[name]+8)
		}
		if h.Cut {
			s.Callchain = unwind.Mark(append(s.Callchain, record.ContextUser, 1), unwind.DumpTooSmall)
		}
		s.Event, s.ID = h.Event, uint64(h.Event)+1
		s.PID, s.TID = 1, threads[h.Comm]
		s.IP = s.Callchain[1]
		s.Period = h.Period
		if h.Period == 0 {
			s.Period = 1e6
		}
		for range h.Samples {
			s.Time = time
			time += 1e6
			check(w.WriteRecord(&s))
		}
	}
	for _, r := range extra {
		check(w.WriteRecord(r))
	}
	check(errors.Join(w.Close(), f.Close()))
	return path
}

func events() []perfdata.Event {
	clock := record.Attr{
		Type: record.PMUSoftware, SamplePeriod: 1000, Flags: record.FlagSampleIDAll | record.FlagFreq,
		SampleType: record.SampleIdentifier | record.SampleIP | record.SampleTID | record.SampleTime | record.SamplePeriod | record.SampleCallchain,
	}
	faults := clock
	faults.Config = record.SoftwarePageFaults
	return []perfdata.Event{{Name: "cpu-clock", Attr: clock, IDs: []uint64{1}}, {Name: "page-faults", Attr: faults, IDs: []uint64{2}}}
}

// Workload is a C program that runs for half a second, HEAVY times as long in heavy as in
// light. The loop of heavy is the inlined function stir.
const Workload = `#include <time.h>
#ifndef HEAVY
#define HEAVY 2
#endif
static volatile unsigned sink;
static inline __attribute__((always_inline)) void stir(int n) {
	while (n--) sink = sink * 48271 + 1; // <b>stirred</b>
}
__attribute__((noipa)) void heavy(void) { stir(HEAVY * 1000000); }
__attribute__((noipa)) void light(void) { for (int n = 1000000; n--;) sink = sink * 69621 + 1; }
__attribute__((noipa)) void outer(void) { heavy(); light(); sink++; }
int main(void) {
	while (clock() < CLOCKS_PER_SEC / 2) outer();
	return 0;
}
`
