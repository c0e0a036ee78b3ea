package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// python measures how much a Python program slows down while it is sampled.
func (b *bench) python() error {
	if os.Geteuid() != 0 {
		fmt.Println("\nThe cost of reading Python's frames is not measured: that needs root.")
		return nil
	}
	spy, err := exec.LookPath("py-spy")
	if err != nil { // .ci/run installs it here.
		folder := cmp.Or(os.Getenv("SIDEBAND_TEST_PYTHONS"), "/var/tmp/sideband-pythons-0")
		spy, err = exec.LookPath(filepath.Join(folder, "py-spy", "bin", "py-spy"))
	}
	if err != nil {
		return fmt.Errorf("%w: install conda-forge's py-spy", err)
	}
	program, err := filepath.Abs(filepath.Join("tools", "bench", "workloads", "render.py"))
	if err != nil {
		return err
	}
	tools := [...][]string{
		{"env"},
		{b.sideband, "record", "-F", "999", "--call-graph", "unwind", "-o", "python.data", "--"},
		{spy, "record", "-r", "999", "-f", "raw", "-o", "python.folded", "--"},
	}
	// The tools take turns, so that a noisy spell falls on all alike.
	var times [len(tools)][]float64
	for range 7 {
		for i, tool := range tools {
			out, err := b.command(tool[0], slices.Concat(tool[1:], []string{"/usr/bin/python3", program})...).CombinedOutput()
			// Py-spy can fail as it waits for a child that has ended, so only the program's own line counts.
			_, rest, _ := strings.Cut(string(out), "seconds: ")
			line, _, _ := strings.Cut(rest, "\n")
			seconds, parseErr := strconv.ParseFloat(line, 64)
			if parseErr != nil {
				return fmt.Errorf("%s: %w\n%s", tool[0], cmp.Or(err, parseErr), out)
			}
			times[i] = append(times[i], seconds)
		}
	}
	bare := slices.Min(times[0])
	ours, theirs := 100*(slices.Min(times[1])/bare-1), 100*(slices.Min(times[2])/bare-1)
	fmt.Printf("\n%-42s %21s %21s\n", fmt.Sprintf("A Python program of %.1f s, at 999 Hz", bare), "py-spy", "sideband")
	fmt.Printf("  %-40s %20.1f%% %20.1f%%  %s; %s\n", "slows down by", theirs, ours,
		b.verdict("at most 3%", ours <= 3), b.verdict("no more", ours <= theirs))
	return nil
}
