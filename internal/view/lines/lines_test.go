package lines_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/internal/view/lines"
)

// format prints one sample, given the values of -F.
func format(o lines.Options, comm string, choices ...string) (string, error) {
	for _, choice := range choices {
		if err := o.Choice.Add(choice); err != nil {
			return "", err
		}
	}
	clock := synthetic.Clock(0)
	event, err := o.Event(&clock, 0)
	if err != nil {
		return "", err
	}
	const time = 12_000_345_678
	entry := lines.Entry{Event: event, Comm: comm, PID: 7, TID: 8, CPU: 3, Time: time, Shown: time, Period: 250}
	return string(o.Formatter().Append(nil, &entry)), nil
}

func TestChosenFields(t *testing.T) {
	for choices, want := range map[string]string{
		"comm,pid,tid,cpu,time,period,event": "app 7/8 [003] 12.000345: 250 cpu-clock:",
		"PERIOD,,comm":                       "app 250",
		"comm,tid -comm,+cpu":                "8 [003]",
		"comm hw:tid":                        "app",
		"comm sw:tid":                        "8",
	} {
		got, err := format(lines.Options{}, "app", strings.Fields(choices)...)
		if err != nil || strings.Join(strings.Fields(got), " ") != want {
			t.Errorf("%s: %q, %v", choices, got, err)
		}
	}
	if got, _ := format(lines.Options{Nanoseconds: true}, "app", "time"); !strings.Contains(got, " 12.000345678:") {
		t.Errorf("with nanoseconds: %q", got)
	}
}

func TestRefusedFields(t *testing.T) {
	for choice, want := range map[string]string{
		"colour":    "there is no field",
		"insn":      "lacks perf's field insn",
		"comm,+tid": "cannot be mixed",
		"sw:trace":  "only tracepoints",
		"addr":      "Record with -d",
		"ip,symoff": "add the field sym",
		"tod":       "Record with -k mono",
	} {
		if _, err := format(lines.Options{}, "app", choice); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", choice, err)
		}
	}
}

func TestACommandStaysText(t *testing.T) {
	const comm = "a\"\n\x1b[2J"
	text, err := format(lines.Options{}, comm, "comm")
	if err != nil || strings.Count(text, "\n") != 1 || strings.Contains(text, "\x1b") {
		t.Errorf("as text: %q, %v", text, err)
	}
	text, err = format(lines.Options{JSON: true}, comm, "comm,period")
	if err != nil {
		t.Fatal(err)
	}
	var got struct {
		Type, Comm string
		Period     int
	}
	err = json.Unmarshal([]byte(text), &got)
	if err != nil || got.Type != "sample" || got.Comm != comm || got.Period != 250 {
		t.Errorf("as JSON: %q, %v", text, err)
	}
}
