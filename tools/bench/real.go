package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// A program is one that we did not write, and how perf records it.
type program struct {
	name, about string
	recording   string // perf record's flags
	command     string // for the shell, in the scratch folder
	goals       bool   // the rows have their goals; the others show whether the gains carry over
}

func programs(sources string) []program {
	return []program{
		{"build", "go build -a net/http, with an empty cache", "-F 4000 -g", `GOFLAGS= GOCACHE="$PWD/empty-cache" go build -a net/http`, true},
		{"compile", "g++ -O2, with DWARF stacks", "-F 2000 --call-graph dwarf",
			"g++ -O2 -c -o /dev/null " + filepath.Join(sources, "inlined.cc"), false},
		{"files", "find, md5sum and sort over /usr/include: short processes and the kernel", "-F 10000 -g",
			"for i in 1 2 3 4; do find /usr/include -type f | xargs -n 20 md5sum | sort >/dev/null; done", false},
		{"node", "node, with a map of its JIT code", "-F 10000 -g",
			"node --perf-basic-prof --no-logfile-per-isolate --logfile=/dev/null " + filepath.Join(sources, "modules.js"), false},
	}
}

// A contest is one job, as a peer does it and as sideband does.
type contest struct {
	name         string
	theirs, ours string // the arguments before -i; the peer is perf unless theirs starts with samply
	peerRuns     int
	faster       float64
	memory       func(theirs int64) int64 // the most that ours may take, if there is a goal
}

func contests() []contest {
	const flat, graphs = "report --stdio --no-children -g none", "report --stdio --no-inline"
	noMore := func(theirs int64) int64 { return theirs }
	return []contest{
		{"report, flat", flat, flat, 5, 4, noMore},
		{"report, call graphs", graphs, graphs, 1, 30, nil},
		{"script --no-inline", "script --no-inline", "script --no-inline", 3, 8, nil},
		{"flame, against perf script", "script --no-inline", "flame -o page.html", 3, 3, func(int64) int64 { return 200e6 }},
		{"firefox, against samply", "samply", "convert --to firefox -o ours.json", 3, 2.5, noMore},
	}
}

// real measures the reading of perf's recordings of real programs.
func (b *bench) real() error {
	samply, err := exec.LookPath("samply")
	if err != nil {
		return fmt.Errorf("%w: install conda-forge's samply", err)
	}
	sources, err := filepath.Abs(filepath.Join("tools", "bench", "workloads"))
	if err != nil {
		return err
	}
	defer b.removeJITMap()
	for _, p := range programs(sources) {
		if err := b.program(p, samply); err != nil {
			return err
		}
	}
	return nil
}

// removeJITMap removes the map that node has written, whose path the workload notes.
func (b *bench) removeJITMap() {
	if path, err := os.ReadFile(filepath.Join(b.dir, "jit-map")); err == nil {
		_ = os.Remove(string(path))
	}
}

func (b *bench) program(p program, samply string) error {
	file := p.name + ".data"
	record := strings.Fields("record -q -N -e cpu-clock " + p.recording + " -o " + file + " -- sh -c")
	if _, err := output(b.command(b.perf, append(record, p.command)...)); err != nil {
		return err
	}
	samples, _, err := b.count(file)
	if err != nil {
		return err
	}
	bare, err := b.medians(5, []string{b.sideband, "report", "--stats", "-i", file})
	if err != nil {
		return err
	}
	fmt.Printf("\n%s: %d samples\n", p.about, samples)
	fmt.Printf("  %-28s %21s %21s %7s %10s %11s %7s\n", "", "the peer", "sideband", "faster", "bare pass", "CPU/elapsed", "serial")
	for _, c := range contests() {
		theirs := append([]string{b.perf}, append(strings.Fields(c.theirs), "-i", file)...)
		if c.theirs == "samply" {
			theirs = []string{samply, "import", "--save-only", "-o", "theirs.json", file}
		}
		ours := append([]string{b.sideband}, append(strings.Fields(c.ours), "-i", file)...)
		costs, err := b.turns(c.peerRuns, theirs, ours)
		if err != nil {
			return err
		}
		b.printContest(c, p.goals, costs[0], costs[1], bare[0].wall)
	}
	return nil
}

// turns is medians for a peer that may be slow: sideband runs three times for each of its runs.
func (b *bench) turns(peerRuns int, theirs, ours []string) (medians [2]cost, err error) {
	var all [2][]cost
	for range peerRuns {
		for i, words := range [][]string{theirs, ours, ours, ours} {
			c, err := measure(b.command(words[0], words[1:]...))
			if err != nil {
				return medians, err
			}
			all[min(i, 1)] = append(all[min(i, 1)], c)
		}
	}
	for i := range all {
		medians[i] = median(all[i], func(c cost) time.Duration { return c.wall })
	}
	return medians, nil
}

func (b *bench) printContest(c contest, goals bool, theirs, ours cost, bare time.Duration) {
	ratio := theirs.wall.Seconds() / ours.wall.Seconds()
	fmt.Printf("  %-28s %v %v %6.1fx %7.1f ms %11.2f %6.0f%%", c.name, theirs, ours, ratio,
		bare.Seconds()*1e3, ours.cpu.Seconds()/ours.wall.Seconds(), 100*serialShare(ours))
	if goals {
		fmt.Print("  ", b.verdict(fmt.Sprintf("%gx", c.faster), ratio >= c.faster))
		fmt.Print(", ", b.verdict("serial under 25%", serialShare(ours) < 0.25))
	}
	if goals && c.memory != nil {
		most := c.memory(theirs.peak)
		fmt.Print(", ", b.verdict(fmt.Sprintf("%.0f MB", float64(most)/1e6), ours.peak <= most))
	}
	fmt.Println()
}

// serialShare returns the share of the CPU time that was spent while the other cores were
// idle, taking it that either one core works or all do.
func serialShare(c cost) float64 {
	cores := float64(runtime.GOMAXPROCS(0))
	if cores == 1 {
		return 1
	}
	alone := (cores*c.wall.Seconds() - c.cpu.Seconds()) / (cores - 1)
	return min(1, max(0, alone/c.cpu.Seconds()))
}
