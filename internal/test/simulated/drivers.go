package simulated

import (
	"math"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/record"
)

// These are written out here, and not shared with the product, so that a mistake there is not repeated.
const (
	slotsCode      = 0x400
	firstShareCode = 0x8000
	lastShareCode  = 0x8700

	filters = record.FlagExcludeUser | record.FlagExcludeKernel | record.FlagExcludeHypervisor |
		record.FlagExcludeIdle | record.FlagExcludeHost | record.FlagExcludeGuest
)

// genericCodes gives each driver's own codes for the generic hardware events.
var genericCodes = [...]map[uint64]uint64{
	IntelCore: {0: 0x3c, 1: 0xc0, 2: 0x4f2e, 3: 0x412e, 4: 0xc4, 5: 0xc5, 9: 0x300},
	AMDCore:   {0: 0x76, 1: 0xc0, 2: 0xff60, 3: 0x0964, 4: 0xc2, 5: 0xc3},
	ArmCore:   {0: 0x11, 1: 0x08, 2: 0x04, 3: 0x03, 5: 0x10},
}

// An event is an open descriptor.
type event struct {
	attr     record.Attr
	pid, cpu int
	unit     *Unit  // nil for a software event
	code     uint64 // the unit's own
	leader   *event
	group    []*event // of a leader, itself first
	id       uint64
	reads    uint64
}

// resolve finds the unit of an event, as perf_init_event does.
func (m *Machine) resolve(e *event) error {
	kind := uint32(e.attr.Type)
	e.code = e.attr.Config
	generic := e.attr.Type == record.PMUHardware
	if generic {
		kind = uint32(e.code >> 32)
		e.code &= math.MaxUint32
		if kind != 0 && m.NoExtendedTypes {
			return unix.ENOENT
		}
	}
	for i := range m.Units {
		u := &m.Units[i]
		anyCore := generic && kind == 0 || e.attr.Type == record.PMURaw && u.Driver == ArmCore
		onCPU := !u.isCore() || e.cpu < 0 || u.CPUs == nil || slices.Contains(u.CPUs, e.cpu)
		if !onCPU || u.Type != kind && (!anyCore || !u.isCore()) {
			continue
		}
		e.unit = u
		if generic {
			if e.code = genericCodes[u.Driver][e.code]; e.code == 0 {
				return unix.ENOENT
			}
		}
		return nil
	}
	return unix.ENOENT
}

// admit applies the rules of the event's driver.
func (e *event) admit() error {
	samples := e.attr.SamplePeriod != 0
	filtered := e.attr.Flags&filters != 0
	invalid := false
	switch e.unit.Driver {
	case IntelCore:
		leader := e.leader
		invalid = e.isShare() && (samples || leader.code != slotsCode || leader.attr.SamplePeriod != 0)
	case AMDCore:
		if e.attr.Precise > 2 || e.attr.Precise > 0 && e.code != 0x76 && e.code != 0xc1 {
			return unix.EOPNOTSUPP
		}
		invalid = e.attr.Precise > 0 && filtered
	case Uncore:
		invalid = e.cpu < 0 || e.pid >= 0 || samples || filtered
	case FreeRunning:
		invalid = samples || filtered
	case IBS:
		invalid = filtered
	case ArmCore, Trace:
	}
	group := append(slices.Clone(e.leader.group), e)
	otherUnit := func(o *event) bool { return o.unit != nil && o.unit != e.unit && o.unit.Driver != FreeRunning }
	if invalid || e.unit.Driver != FreeRunning && slices.ContainsFunc(group, otherUnit) || !fits(group, e.unit) {
		return unix.EINVAL
	}
	return nil
}

func (e *event) isShare() bool {
	return e.code >= firstShareCode && e.code <= lastShareCode && e.code&0xff == 0 && e.unit.hasSlots()
}

func (u *Unit) hasSlots() bool { return strings.Contains(u.Files, "events/slots") }

// fits reports whether a unit has counters for its events of a group.
func fits(group []*event, u *Unit) bool {
	var fixed []uint64
	switch u.Driver {
	case IntelCore:
		fixed = []uint64{0x3c, 0xc0, 0x300, slotsCode}
	case ArmCore:
		fixed = []uint64{0x11}
	case AMDCore, Uncore:
	default:
		return true
	}
	general := 0
	var shares []uint64
	for _, e := range group {
		switch i := slices.Index(fixed, e.code); {
		case e.unit != u:
		case e.isShare() && slices.Contains(shares, e.code):
			return false
		case e.isShare():
			shares = append(shares, e.code)
		case i >= 0:
			fixed = slices.Delete(fixed, i, i+1)
		default:
			general++
		}
	}
	return general <= u.Counters
}

// runs reports whether a group ever gets its counters. The kernel admits a group as if no other event existed.
func (m *Machine) runs(leader *event) bool {
	for _, e := range leader.group {
		if m.Watchdog && e.unit != nil && e.unit.isCore() {
			watchdog := &event{unit: e.unit, code: genericCodes[e.unit.Driver][record.HardwareCycles]}
			return fits(append(slices.Clone(leader.group), watchdog), e.unit)
		}
	}
	return true
}
