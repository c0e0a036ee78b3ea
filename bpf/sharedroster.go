//go:build linux

package bpf

import (
	"errors"
	"fmt"
	"sync"

	"github.com/sideband-perf/sideband/internal/count/meter"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// Roster is a shared counter for cgroups that come and go. Adding or removing one does
// not disturb the counts of the others, and takes no descriptor.
type Roster struct {
	mu      sync.Mutex
	plan    sharedPlan
	source  *sharedSource // nil once closed
	members map[string]rosterMember
	names   map[uint64]string // by id
	free    []int             // accounts, the longest unused first
}

type rosterMember struct {
	id      uint64
	account int
	start   meter.Total
}

// OpenRoster opens an empty roster, on all CPUs, with room for size cgroups at a time.
// An [*UnavailableError] says that [perf.Open] may do better.
func OpenRoster(spec record.Spec, size int, options SharedOptions) (*Roster, error) {
	if size < 1 {
		return nil, errors.New("a roster needs room for a cgroup")
	}
	plan, err := planShared(perf.CPUs{}, spec, options)
	if err != nil {
		return nil, err
	}
	if err := checkSliceable(spec); err != nil {
		return nil, unavailable(spec, err)
	}
	if _, err := plan.cgroupID("/"); err != nil {
		return nil, err
	}
	holder := new(Shared)
	if err := plan.open(func(share *meter.Share) (*meter.Follower, error) { return share.FollowRoster(size) }, holder); err != nil {
		return nil, err
	}
	r := &Roster{plan: plan, source: holder.source, members: map[string]rosterMember{}, names: map[uint64]string{}, free: make([]int, size)}
	for account := range r.free {
		r.free[account] = account
	}
	return r, nil
}

// Add starts to count a cgroup, named as for [perf.CgroupPath], with its descendants.
func (r *Roster) Add(cgroup string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.source == nil {
		return perf.ErrClosed
	}
	id, err := r.plan.cgroupID(cgroup)
	if err != nil {
		return err
	}
	if _, named := r.members[cgroup]; named || r.names[id] != "" {
		return fmt.Errorf("cgroup %s is on the roster already", cgroup)
	}
	if len(r.free) == 0 {
		return fmt.Errorf("no room for cgroup %s: the roster holds %d", cgroup, len(r.members))
	}
	account := r.free[0]
	if err := r.source.follower.Enrol(id, account); err != nil {
		return err
	}
	// The slices that are running began before this moment.
	err = r.source.flush(r.plan.cpus)
	var start []meter.Total
	if err == nil {
		start, err = r.source.follower.Totals(account)
	}
	if err != nil {
		return errors.Join(err, r.source.follower.Dismiss(id))
	}
	r.members[cgroup], r.names[id], r.free = rosterMember{id, account, meter.Sum(start)}, cgroup, r.free[1:]
	return nil
}

// Remove forgets a cgroup, which need no longer exist. It ignores one that was not added.
func (r *Roster) Remove(cgroup string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.source == nil {
		return perf.ErrClosed
	}
	member, found := r.members[cgroup]
	if !found {
		return nil
	}
	if err := r.source.follower.Dismiss(member.id); err != nil {
		return err
	}
	delete(r.members, cgroup)
	delete(r.names, member.id)
	r.free = append(r.free, member.account)
	return nil
}

// Read returns each cgroup's count since it was added, or an error that matches
// [ErrInexact]. It interrupts each CPU once, however many cgroups there are.
func (r *Roster) Read() (map[string]perf.Count, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.source == nil {
		return nil, perf.ErrClosed
	}
	if err := r.source.flush(r.plan.cpus); err != nil {
		return nil, err
	}
	counts := make(map[string]perf.Count, len(r.members))
	for name, member := range r.members {
		byCPU, err := r.source.follower.Totals(member.account)
		if err != nil {
			return nil, err
		}
		total := meter.Sum(byCPU).Minus(member.start)
		counts[name] = perf.Count{Value: total.Value, Enabled: total.Enabled, Running: total.Running()}
	}
	return counts, nil
}

// Mixed is as [Shared.Mixed], for any cgroup that has been on the roster.
func (r *Roster) Mixed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.source != nil && r.source.follower.Mixed()
}

// Close ends this use of the counter. Later calls do nothing.
func (r *Roster) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	source := r.source
	r.source = nil
	if source == nil {
		return nil
	}
	return source.close()
}
