package eventtable

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// askingVariable keeps a copy of this program that is installed as perf from asking itself.
const askingVariable = "SIDEBAND_ASKING_PERF"

func runPerf(perf string, args ...string) (stdout, stderr string) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	var out, messages strings.Builder
	cmd := exec.CommandContext(ctx, perf, args...)
	cmd.Env = append(os.Environ(), askingVariable+"=1", "PERF_CONFIG=/dev/null", "LC_ALL=C")
	cmd.Stdout = &out
	cmd.Stderr = &messages
	cmd.WaitDelay = time.Second
	_ = cmd.Run() // what it printed shows whether it worked
	return out.String(), messages.String()
}

// askPerf returns the table that is built into an installed perf, or an empty one.
func askPerf() *Table {
	perf, err := exec.LookPath("perf")
	if err != nil || os.Getenv(askingVariable) != "" {
		return &Table{}
	}
	listing, _ := runPerf(perf, "list", "-j", "pmu")
	f := &file{path: perf, text: []byte(listing)}
	if f.parse() == nil {
		metrics, _ := runPerf(perf, "list", "-j", "metrics")
		if more := (&file{path: perf, text: []byte(metrics)}); more.parse() == nil {
			f.metrics = more.metrics
		}
		// The events without a topic are those of sysfs.
		f.events = slices.DeleteFunc(f.events, func(e Event) bool { return e.Topic == "" })
	} else { // perf has JSON only since 6.2
		listing, _ = runPerf(perf, "list", "--details", "pmu")
		f = &file{path: perf, parsed: true, events: parseListing(listing)}
	}
	if len(f.events) == 0 {
		return &Table{}
	}
	return &Table{files: []*file{f}, perf: perf}
}

// parseListing reads perf's text, in which a topic's events each have a name, a description and an encoding.
func parseListing(listing string) []Event {
	var events []Event
	var event Event
	for line := range strings.Lines(listing) {
		text := strings.TrimSpace(line)
		indent := len(line) - len(strings.TrimLeft(line, " "))
		first, _, _ := strings.Cut(text, " ")
		switch {
		case text == "":
		case indent == 0:
			event.Topic = strings.TrimSuffix(text, ":")
		case indent == 2:
			event = Event{Name: first, Topic: event.Topic}
		case strings.HasSuffix(event.Description, "]") && strings.Count(first, "/") == 2:
			event.Description = strings.Trim(event.Description, " []")
			event.Unit, event.Terms = splitEncoding(first)
			events = append(events, event)
		default:
			event.Description += " " + text
		}
	}
	return events
}

// splitEncoding splits unit/terms/, and drops the period, which is no part of what is counted.
func splitEncoding(encoding string) (unit, terms string) {
	unit, terms, _ = strings.Cut(strings.TrimSuffix(strings.TrimSpace(encoding), "/"), "/")
	if unit == "cpu" || unit == "default_core" {
		unit = ""
	}
	kept := slices.DeleteFunc(strings.Split(terms, ","), func(term string) bool {
		return strings.HasPrefix(term, "period=") || strings.HasPrefix(term, "(null)=")
	})
	return unit, strings.Join(kept, ",")
}

// widen replaces terms that may be wider than 32 bits, which perf's listing cuts, with the attr that perf would open.
func widen(perf string, e *Event) error {
	isCore := e.Unit == "" || strings.HasPrefix(e.Unit, "cpu_")
	if isCore && !strings.Contains(e.Terms, "offcore_rsp") {
		return nil
	}
	name := e.Name
	if isCore && e.Unit != "" {
		name = e.Unit + "/" + name + "/"
	}
	_, messages := runPerf(perf, "stat", "-vv", "-e", name, "true")
	_, dump, found := strings.Cut(messages, "perf_event_attr:\n")
	if !found {
		return fmt.Errorf("%s lists %s, but does not show its encoding", perf, e.Name)
	}
	dump, _, _ = strings.Cut(dump, "---")
	terms := []string{"config=0"}
	for line := range strings.Lines(dump) {
		// A line is a name, or several in braces, and a value.
		words := strings.Fields(strings.ReplaceAll(line, "}", ""))
		for i, word := range words[:max(len(words)-1, 0)] {
			if word == "config" || word == "config1" || word == "config2" {
				terms = append(terms, word+"="+words[i+1])
			}
		}
	}
	e.Terms = strings.Join(terms, ",")
	return nil
}
