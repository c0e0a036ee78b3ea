package machines

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/simulated"
	"github.com/sideband-perf/sideband/record"
)

const memoryEvents = "\nevents/mem-loads event=0xcd,umask=0x1,ldlat=3\nevents/mem-stores event=0xcd,umask=0x2\n"

// expectAccesses runs mem record, which must open these events: each as type, config, config1 and whether it is precise.
func (b *bed) expectAccesses(flags string, want ...string) {
	b.t.Helper()
	b.run("mem record --no-bpf-event " + flags + " /bin/true")
	var got []string
	for _, o := range b.opened() {
		const fields = record.SampleAddr | record.SampleDataSource | record.SampleWeightStruct
		if a := o.Attr; a.Type != record.PMUSoftware && a.SampleType&fields == fields {
			got = append(got, fmt.Sprintf("%d %#x %d %t", a.Type, a.Config, a.Config1, a.Precise > 0))
		}
	}
	slices.Sort(got)
	if got = slices.Compact(got); !slices.Equal(got, want) {
		b.t.Errorf("%s: opened %q, want %q", flags, got, want)
	}
}

func TestMemRecordOnIntel(t *testing.T) {
	m := simulated.IntelHybrid()
	m.Units[0].Files += memoryEvents + "events/mem-loads-aux event=0x03,umask=0x82"
	m.Units[1].Files += "\nevents/mem-loads event=0xd0,umask=0x5,ldlat=3"
	b := boot(t, m)
	b.expectAccesses("", "10 0x5d0 30 true", "4 0x1cd 30 true", "4 0x2cd 0 true", "4 0x8203 0 true")

	m = simulated.IntelServer(8)
	m.Units[0].Files += memoryEvents
	b = boot(t, m)
	b.expectAccesses("-t Load --ldlat 64", "4 0x1cd 64 true")
	b.expectAccesses("-t store", "4 0x2cd 0 true")
	b.refuses("mem record -t fetch /bin/true", "load, store or both")
	b.refuses("mem record --ldlat 70000 /bin/true", "at most 65535")
	b.refuses("mem record -e cycles -t load /bin/true", "leave out --type")
}

func TestMemRecordOnOthers(t *testing.T) {
	b := boot(t, simulated.AMD(simulated.Zen4))
	b.expectAccesses("", "11 0x0 0 false")
	b.refuses("mem record -t load /bin/true", "every kind")
	boot(t, simulated.ArmServer()).refuses("mem record /bin/true", "no events for these memory accesses")
}
