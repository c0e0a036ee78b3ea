//go:build releases

package promises

import (
	"os"
	"testing"

	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// writeRareRecords writes a recording of what takes special hardware or bad luck, so that its fields are printed.
func writeRareRecords(t *testing.T, path string) {
	attr := record.Attr{
		Type:           record.PMUSoftware,
		Config:         record.SoftwareBPFOutput,
		SamplePeriod:   1,
		Flags:          record.FlagSampleIDAll,
		SampleRegsUser: 1,
		SampleRegsIntr: 1,
		SampleType: record.SampleIdentifier | record.SampleIP | record.SampleTID | record.SampleTime |
			record.SampleCPU | record.SampleAddr | record.SamplePhysAddr | record.SampleDataSource |
			record.SampleDataPageSize | record.SampleCodePageSize | record.SampleRegsUser | record.SampleRegsIntr |
			record.SampleWeightStruct | record.SampleBranchStack | record.SampleRaw,
	}
	file, err := os.Create(path)
	check(t, err)
	defer file.Close()
	events := []perfdata.Event{{Name: "bpf-output", Attr: attr, IDs: []uint64{1}}}
	writer, err := perfdata.NewWriter(file, events, perfdata.Header{Arch: "x86_64"}, perfdata.Options{})
	check(t, err)
	for _, r := range rareRecords() {
		check(t, writer.WriteRecord(r))
	}
	check(t, writer.EndRound())

	atLeast := record.Figure{N: 2}
	writer.Header().Losses = []record.Loss{
		{Samples: 1, Lost: atLeast, Dropped: atLeast, ProbeMissed: atLeast, Throttled: atLeast, Overwritten: 1},
	}
	writer.Header().BPFCapture = &perfdata.BPFCapture{
		Method: "hook",
		Loaded: 1,
		Missed: []perfdata.MissedProgram{{ID: 7, Name: "brief", Reason: "it was unloaded"}},
	}
	check(t, writer.Close())
}

func rareRecords() []record.Record {
	const code = 0xffffffffc0001000
	stamp := record.Stamp{ID: 1, PID: 1, TID: 1, Time: 1e9}
	registers := record.Registers{ABI: 2, Values: []uint64{1}}
	return []record.Record{
		&record.Comm{Stamp: stamp, PID: 1, TID: 1, Name: "app"},
		&record.Fork{Stamp: stamp, PID: 2, TID: 2, ParentPID: 1, ParentTID: 1},
		&record.Mmap{Stamp: stamp, Mode: record.ModeUser, PID: 1, TID: 1, Addr: 0x1000, Len: 0x1000, Path: "/app"},
		&record.Ksymbol{Stamp: stamp, Addr: code, Len: 4, Kind: record.KsymbolBPF, Name: "bpf_prog_0100000000000000_f"},
		&record.BPFEvent{Stamp: stamp, Kind: record.BPFLoad, ProgramID: 7},
		&record.Cgroup{Stamp: stamp, CgroupID: 2, Path: "/group"},
		&record.Namespaces{Stamp: stamp, PID: 1, TID: 1, Links: make([]record.Namespace, 7)},
		&record.TextPoke{Stamp: stamp, Addr: code, Old: []byte{1}, New: []byte{2}},
		&record.Switch{Stamp: stamp, Out: true, CPUWide: true, OtherPID: 2, OtherTID: 2},
		&record.Lost{Stamp: stamp, ID: 1, Count: 5},
		&record.LostSamples{Stamp: stamp, Count: 2},
		&record.Sample{
			Stamp:        stamp,
			Mode:         record.ModeKernel,
			IP:           code,
			Addr:         0x1000,
			PhysAddr:     0x1000,
			Weight:       1<<32 | 1,
			DataPageSize: 4096,
			CodePageSize: 4096,
			UserRegs:     registers,
			IntrRegs:     registers,
			Raw:          []byte("text"),
			Branches:     []record.Branch{{From: code, To: code + 1, Flags: 1<<20 | 1<<4 | 1}},
		},
	}
}
