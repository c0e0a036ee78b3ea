// Package target turns the flags that say what to measure into a [perf.Target].
package target

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/sideband-perf/sideband/perf"
)

// Flags holds -p, -t, -a and -C.
type Flags struct {
	PIDs, TIDs []string // each a list of numbers
	AllCPUs    bool
	CPUs       string
}

// Kind says what is measured.
type Kind uint8

// The kinds of target. With any but Command, a command only sets how long to measure.
const (
	Command Kind = iota
	Processes
	Threads
	CPUs
	System
)

// Target is what a command line asks to measure.
type Target struct {
	// Target is empty for a Command, whose pid is not known yet. For System it lists the online CPUs.
	perf.Target
	Kind    Kind
	IDs     []int    // as -p or -t gave them
	Notices []string // flags that another overrides
}

// WholeCPUs reports whether every task on some CPUs is measured, as cgroups require.
func (t *Target) WholeCPUs() bool { return t.Kind == CPUs || t.Kind == System }

// Resolve applies perf's rules: -p overrides -t, either overrides -C and -a, and -C
// narrows -a. With none of them the target is the command or, lacking one, the system.
func (f Flags) Resolve(hasCommand bool) (*Target, error) {
	switch {
	case len(f.PIDs) > 0:
		return f.tasks(Processes, "-p", f.PIDs)
	case len(f.TIDs) > 0:
		return f.tasks(Threads, "-t", f.TIDs)
	case hasCommand && !f.AllCPUs && f.CPUs == "":
		return &Target{Kind: Command}, nil
	}
	online, err := perf.OnlineCPUs()
	if err != nil {
		return nil, err
	}
	if f.CPUs == "" {
		return &Target{Kind: System, Target: perf.Target{CPUs: online}}, nil
	}
	cpus, err := perf.ParseCPUs(f.CPUs)
	switch {
	case err != nil:
		return nil, fmt.Errorf("-C: %w", err)
	case cpus.Len() == 0:
		return nil, errors.New("-C names no CPU")
	case !cpus.Intersect(online).Equal(cpus):
		return nil, fmt.Errorf("-C %s names a CPU that is offline or absent: the online CPUs are %v", f.CPUs, online)
	}
	return &Target{Kind: CPUs, Target: perf.Target{CPUs: cpus}}, nil
}

func (f Flags) tasks(kind Kind, flag string, lists []string) (*Target, error) {
	ids, err := parseIDs(strings.Join(lists, ","))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	t := &Target{Kind: kind, IDs: ids}
	for _, other := range []struct {
		flag  string
		given bool
	}{{"-t", kind == Processes && len(f.TIDs) > 0}, {"-C", f.CPUs != ""}, {"-a", f.AllCPUs}} {
		if other.given {
			t.Notices = append(t.Notices, fmt.Sprintf("%s overrides %s, which has no effect.", flag, other.flag))
		}
	}
	for _, id := range ids {
		if readStatus(id).started == "" {
			noun := map[Kind]string{Processes: "process", Threads: "thread"}[kind]
			return nil, fmt.Errorf("no such %s: %d has exited, or never existed.\nTo list those that run: ps -eL", noun, id)
		}
	}
	if kind == Threads {
		t.Threads = perf.NewThreads(ids...)
	} else if t.Threads, err = perf.ProcessThreads(ids...); err != nil {
		return nil, err
	}
	return t, nil
}

// parseIDs takes spaces and line breaks as commas, so that "$(pidof x)" and "$(pgrep x)" work.
func parseIDs(list string) ([]int, error) {
	var ids []int
	for word := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		id, err := strconv.ParseInt(word, 10, 32)
		if err != nil || id <= 0 {
			return nil, fmt.Errorf("%q is not the number of a process or thread", word)
		}
		ids = append(ids, int(id))
	}
	if len(ids) == 0 {
		return nil, errors.New("the list is empty")
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// EveryProcess returns a target for each process that runs now.
func EveryProcess() ([]perf.Target, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, fmt.Errorf("cannot list the processes: %w", err)
	}
	var targets []perf.Target
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if threads, err := perf.ProcessThreads(pid); err == nil { // or else it has exited
				targets = append(targets, perf.Target{Threads: threads})
			}
		}
	}
	return targets, nil
}
