package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// java records a Java program that times its own work.
func (b *bench) java() error {
	source := filepath.Join("tools", "bench", "workloads", "Steady.java")
	if _, err := output(exec.Command("javac", "-d", b.dir, source)); err != nil {
		return fmt.Errorf("needs JDK 17, 21 or 25: %w", err)
	}
	program := []string{"java", "-cp", b.dir, "Steady"}
	record := []string{b.sideband, "record", "-e", "cpu-clock", "-F", "999", "--call-graph", "unwind", "-o", "java.data", "--"}
	commands := [2][]string{program, slices.Concat(record, program)}
	var times [2][]float64
	// The two take turns, so that a noisy spell falls on both alike.
	for range 7 {
		for i, words := range commands {
			out, err := output(b.command(words[0], words[1:]...))
			if err != nil {
				return err
			}
			ns, err := strconv.ParseFloat(strings.TrimSpace(out), 64)
			if err != nil {
				return err
			}
			times[i] = append(times[i], ns)
		}
	}
	slowdown := 100 * (slices.Min(times[1])/slices.Min(times[0]) - 1)
	fmt.Println("\nA Java program, with its methods recorded at 999 Hz")
	fmt.Printf("  %-40s %+19.1f %%   %s\n", "slows by", slowdown, b.verdict("at most 3%", slowdown <= 3))
	return nil
}
