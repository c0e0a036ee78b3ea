//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

// peerPage lists each test that sideband fails, with the cause.
const peerPage = "docs/reference/perf.md"

// peerExcused are the tests that perf may pass where sideband does not, each with the reason.
var peerExcused = map[string]string{
	"script.sh":             "runs Python inside perf",
	"test_task_analyzer.sh": "runs Python inside perf",
}

// peerOutcomes returns the outcome of each TOOL:TEST in the output of peer/run.sh.
func peerOutcomes(log string) map[string]string {
	outcomes := map[string]string{}
	for line := range strings.Lines(log) {
		var run string
		var status int
		if _, err := fmt.Sscanf(line, "peer: end %s %d", &run, &status); err != nil {
			continue
		}
		switch status {
		case 0:
			outcomes[run] = "pass"
		case 2:
			outcomes[run] = "skip"
		default:
			outcomes[run] = "FAIL"
		}
	}
	return outcomes
}

// comparePeer prints both tools' outcomes. It fails if perf does better, or if the page lacks a failure of ours.
func comparePeer(w io.Writer, tests []string, log, page string) error {
	outcomes := peerOutcomes(log)
	totals := map[string]int{}
	var errs []error
	fmt.Fprintf(w, "%-36s %-9s %s\n", "", "sideband", "perf")
	for _, test := range tests {
		ours, theirs := outcomes["sideband:"+test], outcomes["perf:"+test]
		fmt.Fprintf(w, "%-36s %-9s %-5s %s\n", test, ours, theirs, peerExcused[test])
		totals["sideband "+ours]++
		totals["perf "+theirs]++
		switch {
		case ours == "" || theirs == "":
			errs = append(errs, fmt.Errorf("%s did not end", test))
		case theirs == "pass" && ours != "pass" && peerExcused[test] == "":
			errs = append(errs, fmt.Errorf("%s passes only with perf", test))
		case ours == "FAIL" && !strings.Contains(page, "`"+test+"`"):
			errs = append(errs, fmt.Errorf("%s fails, and %s does not say why", test, peerPage))
		}
	}
	for _, tool := range peerTools {
		fmt.Fprintf(w, "%s: %d passed, %d skipped, %d failed\n",
			tool, totals[tool+" pass"], totals[tool+" skip"], totals[tool+" FAIL"])
	}
	return errors.Join(errs...)
}
