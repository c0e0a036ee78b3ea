package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// waits records the waits of a workload that times its own context switches.
func (b *bench) waits() error {
	if os.Geteuid() != 0 {
		fmt.Println("\nThe cost of recording waits is not measured: their stacks need root.")
		return nil
	}
	workload, err := b.workload("switches")
	if err != nil {
		return err
	}
	cases := []struct {
		flags string
		goal  float64 // nanoseconds, where a bare switch takes 3000
		times []float64
	}{
		{flags: ""},
		{flags: "--off-cpu", goal: 8000},
		{flags: "--off-cpu -g", goal: 8000},
		{flags: "--off-cpu --off-cpu-thresh 1", goal: 1500},
	}
	// The cases take turns, so that a noisy spell falls on all alike.
	for range 5 {
		for i := range cases {
			c := &cases[i]
			cmd := b.command(workload)
			if c.flags != "" {
				args := slices.Concat([]string{"record", "-F", "99", "-o", "waits.data"}, strings.Fields(c.flags))
				cmd = b.command(b.sideband, append(args, "--", workload)...)
			}
			out, err := output(cmd)
			if err != nil {
				return err
			}
			ns, err := strconv.ParseFloat(strings.TrimSpace(out), 64)
			if err != nil {
				return err
			}
			c.times = append(c.times, ns)
		}
	}
	bare := slices.Min(cases[0].times)
	fmt.Printf("\nAdded to a switch of %.0f ns by record\n", bare)
	for _, c := range cases[1:] {
		added := slices.Min(c.times) - bare
		goal := fmt.Sprintf("at most %.0f ns", c.goal)
		fmt.Printf("  %-40s %+18.0f ns   %s\n", c.flags, added, b.verdict(goal, added <= c.goal))
	}
	return nil
}
