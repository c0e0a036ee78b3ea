//go:build linux

package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// A result is what go test -v printed about one run of a test.
type result struct {
	name    string // empty for output outside any test
	verdict string // PASS, FAIL or SKIP; empty if the test never ended
	output  []string
}

// A packageResult ends with a line such as "ok  <tab>path<tab>1.2s".
type packageResult struct {
	path, closing string
	tests         []*result
}

func parseResults(log string) []packageResult {
	var packages []packageResult
	current := &result{}
	tests := []*result{current}
	byName := map[string]*result{}
	for line := range strings.Lines(log) {
		words := append(strings.Fields(line), "", "", "")
		switch test := byName[words[2]]; {
		case strings.HasPrefix(line, "=== RUN "):
			current = &result{name: words[2]}
			tests = append(tests, current)
			byName[current.name] = current
		case strings.HasPrefix(line, "=== "):
			current = test
			if test == nil {
				current = tests[0]
			}
		case words[0] == "---" && test != nil:
			test.verdict = strings.TrimSuffix(words[1], ":")
			current = tests[0]
		case strings.HasPrefix(line, "ok  \t"), strings.HasPrefix(line, "FAIL\t"),
			strings.HasPrefix(line, "?   \t"), strings.HasPrefix(line, "guest: "):
			packages = append(packages, packageResult{words[1], line, tests})
			current = &result{}
			tests = []*result{current}
			byName = map[string]*result{}
		default:
			current.output = append(current.output, line)
		}
	}
	return append(packages, packageResult{tests: tests})
}

// writeBrief prints what go test would have printed without -v.
func writeBrief(w io.Writer, log string) {
	for _, p := range parseResults(log) {
		if !strings.HasPrefix(p.closing, "ok") {
			// Output outside the tests comes last, for it holds a panic's trace.
			for _, test := range slices.Concat(p.tests[1:], p.tests[:1]) {
				if test.verdict == "PASS" || test.verdict == "SKIP" {
					continue
				}
				if test.name != "" {
					fmt.Fprintf(w, "--- FAIL: %s\n", test.name)
				}
				fmt.Fprint(w, strings.Join(test.output, ""))
			}
		}
		fmt.Fprint(w, p.closing)
	}
}

func brief(w io.Writer, r io.Reader, logPath string) error {
	log, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	writeBrief(w, string(log))
	return os.WriteFile(logPath, log, 0o644)
}

// neverRun returns the tests that every log skipped or lacks, with their reasons, and the number of the others.
func neverRun(logs []string) (skipped map[string][]string, ran int) {
	skipped, done := map[string][]string{}, map[string]bool{}
	for _, log := range logs {
		for _, p := range parseResults(log) {
			for _, test := range p.tests[1:] {
				name := p.path + " " + test.name
				switch {
				case test.verdict != "SKIP":
					done[name] = true
				case strings.HasPrefix(test.name, "Fuzz") && strings.Contains(test.name, "/"):
					// A fuzz target may pass over a seed.
				case len(test.output) == 0:
					skipped[name] = append(skipped[name], "no reason given")
				default:
					skipped[name] = append(skipped[name], strings.TrimSpace(test.output[len(test.output)-1]))
				}
			}
		}
	}
	maps.DeleteFunc(skipped, func(name string, _ []string) bool { return done[name] })
	return skipped, len(done)
}

// checkSkips fails if a test ran nowhere, unless the corpus, which is not in the repository, is all that it lacked.
func checkSkips(w io.Writer, logPaths []string) error {
	var logs []string
	for _, path := range logPaths {
		log, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		logs = append(logs, string(log))
	}
	skipped, ran := neverRun(logs)
	unexcused := 0
	for _, name := range slices.Sorted(maps.Keys(skipped)) {
		reasons := slices.Compact(slices.Sorted(slices.Values(skipped[name])))
		if slices.ContainsFunc(reasons, func(r string) bool { return strings.HasSuffix(r, testenv.NoCorpus) }) {
			fmt.Fprintf(w, "not run without the corpus: %s\n", name)
			continue
		}
		unexcused++
		fmt.Fprintf(w, "SKIPPED EVERYWHERE: %s: %s\n", name, strings.Join(reasons, "; "))
	}
	fmt.Fprintf(w, "%d tests ran on at least one of %d kernels\n", ran, len(logs))
	if unexcused > 0 || ran == 0 {
		return fmt.Errorf("%d tests ran nowhere", unexcused)
	}
	return nil
}
