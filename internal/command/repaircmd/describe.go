package repaircmd

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/capture/repair"
	"github.com/sideband-perf/sideband/perfdata"
)

// lines is a list under a heading.
type lines []string

func (l *lines) addIf(wanted bool, format string, args ...any) {
	if wanted {
		*l = append(*l, fmt.Sprintf(format, args...))
	}
}

func (l lines) under(heading string) string {
	if len(l) == 0 {
		l = lines{"nothing"}
	}
	return fmt.Sprintf("\n%-9s%s", heading+":", strings.Join(l, "\n         "))
}

func describe(path string, result repair.Result, r *perfdata.Reader) string {
	kept := lines{fmt.Sprintf("records: %d; samples among them: %d; BPF programs: %d",
		result.Records, result.Samples, result.Programs)}
	kept.addIf(result.Formats == repair.Borrowed,
		"tracepoint names and formats are the running kernel's, which lies at the recorded address")
	return "Wrote " + path + lines(r.Warnings()).under("Noticed") + kept.under("Kept") +
		dropped(result, r.Info()).under("Dropped") + unknown(result).under("Unknown")
}

func dropped(result repair.Result, info perfdata.Info) (l lines) {
	l.addIf(result.Damage != nil && result.Unread > 0,
		"the last %d bytes of records, from the damage %v", result.Unread, result.Damage)
	l.addIf(result.Damage != nil && result.Unread <= 0, "everything from the damage on: %v", result.Damage)
	l.addIf(result.Damage == nil && result.Incomplete, "the last record, if it was incomplete")
	l.addIf(result.Broken > 0, "records that are damaged, or belong to no event: %d", result.Broken)
	for _, kind := range slices.Sorted(maps.Keys(result.Foreign)) {
		l.addIf(true, "%v records, which perf 6.1 could not read in this file: %d", kind, result.Foreign[kind])
	}
	others := info.UnknownRecords + info.UnknownFeatures + info.UnknownNotes
	l.addIf(others > 0, "records, header features and notes of unknown kinds: %d", others)
	return l
}

func unknown(result repair.Result) (l lines) {
	l.addIf(result.Incomplete, "how much is missing at the end, and how many samples were lost in all")
	l.addIf(result.NoHost, "the machine, its kernel and the command line")
	l.addIf(result.Formats == repair.Placeholders,
		"the tracepoints' fields. To recover them, repair as root on the recorded machine, before it reboots")
	l.addIf(result.Unidentified > 0,
		"the build ids of mapped files (%d), so one that has changed since gives wrong names", result.Unidentified)
	l.addIf(result.NewAttrs, "whether your perf reads it: an event has settings that are newer than perf 6.1")
	return l
}
