package main

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
)

// switches nests stat around a workload that times its own context switches, so
// that every stat is counting it before it starts.
func (b *bench) switches() error {
	if os.Geteuid() != 0 {
		fmt.Println("\nThe cost of a context switch is not measured: shared counters need root.")
		return nil
	}
	workload, err := b.workload("switches")
	if err != nil {
		return err
	}
	event := "cycles"
	if listed, err := output(b.command(b.sideband, "list", "hw")); err != nil || !strings.Contains(listed, event) {
		event = "cpu-clock"
	}
	fastest := func(users int, flags string) (float64, error) {
		// Shared counters are pinned in a bpffs that only this run can see.
		line := "mount -t bpf bpf /sys/fs/bpf && exec " + strings.Repeat(`"$0" stat -o /dev/null -e `+event+" "+flags+" -- ", users) + `"$1"`
		best := math.Inf(1)
		for range 5 {
			out, err := output(b.command("unshare", "-m", "sh", "-c", line, b.sideband, workload))
			if err != nil {
				return 0, err
			}
			ns, err := strconv.ParseFloat(strings.TrimSpace(out), 64)
			if err != nil {
				return 0, err
			}
			best = min(best, ns)
		}
		return best, nil
	}
	base, err := fastest(0, "")
	if err != nil {
		return err
	}
	fmt.Printf("\n%-42s %21s %21s\n", fmt.Sprintf("Added to a switch of %.0f ns by %s", base, event), "plain", "shared")
	for _, users := range []int{1, 4, 16} {
		fmt.Printf("  %-40s", fmt.Sprintf("%d counting", users))
		for _, flags := range []string{"", "--bpf-counters=require"} {
			ns, err := fastest(users, flags)
			if err != nil {
				return err
			}
			fmt.Printf(" %+18.0f ns", ns-base)
		}
		fmt.Println()
	}
	return nil
}
