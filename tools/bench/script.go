package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
)

// dumps builds a workload with debug information and records it with perf, with stack
// dumps, for long enough to get some samples. It returns the file's name and their number.
func (b *bench) dumps(compiler, source string, threads, least uint64) (string, uint64, error) {
	const frequency = 4000
	program, name := filepath.Join(b.dir, source+".debug"), source+".data"
	_, err := output(exec.Command(compiler, "-O2", "-g", "-pthread", "-o", program, filepath.Join("tools", "bench", "workloads", source)))
	if err != nil {
		return "", 0, err
	}
	seconds := 1.05 * float64(least) / float64(threads*frequency)
	for range 4 {
		_, err := output(b.command(b.perf, "record", "-e", "cpu-clock", "-F", fmt.Sprint(frequency), "--call-graph", "dwarf",
			"-o", name, program, fmt.Sprint(seconds)))
		if err != nil {
			return "", 0, err
		}
		samples, _, err := b.count(name)
		if err != nil || samples >= least {
			return name, samples, err
		}
		seconds *= min(1.1*float64(least)/float64(samples), 4)
	}
	return "", 0, fmt.Errorf("%s gave fewer than %d samples", source, least)
}

func (b *bench) script() error {
	chains, err := b.profile()
	if err != nil {
		return err
	}
	samples, _, err := b.count(chains)
	if err != nil {
		return err
	}
	c, cSamples, err := b.dumps("gcc", "calls.c", 2, 20_000)
	if err != nil {
		return err
	}
	cxx, cxxSamples, err := b.dumps("g++", "inlined.cc", 1, 8_000)
	if err != nil {
		return err
	}
	return b.race("Script",
		race{name: fmt.Sprintf("%d call chains, --no-inline", samples), args: "script --no-inline -i " + chains, runs: 5, faster: 5},
		race{name: fmt.Sprintf("%d DWARF samples of C", cSamples), args: "script -i " + c, runs: 11, faster: 8},
		race{name: fmt.Sprintf("%d DWARF samples of inlined C++", cxxSamples), args: "script -i " + cxx, runs: 3, faster: 10},
	)
}
