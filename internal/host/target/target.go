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

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/perf"
)

// Flags holds -p, -t, -u, -a, -C and --descendants.
type Flags struct {
	PIDs, TIDs []string // each a list of numbers
	AllCPUs    bool
	CPUs       string
	User       string // a name or a number
	// Descendants adds the processes that descend from those of PIDs or User, and exist already.
	Descendants bool
}

// NamesTasks reports whether the flags choose processes or threads that are running.
func (f Flags) NamesTasks() bool { return len(f.PIDs)+len(f.TIDs) > 0 || f.User != "" }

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
	IDs     []int    // those of -p or -t that exist, or the processes that -u found
	User    string   // as -u gave it, if that chose the processes
	Notices []string // flags that another overrides, and what is left out
}

// Programs returns the files that the target's tasks run, and last the program of a command line, if there is one.
func (t *Target) Programs(argv []string) (paths []string) {
	for _, id := range t.IDs {
		paths = append(paths, fmt.Sprintf("/proc/%d/exe", id))
	}
	return append(paths, argv[:min(1, len(argv))]...)
}

// WholeCPUs reports whether every task on some CPUs is measured, as cgroups require.
func (t *Target) WholeCPUs() bool { return t.Kind == CPUs || t.Kind == System }

// Resolve applies perf's rules: -p overrides -t, -t overrides -u, each overrides -C and -a,
// and -C narrows -a. With none of them the target is the command or, lacking one, the system.
func (f Flags) Resolve(hasCommand bool) (*Target, error) {
	switch {
	case f.Descendants && len(f.PIDs) == 0 && (f.User == "" || len(f.TIDs) > 0):
		return nil, errors.New("--descendants needs -p or -u. A command's children are followed without it")
	case len(f.PIDs) > 0:
		return f.tasks(Processes, "-p", f.PIDs)
	case len(f.TIDs) > 0:
		return f.tasks(Threads, "-t", f.TIDs)
	case f.User != "":
		return f.user()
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
	if err := sys.CheckProc(); err != nil {
		return nil, fmt.Errorf("cannot attach with %s: %w.\n%s", flag, err, sys.ForeignProcFix)
	}
	t := &Target{Kind: kind, Notices: f.overridden(flag)}
	noun := map[Kind]string{Processes: "process", Threads: "thread"}[kind]
	for _, id := range ids {
		if readStatus(id).started != "" {
			t.IDs = append(t.IDs, id)
		} else {
			t.Notices = append(t.Notices, fmt.Sprintf("%s %d has exited, or never existed. Leaving it out.", noun, id))
		}
	}
	if len(t.IDs) == 0 {
		return nil, fmt.Errorf("no such %s: %d has exited, or never existed.\nTo list those that run: ps -eL",
			noun, ids[0])
	}
	switch {
	case kind == Threads:
		t.Threads = perf.NewThreads(t.IDs...)
		return t, nil
	case f.Descendants:
		return t, t.choose(t.IDs, func() []int { return family(t.IDs) })
	case len(t.IDs) > 1:
		t.Threads, err = perf.ChosenThreads(func() []int { return t.IDs })
	default:
		t.Threads, err = perf.ProcessThreads(t.IDs...)
	}
	t.noteChildren()
	return t, err
}

// overridden returns a notice for each flag that has no effect beside the winner.
func (f Flags) overridden(winner string) (notices []string) {
	for _, other := range []struct {
		flag  string
		given bool
	}{{"-t", len(f.TIDs) > 0}, {"-u", f.User != ""}, {"-C", f.CPUs != ""}, {"-a", f.AllCPUs}} {
		if other.given && other.flag != winner {
			notices = append(notices, fmt.Sprintf("%s overrides %s, which has no effect.", winner, other.flag))
		}
	}
	return notices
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
	pids, err := allProcesses()
	var targets []perf.Target
	for _, pid := range pids {
		if threads, err := perf.ProcessThreads(pid); err == nil { // or else it has exited
			targets = append(targets, perf.Target{Threads: threads})
		}
	}
	return targets, err
}

func allProcesses() (pids []int, err error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, fmt.Errorf("cannot list the processes: %w", err)
	}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids, nil
}
