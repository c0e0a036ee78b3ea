// Bench measures sideband beside the installed perf and samply, in one run, on real programs and on
// workloads that it builds itself. It needs gcc, g++, node, a JDK, llvm-strip, perf and samply, and root for the BPF figures.
//
//	go run ./tools/bench [-only SUITE,...]
package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func main() {
	only := flag.String("only", "real,growth,storm,start,report,flame,script,recorder,switch,waits,sched,trace,serve,compare,java,python", "the suites to run")
	perf := flag.String("perf", "perf", "the perf to compare with")
	flag.Parse()
	if err := run(strings.Split(*only, ","), *perf); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// A bench is a scratch folder with both tools at hand.
type bench struct {
	dir, sideband, perf string
	missed              int // goals
}

func run(names []string, perf string) (err error) {
	suites := map[string]func(*bench) error{
		"real":     (*bench).real,
		"growth":   (*bench).growth,
		"storm":    (*bench).storm,
		"start":    (*bench).start,
		"script":   (*bench).script,
		"report":   (*bench).report,
		"flame":    (*bench).flame,
		"recorder": (*bench).recorder,
		"switch":   (*bench).switches,
		"waits":    (*bench).waits,
		"trace":    (*bench).trace,
		"serve":    (*bench).serve,
		"compare":  (*bench).compare,
		"sched":    (*bench).sched,
		"python":   (*bench).python,
		"java":     (*bench).java,
	}
	b := new(bench)
	if b.perf, err = exec.LookPath(perf); err != nil {
		return fmt.Errorf("%w: install Debian's linux-perf", err)
	}
	if b.dir, err = os.MkdirTemp("", "sideband-bench"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.dir)) }()
	b.sideband = filepath.Join(b.dir, "sideband")
	// The released binary is built with its own flags, and they change its speed.
	if _, err := output(exec.Command("go", "run", "./tools/dist", "binary", b.sideband)); err != nil {
		return err
	}
	version, err := output(b.command(b.perf, "--version"))
	if err != nil {
		return err
	}
	fmt.Print("sideband beside ", version)
	var failures []error
	for _, name := range names {
		suite, ok := suites[name]
		if !ok {
			return fmt.Errorf("no suite %q: there are %v", name, slices.Sorted(maps.Keys(suites)))
		}
		if err := suite(b); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
		}
	}
	fmt.Printf("\n%d goals missed\n", b.missed)
	return errors.Join(failures...)
}

// command runs in the scratch folder, which is also its home: perf keeps a cache there.
func (b *bench) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = b.dir, append(os.Environ(), "HOME="+b.dir)
	return cmd
}

// workload compiles a program of the folder workloads, once.
func (b *bench) workload(name string) (string, error) {
	path := filepath.Join(b.dir, name)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	_, err := output(exec.Command("gcc", "-O1", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls", "-pthread",
		"-o", path, filepath.Join("tools", "bench", "workloads", name+".c")))
	return path, err
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w\n%s", cmd, err, &stderr)
	}
	return string(out), nil
}

// verdict describes a goal, and counts it if it was missed.
func (b *bench) verdict(goal string, met bool) string {
	if met {
		return goal + ": met"
	}
	b.missed++
	return goal + ": MISSED"
}
