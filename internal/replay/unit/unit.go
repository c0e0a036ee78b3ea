// Package unit says what a weight counts, so that no view has to guess.
package unit

import "github.com/sideband-perf/sideband/record"

// Unit is what a weight counts.
type Unit uint8

// The units.
const (
	Events Unit = iota
	Nanoseconds
	Bytes
)

// Of returns the unit of an event's periods.
func Of(attr *record.Attr) Unit {
	clock := attr.Config == record.SoftwareCPUClock || attr.Config == record.SoftwareTaskClock
	if attr.Type == record.PMUSoftware && clock {
		return Nanoseconds
	}
	return Events
}

// String returns the unit's name in pprof.
func (u Unit) String() string {
	switch u {
	case Nanoseconds:
		return "nanoseconds"
	case Bytes:
		return "bytes"
	}
	return "count"
}
