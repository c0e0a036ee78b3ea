package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A cost is what one run of a command took.
type cost struct {
	wall, cpu time.Duration
	peak      int64 // resident bytes
}

func (c cost) String() string {
	return fmt.Sprintf("%8.1f ms %6.1f MB", c.wall.Seconds()*1e3, float64(c.peak)/1e6)
}

// measure runs cmd with its output discarded.
func measure(cmd *exec.Cmd) (cost, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	if err := resetPeak(); err != nil {
		return cost{}, err
	}
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return cost{}, fmt.Errorf("%v: %w\n%s", cmd, err, &stderr)
	}
	c := cost{wall: time.Since(start), cpu: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}
	if usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
		c.peak = usage.Maxrss * 1024
	}
	return c, nil
}

// resetPeak lowers this process's peak of memory to what it uses now. A child starts in its
// parent's memory, and so reports the parent's peak if that is higher than its own.
func resetPeak() error {
	debug.FreeOSMemory()
	return os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
}

func median[T any, K cmp.Ordered](values []T, key func(T) K) T {
	slices.SortFunc(values, func(a, b T) int { return cmp.Compare(key(a), key(b)) })
	return values[len(values)/2]
}

// medians runs each command in turn, so that noise falls on all alike, and returns
// the median run of each. A first round, which warms the caches, is not counted.
func (b *bench) medians(runs int, commands ...[]string) ([]cost, error) {
	all := make([][]cost, len(commands))
	for range 1 + runs {
		for i, words := range commands {
			c, err := measure(b.command(words[0], words[1:]...))
			if err != nil {
				return nil, err
			}
			all[i] = append(all[i], c)
		}
	}
	result := make([]cost, len(commands))
	for i := range all {
		result[i] = median(all[i][1:], func(c cost) time.Duration { return c.wall })
	}
	return result, nil
}

// A race is one command line, run by both tools.
type race struct {
	name, args string
	runs       int
	faster     float64 // the goal
	memory     float64 // the greatest share of perf's peak, if there is a goal
}

func (b *bench) race(title string, races ...race) error {
	fmt.Printf("\n%-42s %21s %21s\n", title, "perf", "sideband")
	for _, r := range races {
		args := strings.Fields(r.args)
		costs, err := b.medians(r.runs, append([]string{b.perf}, args...), append([]string{b.sideband}, args...))
		if err != nil {
			return err
		}
		theirs, ours := costs[0], costs[1]
		ratio := theirs.wall.Seconds() / ours.wall.Seconds()
		fmt.Printf("  %-40s %v %v %6.1fx  %s", r.name, theirs, ours, ratio, b.verdict(fmt.Sprintf("%gx", r.faster), ratio >= r.faster))
		if r.memory > 0 {
			fmt.Print(", ", b.verdict(fmt.Sprintf("%gx the memory", r.memory), float64(ours.peak) <= r.memory*float64(theirs.peak)))
		}
		fmt.Println()
	}
	return nil
}

func (b *bench) start() error {
	return b.race("Start-up",
		race{name: "stat true", args: "stat true", runs: 51, faster: 2},
		race{name: "record true", args: "record -o true.data true", runs: 5, faster: 25},
	)
}
