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
	"github.com/sideband-perf/sideband/internal/counting"
	"github.com/sideband-perf/sideband/internal/target"
	"github.com/sideband-perf/sideband/internal/view/exposition"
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
	members   map[string]*member // by label

	overLimit, failed int // at the last look
}

type roster struct {
	*bpf.Roster
	spec record.Spec
}

// An identity tells a cgroup from an earlier one of the same name.
type identity struct {
	path  string
	inode uint64
}

type member struct {
	identity
	plain *counting.Set // nil if all events are shared
}

type cgroupCounts struct {
	label string
	counting.Snapshot
}

func followCgroups(o Options, cpus perf.CPUs, specs []record.Spec) (*cgroups, error) {
	hierarchy, err := target.SystemCgroups()
	if err != nil {
		return nil, err
	}
	c := &cgroups{Options: o, hierarchy: hierarchy, cpus: cpus, members: map[string]*member{}}
	if err = c.share(specs); err == nil {
		err = c.look()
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
		c.plain, refused[reason] = append(c.plain, spec), append(refused[reason], spec.Name)
	}
	for _, reason := range slices.Sorted(maps.Keys(refused)) {
		c.Notice(fmt.Sprintf("cannot count %s for cgroups through BPF: %s. Using plain counters.", strings.Join(refused[reason], ", "), reason))
	}
	return nil
}

// matches returns the cgroups that match now, by label.
func (c *cgroups) matches() (map[string]identity, error) {
	found, err := c.hierarchy.Matching(c.Cgroups)
	matches := make(map[string]identity, len(found))
	for _, cgroup := range found {
		var stat unix.Stat_t
		if unix.Stat(cgroup.Path, &stat) == nil {
			label := exposition.Text(path.Join("/", strings.TrimPrefix(cgroup.Path, string(c.hierarchy))))
			matches[label] = identity{cgroup.Path, stat.Ino}
		}
	}
	return matches, err
}

// look drops the cgroups that have gone, and then adds new ones while there is room.
func (c *cgroups) look() error {
	matches, err := c.matches()
	if err != nil {
		return err
	}
	for label, m := range c.members {
		if matches[label] != m.identity {
			delete(c.members, label)
			if err := c.drop(m); err != nil {
				return err
			}
		}
	}
	c.overLimit, c.failed = 0, 0
	for _, label := range slices.Sorted(maps.Keys(matches)) {
		switch {
		case c.members[label] != nil:
		case len(c.members) >= c.MaxCgroups:
			c.overLimit++
		default:
			c.admit(label, &member{identity: matches[label]})
		}
	}
	if c.overLimit > 0 {
		c.Notice(fmt.Sprintf("more than %d cgroups match, and the rest are left out.\nNarrow the patterns, or raise --max-cgroups", c.MaxCgroups))
	}
	return nil
}

func (c *cgroups) admit(label string, m *member) {
	err := c.open(m)
	if err == nil {
		c.members[label] = m
		return
	}
	err = errors.Join(err, c.drop(m))
	if unix.Access(m.path, unix.F_OK) != nil {
		return // it has just gone
	}
	if c.failed++; c.failed == 1 {
		c.Notice(fmt.Sprintf("leaving out cgroup %s: %v", label, err))
	}
}

func (c *cgroups) open(m *member) (err error) {
	for _, r := range c.shared {
		if err := r.Add(m.path); err != nil {
			return err
		}
	}
	if len(c.plain) > 0 {
		m.plain, err = start(counting.Request{Specs: c.plain, Targets: []perf.Target{{CPUs: c.cpus, Cgroup: m.path}}}, c.Notice)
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

// read returns the counts of the cgroups that match now, in the order of their labels.
func (c *cgroups) read() (all []cgroupCounts, err error) {
	if err := c.look(); err != nil {
		return nil, err
	}
	shared := make([]map[string]perf.Count, len(c.shared))
	for i, r := range c.shared {
		if shared[i], err = r.Read(); err != nil {
			return nil, err
		}
	}
	for _, label := range slices.Sorted(maps.Keys(c.members)) {
		m, group := c.members[label], cgroupCounts{label: label}
		if m.plain != nil {
			if group.Snapshot, err = m.plain.Read(); err != nil {
				return nil, err
			}
		}
		for i, r := range c.shared {
			reading := perf.Reading{CPU: perf.Any, Thread: perf.Any, Count: shared[i][m.path]}
			group.Counts = append(group.Counts, counting.Count{Event: counting.Event{Spec: r.spec}, Readings: []perf.Reading{reading}})
		}
		all = append(all, group)
	}
	return all, nil
}

func (c *cgroups) account(page *exposition.Page) {
	page.Family("sideband_cgroups", "Cgroups that are counted.").Add(float64(len(c.members)))
	leftOut := page.Family("sideband_cgroups_left_out", "Cgroups that match but have no series, because of --max-cgroups or an error.")
	leftOut.Add(float64(c.overLimit), "cause", "limit")
	leftOut.Add(float64(c.failed), "cause", "error")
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
