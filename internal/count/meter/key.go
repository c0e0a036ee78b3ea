//go:build linux

package meter

import (
	"encoding/binary"
	"os"

	"github.com/sideband-perf/sideband/record"
)

// Counting returns the part of attr that decides what is counted.
func Counting(attr record.Attr) record.Attr {
	const selecting = record.FlagPinned | record.FlagExclusive | record.FlagExcludeUser | record.FlagExcludeKernel |
		record.FlagExcludeHypervisor | record.FlagExcludeIdle | record.FlagExcludeHost | record.FlagExcludeGuest
	return record.Attr{
		Type:           attr.Type,
		Flags:          attr.Flags & selecting,
		BreakpointType: attr.BreakpointType,
		Config:         attr.Config,
		Config1:        attr.Config1,
		Config2:        attr.Config2,
		Config3:        attr.Config3,
		Config4:        attr.Config4,
	}
}

// registryKeys returns the keys under which perf would look for the event: its attr as
// perf's parser leaves it. Versions of perf disagree on the default of exclude_guest, so
// where that bit changes nothing there are two.
func registryKeys(attr record.Attr, size int) ([][]byte, error) {
	if attr.Type == record.PMUTracepoint {
		attr.SamplePeriod = 1
		attr.SampleType = record.SampleRaw | record.SampleTime | record.SampleCPU | record.SamplePeriod
	}
	key, err := attr.Append(nil, binary.NativeEndian, size)
	if err != nil || guestsMatter(attr) {
		return [][]byte{key}, err
	}
	attr.Flags ^= record.FlagExcludeGuest
	other, err := attr.Append(nil, binary.NativeEndian, size)
	return [][]byte{key, other}, err
}

func guestsMatter(attr record.Attr) bool {
	if attr.Type == record.PMUSoftware || attr.Type == record.PMUTracepoint {
		return false
	}
	_, err := os.Stat("/sys/class/misc/kvm")
	return !os.IsNotExist(err)
}
