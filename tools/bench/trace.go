package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// trace compares the CPU time of each tool together with its workload.
func (b *bench) trace() error {
	if os.Geteuid() != 0 {
		fmt.Println("\nTracing is not measured: it needs root.")
		return nil
	}
	fmt.Println("\nTracing, CPU time of tool and workload")
	if err := b.traceWorkload("dd if=/dev/zero of=/dev/null bs=1 count=200000 status=none", 3, 3); err != nil {
		return err
	}
	return b.traceWorkload("find /usr", 2, 1.5)
}

func (b *bench) traceWorkload(line string, fasterThanPerf, summaryCost float64) error {
	workload := strings.Fields(line)
	under := func(tool ...string) []string { return slices.Concat(tool, workload) }
	ours, err := b.medians(5, workload, under(b.sideband, "trace", "-o", "traced"), under(b.sideband, "trace", "-s"))
	if err != nil {
		return err
	}
	// perf mounts tracefs, so it gets mounts of its own.
	theirs, err := b.medians(1, under("unshare", "-m", b.perf, "trace", "-o", "theirs"), under("strace", "-f", "-o", "theirs"))
	if err != nil {
		return err
	}
	text, err := os.ReadFile(filepath.Join(b.dir, "traced"))
	if err != nil {
		return err
	}
	alone, traced, summed := ours[0].cpu.Seconds(), ours[1].cpu.Seconds(), ours[2].cpu.Seconds()
	row := func(name string, seconds float64, comment string) {
		fmt.Printf("  %-40s %9.0f ms  %s\n", workload[0]+", "+name, seconds*1e3, comment)
	}
	slower := func(name string, c cost, goal float64) {
		ratio := c.cpu.Seconds() / traced
		row(name, c.cpu.Seconds(), fmt.Sprintf("%.1fx sideband's  %s", ratio, b.verdict(fmt.Sprintf("%gx", goal), ratio >= goal)))
	}
	row("alone", alone, "")
	whole := !bytes.Contains(text, []byte("\nLOST "))
	row("sideband trace", traced, fmt.Sprintf("%d lines  %s", bytes.Count(text, []byte("\n")), b.verdict("nothing lost", whole)))
	slower("perf trace", theirs[0], fasterThanPerf)
	slower("strace -f", theirs[1], 7)
	met := b.verdict(fmt.Sprintf("at most %gx", summaryCost), summed <= summaryCost*alone)
	row("sideband trace -s", summed, fmt.Sprintf("%.1fx its own  %s", summed/alone, met))
	return nil
}
