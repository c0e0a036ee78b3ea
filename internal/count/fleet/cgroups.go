package fleet

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/host/target"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// cgroups counts events in each cgroup that matches the patterns.
type cgroups struct {
	Options
	hierarchy target.Cgroups
	cpus      perf.CPUs
	shared    []roster
	plain     []record.Spec
	members   map[string]*member // by name

	overLimit, failed int // at the last update
}

// A roster counts one event for all the cgroups, through BPF.
type roster struct {
	*bpf.Roster
	spec record.Spec
}

// An identity tells a cgroup from an earlier one of the same name.
type identity struct {
	path  string
	inode uint64
}

// A member is a cgroup that is being counted.
type member struct {
	identity
	plain    *counting.Set     // nil if all events are shared
	previous counting.Snapshot // at the last scrape, if there are metrics
}

func followCgroups(o Options, cpus perf.CPUs, specs []record.Spec) (*cgroups, error) {
	hierarchy, err := target.SystemCgroups()
	if err != nil {
		return nil, err
	}
	c := &cgroups{Options: o, hierarchy: hierarchy, cpus: cpus, members: map[string]*member{}}
	if err = c.share(specs); err == nil {
		err = c.update()
	}
	if err != nil {
		return nil, errors.Join(err, c.close())
	}
	if len(c.members)+c.failed == 0 {
		o.Notice(fmt.Sprintf("no cgroup matches %s yet.", o.Cgroups))
	}
	return c, nil
}

// share opens a roster for each event that BPF can serve.
func (c *cgroups) share(specs []record.Spec) error {
	refused := map[string][]string{} // events, by reason
	for i, spec := range specs {
		reason := "shared counters cannot be scheduled as a group"
		if !spec.Member && (i+1 == len(specs) || !specs[i+1].Member) {
			opened, err := bpf.OpenRoster(spec, c.MaxCgroups, bpf.SharedOptions{Registry: c.Registry})
			if err == nil {
				c.shared = append(c.shared, roster{opened, spec})
				continue
			}
			unavailable, ok := errors.AsType[*bpf.UnavailableError](err)
			if !ok {
				return err
			}
			reason = strings.TrimSuffix(unavailable.Reason, ".")
		}
		c.plain = append(c.plain, spec)
		refused[reason] = append(refused[reason], spec.Name)
	}
	for _, reason := range slices.Sorted(maps.Keys(refused)) {
		events := strings.Join(refused[reason], ", ")
		c.Notice(fmt.Sprintf("cannot count %s for cgroups through BPF: %s. Using plain counters.", events, reason))
	}
	return nil
}

// matches returns the cgroups that match now, by name.
func (c *cgroups) matches() (map[string]identity, error) {
	found, err := c.hierarchy.Matching(c.Cgroups)
	matches := make(map[string]identity, len(found))
	for _, cgroup := range found {
		var stat unix.Stat_t
		if unix.Stat(cgroup.Path, &stat) == nil {
			name := path.Join("/", strings.TrimPrefix(cgroup.Path, string(c.hierarchy)))
			matches[name] = identity{cgroup.Path, stat.Ino}
		}
	}
	return matches, err
}

// update drops the cgroups that have gone, and then adds new ones while there is room.
func (c *cgroups) update() error {
	matches, err := c.matches()
	if err != nil {
		return err
	}
	for name, m := range c.members {
		if matches[name] != m.identity {
			delete(c.members, name)
			if err := c.drop(m); err != nil {
				return err
			}
		}
	}
	c.overLimit, c.failed = 0, 0
	for _, name := range slices.Sorted(maps.Keys(matches)) {
		switch {
		case c.members[name] != nil:
		case len(c.members) >= c.MaxCgroups:
			c.overLimit++
		default:
			c.add(name, &member{identity: matches[name]})
		}
	}
	if c.overLimit > 0 {
		c.Notice(fmt.Sprintf("more than %d cgroups match, and the rest are left out.\n"+
			"Narrow the patterns, or raise --max-cgroups", c.MaxCgroups))
	}
	return nil
}

func (c *cgroups) add(name string, m *member) {
	err := c.open(m)
	if err == nil {
		c.members[name] = m
		return
	}
	err = errors.Join(err, c.drop(m))
	if unix.Access(m.path, unix.F_OK) != nil {
		return // it has just gone
	}
	c.failed++
	if c.failed == 1 {
		c.Notice(fmt.Sprintf("leaving out cgroup %s: %v", name, err))
	}
}

func (c *cgroups) open(m *member) (err error) {
	for _, r := range c.shared {
		if err := r.Add(m.path); err != nil {
			return err
		}
	}
	if len(c.plain) > 0 {
		targets := []perf.Target{{CPUs: c.cpus, Cgroup: m.path}}
		m.plain, err = start(counting.Request{Specs: c.plain, Targets: targets}, c.Notice)
	}
	return err
}

func (c *cgroups) drop(m *member) (err error) {
	for _, r := range c.shared {
		err = errors.Join(err, r.Remove(m.path))
	}
	if m.plain != nil {
		err = errors.Join(err, m.plain.Close())
	}
	return err
}

// read returns the counts of the cgroups that match now, by name.
func (c *cgroups) read() (_ map[string]counting.Snapshot, err error) {
	if err := c.update(); err != nil {
		return nil, err
	}
	shared := make([]map[string]perf.Count, len(c.shared))
	events := make([]counting.Event, len(c.shared))
	for i, r := range c.shared {
		events[i].Spec = r.spec
		if shared[i], err = r.Read(); err != nil {
			return nil, err
		}
		if r.Mixed() {
			events[i].Inexact = counting.Mixed
			c.Notice(counting.MixedNotice)
		}
	}
	all := make(map[string]counting.Snapshot, len(c.members))
	for name, m := range c.members {
		var snapshot counting.Snapshot
		if m.plain != nil {
			if snapshot, err = m.plain.Read(); err != nil {
				return nil, err
			}
		}
		for i, event := range events {
			snapshot.Counts = append(snapshot.Counts, counting.Count{
				Event:    event,
				Readings: []perf.Reading{{CPU: perf.Any, Thread: perf.Any, Count: shared[i][m.path]}},
			})
		}
		all[name] = snapshot
	}
	return all, nil
}

func (c *cgroups) close() (err error) {
	for _, m := range c.members {
		err = errors.Join(err, c.drop(m))
	}
	for _, r := range slices.Backward(c.shared) {
		err = errors.Join(err, r.Close())
	}
	return err
}
