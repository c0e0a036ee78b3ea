// Package tracer follows system calls with BPF. It is the feed of a recording, to which it
// writes one sample for each call, with the strings that the call took. Or else it sums the calls in the kernel.
package tracer

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/replay/syscalls"
	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/record"
)

//go:generate go tool bpf2go -target bpfel -tags linux -no-global-types -output-stem tracer programs tracer.c -- -mcpu=v2

// Options say which calls to follow.
type Options struct {
	// Filter leaves calls out. Those that change descriptors are written anyway, if a call that is kept takes one.
	Filter syscalls.Filter
	// Sums writes no samples: see [Tracer.Summary].
	Sums bool
	// Threads says that a list of threads means only those, and not their processes.
	Threads bool
}

// Tracer is a [recorder.Feed].
type Tracer struct {
	options Options
	table   *syscalls.Table
	objects *ebpf.Collection
	links   []link.Link
	partial bool
}

// Load loads the programs, which do nothing yet. The caller closes the tracer.
func Load(options Options) (*Tracer, error) {
	defer sys.LiftMemoryLock()()
	table, err := syscalls.NewTable(runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	spec, err := loadPrograms()
	if err != nil {
		return nil, err
	}
	if err := spec.Variables["settings"].Set(newSettings(table, options)); err != nil {
		return nil, err
	}
	sizeMaps(spec, options.Sums)
	objects, err := ebpf.NewCollection(spec)
	if errors.Is(err, unix.EPERM) { // The library's message guesses at locked memory.
		return nil, errors.New("loading BPF programs takes root, or CAP_BPF and CAP_PERFMON")
	}
	if err != nil {
		return nil, fmt.Errorf("the kernel refuses the BPF program: %w", err)
	}
	return &Tracer{options: options, table: table, objects: objects}, nil
}

// sizeMaps shrinks the map that is not used. Since Linux 6.1 a tracing program may allocate
// as it goes, so that large maps cost little.
func sizeMaps(spec *ebpf.CollectionSpec, sums bool) {
	var system unix.Utsname
	var major, minor int
	if unix.Uname(&system) == nil {
		_, _ = fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &major, &minor) // Unknown counts as old.
	}
	if major > 6 || major == 6 && minor >= 1 {
		for _, name := range []string{"tasks", "sums"} {
			spec.Maps[name].Flags |= unix.BPF_F_NO_PREALLOC
			spec.Maps[name].MaxEntries = 1 << 16
		}
	}
	unused := "sums"
	if sums {
		unused = "stash"
	}
	spec.Maps[unused].MaxEntries = 1
}

// Start implements [recorder.Feed]. Its samples tell of the descriptors that are open.
func (t *Tracer) Start(target recorder.FeedTarget) ([]record.Sample, error) {
	for _, ring := range target.Rings {
		if err := t.objects.Maps["rings"].Put(uint32(ring.CPU), uint32(ring.FD)); err != nil {
			return nil, fmt.Errorf("cannot give the BPF program its rings: %w", err)
		}
	}
	scope, ids := t.scopeOf(target)
	for _, id := range ids {
		if err := t.objects.Maps["seeds"].Put(uint32(id), uint32(1)); err != nil {
			return nil, fmt.Errorf("cannot trace %d tasks: %w", len(ids), err)
		}
	}
	if scope == scopeCgroup {
		if err := t.setCgroup(target.Cgroup); err != nil {
			return nil, fmt.Errorf("cannot trace the cgroup with BPF, which needs version 2: %w. Try --no-bpf", err)
		}
	}
	t.partial = scope < scopeEveryone && (target.NoInherit || t.options.Threads)
	if err := t.attach(scope, !target.NoInherit); err != nil {
		return nil, err
	}
	if t.partial || t.options.Sums {
		return nil, nil
	}
	return openFiles(ids), nil
}

func (t *Tracer) scopeOf(target recorder.FeedTarget) (scope uint32, ids []int) {
	ids = target.Threads.Slice()
	switch {
	case target.Cgroup != "":
		return scopeCgroup, nil
	case len(ids) == 0:
		return scopeEveryone, nil
	case target.Held:
		return scopeCommand, ids
	case target.NoInherit || t.options.Threads:
		return scopeThreads, ids
	}
	var processes []int
	for _, id := range ids {
		if !errors.Is(unix.Tgkill(id, id, 0), unix.ESRCH) { // Signal 0 only asks whether it leads a process.
			processes = append(processes, id)
		}
	}
	return scopeProcesses, processes
}

func (t *Tracer) setCgroup(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	return t.objects.Maps["cgroup"].Put(uint32(0), uint32(folder.Fd()))
}

// attach attaches all programs, and only then lets them work, so that they see the same calls.
func (t *Tracer) attach(scope uint32, inherit bool) error {
	points := map[string]string{
		"sideband_enter": "sys_enter",
		"sideband_exit":  "sys_exit",
		"sideband_end":   "sched_process_exit",
	}
	if inherit {
		points["sideband_fork"] = "sched_process_fork"
	}
	for program, point := range points {
		l, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: point, Program: t.objects.Programs[program]})
		if err != nil {
			return fmt.Errorf("cannot attach the BPF program to %s: %w. Try --no-bpf", point, err)
		}
		t.links = append(t.links, l)
	}
	variables := t.objects.Variables
	if t.partial {
		if err := variables["partial"].Set(uint32(1)); err != nil {
			return err
		}
	}
	if err := variables["scope"].Set(scope); err != nil {
		return err
	}
	return variables["running"].Set(uint32(1))
}

// Stop implements [recorder.Feed]. Its samples are the calls that have not returned.
func (t *Tracer) Stop() ([]record.Sample, error) {
	if err := t.objects.Variables["running"].Set(uint32(0)); err != nil || t.options.Sums {
		return nil, err
	}
	return t.unfinished()
}

// Close detaches and unloads the programs.
func (t *Tracer) Close() error {
	var errs []error
	for _, l := range t.links {
		errs = append(errs, l.Close())
	}
	t.objects.Close()
	return errors.Join(errs...)
}
