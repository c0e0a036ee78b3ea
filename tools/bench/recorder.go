package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

// recorder attaches each tool to a busy process, so that the tool's CPU time is its own.
func (b *bench) recorder() error {
	calls, err := b.workload("calls")
	if err != nil {
		return err
	}
	busy := exec.Command(calls, "600")
	if err := busy.Start(); err != nil {
		return err
	}
	defer func() { _, _ = busy.Process.Kill(), busy.Wait() }() // it is meant to die of the signal
	type run struct {
		cost
		samples, lost uint64
	}
	var runs [2][]run
	for range 3 {
		for i, tool := range []string{b.perf, b.sideband} {
			var r run
			r.cost, err = measure(b.command(tool, "record", "-e", "cpu-clock", "-F", "10000", "-g", "-o", "busy.data",
				"-p", strconv.Itoa(busy.Process.Pid), "sleep", "5"))
			if err != nil {
				return err
			}
			r.samples, r.lost, err = b.count("busy.data")
			if err = errors.Join(err, os.Remove(filepath.Join(b.dir, "busy.data"))); err != nil {
				return err
			}
			runs[i] = append(runs[i], r)
		}
	}
	fmt.Printf("\n%-42s %21s %21s\n", "Recording 2 busy threads at 10 kHz, -g, 5 s", "perf", "sideband")
	var cpu [2]cost
	var samples, lost [2]uint64
	for i := range runs {
		middle := median(runs[i], func(r run) time.Duration { return r.cpu })
		cpu[i], samples[i] = cost{wall: middle.cpu, peak: middle.peak}, middle.samples
		lost[i] = median(runs[i], func(r run) uint64 { return r.lost }).lost
	}
	fmt.Printf("  %-40s %v %v  %s\n", "the recorder's CPU time", cpu[0], cpu[1], b.verdict("no more", cpu[1].wall <= cpu[0].wall))
	fmt.Printf("  %-40s %21d %21d\n", "samples kept", samples[0], samples[1])
	fmt.Printf("  %-40s %21d %21d  %s\n", "samples lost", lost[0], lost[1], b.verdict("no more", lost[1] <= lost[0]))
	return nil
}
