package recorder

import (
	"slices"

	"github.com/sideband-perf/sideband/perf"
)

// fallbackMessages words a list's fallbacks. An ordinary user on a virtual machine meets
// two at every run, so those share a line.
func fallbackMessages(fallbacks []perf.Fallback) []string {
	took := func(kind perf.FallbackKind) bool {
		return slices.ContainsFunc(fallbacks, func(f perf.Fallback) bool { return f.Kind == kind })
	}
	both := took(perf.FallbackClock) && took(perf.FallbackUserOnly)
	var messages []string
	for _, f := range fallbacks {
		switch {
		case both && f.Kind == perf.FallbackClock: // Only a task can fall back to user space, so this is its clock.
			messages = append(messages,
				"sampling task-clock, as there is no counter for cycles, and in user space only. For the fixes: sideband doctor")
		case both && f.Kind == perf.FallbackUserOnly:
		default:
			messages = append(messages, f.Message)
		}
	}
	return messages
}
