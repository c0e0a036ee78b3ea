//go:build linux

package bpf

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/count/meter"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

const defaultRegistry = "/sys/fs/bpf/perf_attr_map"

// SharedOptions changes how a shared counter is opened.
type SharedOptions struct {
	// Registry is the pinned map in which users find each other's counters.
	// The default is perf's, /sys/fs/bpf/perf_attr_map.
	Registry string
	// NoInherit leaves out the threads and processes that the target's threads start later.
	NoInherit bool
	// OnExec starts the count when the target's thread execs: see [perf.Hold].
	// A counter that follows no thread cannot wait for that, and is enabled at once.
	OnExec bool
	// MaxTasks is how many tasks, beyond the target's threads, can be counted at once.
	// The default is 16,384. Each costs about 80 bytes.
	MaxTasks int
}

// OpenShared opens a shared counter, disabled, for threads, CPUs or a cgroup with its
// descendants. The spec is counted alone, even if it was meant to lead a group.
//
// An [*UnavailableError] says that [perf.Open] may do better. Any other error is about the target.
func OpenShared(target perf.Target, spec record.Spec, options SharedOptions) (*Shared, error) {
	if cgroup := cmp.Or(spec.Cgroup, target.Cgroup); cgroup != "" {
		if target.Threads.Len() > 0 {
			return nil, errors.New("a target has threads or a cgroup, not both")
		}
		counters, err := OpenSharedCgroups(target.CPUs, []string{cgroup}, spec, options)
		if err != nil {
			return nil, err
		}
		return counters[0], nil
	}
	plan, err := planShared(target.CPUs, spec, options)
	if err != nil {
		return nil, err
	}
	counter := &Shared{spec: spec, parts: []sharedPart{{0, perf.Any}}}
	follow := (*meter.Share).FollowCPUs
	if target.Threads.Len() > 0 {
		if err := checkSliceable(spec); err != nil {
			return nil, unavailable(spec, err)
		}
		tasks := tasksOf(target.Threads, options)
		follow = func(share *meter.Share) (*meter.Follower, error) { return share.FollowTasks(tasks) }
		counter.merged, counter.parts = target.CPUs.Len() == 0, nil
		for account, thread := range tasks.Threads {
			counter.parts = append(counter.parts, sharedPart{account, thread})
		}
	}
	if err := plan.open(follow, counter); err != nil {
		return nil, err
	}
	return counter, nil
}

func tasksOf(threads perf.Threads, options SharedOptions) meter.Tasks {
	tasks := meter.Tasks{Threads: threads.Slice(), OnExec: options.OnExec, Limit: threads.Len()}
	if options.NoInherit {
		return tasks
	}
	return tasks.Inheriting(threads.Processes(), options.MaxTasks)
}

// OpenSharedCgroups is [OpenShared] for many cgroups, named as for [perf.CgroupPath]. It
// returns a counter for each. Together they cost a context switch no more than one does.
func OpenSharedCgroups(cpus perf.CPUs, cgroups []string, spec record.Spec, options SharedOptions) ([]*Shared, error) {
	plan, err := planShared(cpus, spec, options)
	if err != nil || len(cgroups) == 0 {
		return nil, err
	}
	if err := checkSliceable(spec); err != nil {
		return nil, unavailable(spec, err)
	}
	var ids []uint64
	accounts := map[uint64]int{}
	counters := make([]*Shared, len(cgroups))
	for i, name := range cgroups {
		id, err := plan.cgroupID(name)
		if err != nil {
			return nil, err
		}
		if _, listed := accounts[id]; !listed {
			accounts[id], ids = len(ids), append(ids, id)
		}
		counters[i] = &Shared{spec: spec, parts: []sharedPart{{accounts[id], perf.Any}}}
		counters[i].spec.Cgroup = name
	}
	follow := func(share *meter.Share) (*meter.Follower, error) { return share.FollowCgroups(ids) }
	if err := plan.open(follow, counters...); err != nil {
		return nil, err
	}
	return counters, nil
}

// checkSliceable refuses events that do not belong to the task which is running when they are counted.
func checkSliceable(spec record.Spec) error {
	tracepoint := spec.Attr.Type == record.PMUTracepoint
	switch system, _, named := strings.Cut(spec.Name, ":"); {
	case tracepoint && !named:
		return errors.New("a tracepoint that is not named SYSTEM:EVENT may be one that fires for another task")
	case tracepoint && system == "sched", spec.Attr.Type == record.PMUSoftware && spec.Attr.Config == record.SoftwareCgroupSwitches:
		return errors.New("the scheduler's events can fire between two tasks, or for another task")
	}
	return nil
}

// sharedPlan is a request that has been checked.
type sharedPlan struct {
	spec         record.Spec
	options      SharedOptions
	online, cpus []int
}

func planShared(cpus perf.CPUs, spec record.Spec, options SharedOptions) (sharedPlan, error) {
	online, err := perf.OnlineCPUs()
	if err != nil {
		return sharedPlan{}, err
	}
	if cpus.Len() == 0 {
		cpus = online
	} else if !cpus.Intersect(online).Equal(cpus) {
		return sharedPlan{}, fmt.Errorf("cannot count on CPUs %v: those online are %v", cpus, online)
	}
	if err := checkPerCPU(spec, online); err != nil {
		return sharedPlan{}, unavailable(spec, err)
	}
	return sharedPlan{spec, options, online.Slice(), cpus.Slice()}, nil
}

func (p sharedPlan) cgroupID(name string) (uint64, error) {
	path, err := perf.CgroupPath(name)
	if err != nil {
		return 0, err
	}
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return 0, fmt.Errorf("cgroup %s: %w", name, err)
	}
	defer dir.Close()
	var system unix.Statfs_t
	var stat unix.Stat_t
	if err := errors.Join(unix.Fstatfs(int(dir.Fd()), &system), unix.Fstat(int(dir.Fd()), &stat)); err != nil {
		return 0, fmt.Errorf("cgroup %s: %w", name, err)
	}
	if system.Type != unix.CGROUP2_SUPER_MAGIC {
		return 0, unavailable(p.spec, errors.New("BPF follows only cgroups of version 2"))
	}
	if err := meter.CheckCgroup(dir, p.cpus[0]); err != nil {
		return 0, unavailable(p.spec, err)
	}
	return stat.Ino, nil
}

// open joins or starts the leader, and gives the counters a follower in common.
func (p sharedPlan) open(follow func(*meter.Share) (*meter.Follower, error), counters ...*Shared) error {
	share, err := meter.Join(cmp.Or(p.options.Registry, defaultRegistry), p.spec.Attr, p.online)
	if err != nil {
		return unavailable(p.spec, err)
	}
	follower, err := follow(share)
	if err != nil {
		share.Close()
		if errors.Is(err, unix.ESRCH) {
			return err
		}
		return unavailable(p.spec, err)
	}
	source := &sharedSource{share: share, follower: follower, users: len(counters)}
	// It takes two readings to tell that another user's counter has stopped.
	err = cmp.Or(follower.Flush(p.cpus), follower.Flush(p.cpus))
	for _, counter := range counters {
		counter.source, counter.cpus = source, p.cpus
		counter.tally.sum = make([]meter.Total, counter.size())
		if err == nil && p.options.OnExec {
			err = counter.Enable() // the follower holds a thread back until its exec
		}
	}
	if err != nil {
		_ = source.close()
		return unavailable(p.spec, err)
	}
	return nil
}
