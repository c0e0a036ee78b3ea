package replay

import "github.com/sideband-perf/sideband/record"

// IsMonotonic reports whether an event is timed by CLOCK_MONOTONIC, as the code of JITs is.
func IsMonotonic(attr *record.Attr) bool {
	const clockMonotonic = 1
	return attr.Flags&record.FlagUseClockID != 0 && attr.ClockID == clockMonotonic
}

// AnyMonotonic reports whether some of the events are.
func AnyMonotonic(attrs []record.Attr) bool {
	for i := range attrs {
		if IsMonotonic(&attrs[i]) {
			return true
		}
	}
	return false
}
