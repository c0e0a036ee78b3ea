package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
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

// attached runs a shell command, once a tool has attached to its shell, and returns the
// tool's own cost and the samples that it took.
func (b *bench) attached(tool, flags, command string) (c cost, samples uint64, err error) {
	shell := b.command("sh", "-c", "sleep 1.5; "+command)
	if err := shell.Start(); err != nil {
		return c, 0, err
	}
	ended := make(chan error, 1)
	go func() { ended <- shell.Wait() }() // Both tools end with their target, once it has been waited for.
	args := strings.Fields("record -e cpu-clock -o attached.data " + flags + " -p " + strconv.Itoa(shell.Process.Pid))
	c, err = measure(b.command(tool, args...))
	if err = errors.Join(err, <-ended); err != nil {
		return c, 0, err
	}
	samples, _, err = b.count("attached.data")
	return c, samples, errors.Join(err, os.Remove(filepath.Join(b.dir, "attached.data")))
}

// storm measures the recorder beside many short processes, and what unwinding adds to each sample.
func (b *bench) storm() error {
	const storm = "i=0; while [ $i -lt 5000 ]; do /bin/true; i=$((i+1)); done"
	var theirs, ours []cost
	for range 3 {
		for tool, costs := range map[string]*[]cost{b.perf: &theirs, b.sideband: &ours} {
			c, _, err := b.attached(tool, "-g", storm)
			if err != nil {
				return err
			}
			*costs = append(*costs, cost{wall: c.cpu, peak: c.peak})
		}
	}
	cpu := func(c cost) time.Duration { return c.wall }
	peer, own := median(theirs, cpu), median(ours, cpu)
	fmt.Printf("\n%-42s %21s %21s\n", "The recorder's CPU time", "perf", "sideband")
	fmt.Printf("  %-40s %v %v  %s\n", "-g, 5,000 short processes", peer, own, b.verdict("at most 1.5x", 2*own.wall <= 3*peer.wall))
	return b.unwinding()
}

// unwinding measures what each sample adds to the recorder's CPU time, in turns with release 1.
func (b *bench) unwinding() error {
	calls, err := b.workload("calls")
	if err != nil {
		return err
	}
	first, err := b.release("1cd8ffb")
	if err != nil {
		return err
	}
	var runs [2][]time.Duration
	for range 3 {
		for i, tool := range []string{first, b.sideband} {
			idle, _, err := b.attached(tool, "--call-graph unwind", "true")
			if err != nil {
				return err
			}
			busy, samples, err := b.attached(tool, "--call-graph unwind", calls+" 5")
			if err != nil {
				return err
			}
			runs[i] = append(runs[i], (busy.cpu-idle.cpu)/time.Duration(max(1, samples)))
		}
	}
	same := func(d time.Duration) time.Duration { return d }
	old, own := median(runs[0], same), median(runs[1], same)
	fmt.Printf("%-42s %21s %21s\n", "", "release 1", "sideband")
	fmt.Printf("  %-40s %18.1f us %18.1f us  %s\n", "--call-graph unwind, for each sample",
		old.Seconds()*1e6, own.Seconds()*1e6, b.verdict("at most half", 2*own <= old))
	return nil
}

// release builds sideband as it was at a commit of this repository.
func (b *bench) release(commit string) (string, error) {
	const script = `mkdir "$1" && git archive "$2" | tar -x -C "$1" && cd "$1" && CGO_ENABLED=0 go build ./cmd/sideband`
	dir := filepath.Join(b.dir, commit)
	_, err := output(exec.Command("sh", "-c", script, "sh", dir, commit))
	return filepath.Join(dir, "sideband"), err
}
