package main

import (
	"fmt"
	"os"
	"slices"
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
	once := func(users int, flags string) (float64, error) {
		// Shared counters are pinned in a bpffs that only this run can see.
		line := "mount -t bpf bpf /sys/fs/bpf && exec " + strings.Repeat(`"$0" stat -o /dev/null -e `+event+" "+flags+" -- ", users) + `"$1"`
		out, err := output(b.command("unshare", "-m", "sh", "-c", line, b.sideband, workload))
		if err != nil {
			return 0, err
		}
		return strconv.ParseFloat(strings.TrimSpace(out), 64)
	}
	// The cases take turns, so that a noisy spell falls on all alike.
	counts := []int{0, 1, 4, 16}
	times := make([][2][]float64, len(counts))
	for range 7 {
		for i, users := range counts {
			for j, flags := range []string{"", "--bpf-counters=require"} {
				ns, err := once(users, flags)
				if err != nil {
					return err
				}
				times[i][j] = append(times[i][j], ns)
			}
		}
	}
	base := slices.Min(slices.Concat(times[0][:]...))
	fmt.Printf("\n%-42s %21s %21s\n", fmt.Sprintf("Added to a switch of %.0f ns by %s", base, event), "plain", "shared")
	for i := 1; i < len(counts); i++ {
		fmt.Printf("  %-40s %+18.0f ns %+18.0f ns\n", fmt.Sprintf("%d counting", counts[i]), slices.Min(times[i][0])-base, slices.Min(times[i][1])-base)
	}
	return nil
}
