//go:build linux

package meter

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/record"
)

const (
	joinTimeout  = 10 * time.Second
	leaveTimeout = 2 * time.Second // the next user tidies up if this one cannot
)

var errNoLeader = errors.New("the entry does not describe a leader")

// Share is one user's hold on a leader. The link holds the program, the program its
// maps and one map the events, so the events close with the last user, however that ends.
type Share struct {
	path   string
	attr   record.Attr
	link   link.Link
	events *ebpf.Map
	latest *ebpf.Map // the leader's last reading; nil if it keeps none that is known

	restoreLimit func()
}

// Join finds the leader for attr in the registry at path, or starts one on cpus.
func Join(path string, attr record.Attr, cpus []int) (_ *Share, err error) {
	share := &Share{path: path, attr: Counting(attr), restoreLimit: sys.LiftMemoryLock()}
	defer func() {
		if err != nil {
			share.restoreLimit()
		}
	}()
	r, err := lockRegistry(path, true, joinTimeout)
	if err != nil {
		return nil, err
	}
	defer r.unlock()
	if err := share.join(r, cpus); err != nil {
		share.release()
		_ = r.tidy() // the first error is the one to tell
		return nil, err
	}
	return share, nil
}

func (s *Share) join(r *registry, cpus []int) error {
	keys, err := registryKeys(s.attr, int(r.table.KeySize()))
	if err != nil {
		return fmt.Errorf("the event does not fit the keys of %s: %w", s.path, err)
	}
	live, err := r.removeDead()
	if err != nil {
		return err
	}
	for _, key := range keys {
		found, ok := live[string(key)]
		if !ok {
			continue
		}
		if err = s.adopt(found); err == nil {
			return nil
		}
		s.release()
		if !errors.Is(err, errNoLeader) && !errors.Is(err, os.ErrNotExist) { // or its last user has just left
			return Explain("open a shared counter", err)
		}
	}
	// perf has no fallback for a full map, so a quarter is left to it.
	capacity := int(r.table.MaxEntries())
	if len(live) >= capacity-capacity/4 {
		return fmt.Errorf("%s is full: %d counters are shared already", s.path, len(live))
	}
	if len(live) >= capacity/2 {
		keys = keys[:1]
	}
	created, err := s.lead(cpus)
	if err != nil {
		return err
	}
	for _, key := range keys {
		if err := r.table.Put(key, created); err != nil {
			return Explain("change "+s.path, err)
		}
	}
	return nil
}

// adopt takes hold of a running leader, ours or perf's.
func (s *Share) adopt(found entry) (err error) {
	if s.link, err = link.NewFromID(found.Link); err != nil {
		return err
	}
	ids, err := mapsOf(s.link)
	if err != nil {
		return err
	}
	registered := false
	for _, id := range ids {
		registered = registered || id == found.Steps
		if err := s.adoptMap(id); err != nil {
			return err
		}
	}
	if !registered || s.events == nil {
		return errNoLeader
	}
	return nil
}

func mapsOf(l link.Link) ([]ebpf.MapID, error) {
	attached, err := l.Info()
	if err != nil {
		return nil, err
	}
	program, err := ebpf.NewProgramFromID(attached.Program)
	if err != nil {
		return nil, err
	}
	defer program.Close()
	info, err := program.Info()
	if err != nil {
		return nil, err
	}
	ids, _ := info.MapIDs()
	return ids, nil
}

func (s *Share) adoptMap(id ebpf.MapID) error {
	m, err := ebpf.NewMapFromID(id)
	if err != nil {
		return err
	}
	info, err := m.Info()
	switch {
	case err != nil:
	case s.events == nil && m.Type() == ebpf.PerfEventArray:
		s.events = m
		return nil
	case s.latest == nil && m.Type() == ebpf.PerCPUArray && info.Name == "prev_readings" &&
		int(m.ValueSize()) == binary.Size(Total{}):
		s.latest = m
		return nil
	}
	return errors.Join(err, m.Close())
}

// lead starts a leader and returns its entry.
func (s *Share) lead(cpus []int) (entry, error) {
	collection, err := object{name: "leader"}.load()
	if err != nil {
		return entry{}, err
	}
	defer collection.Close()
	s.events = collection.DetachMap("events")
	s.latest = collection.DetachMap("prev_readings")
	if err := install(s.events, 0, s.attr, cpus); err != nil {
		return entry{}, err
	}
	if s.link, err = attach("sched_switch", collection.Programs["on_switch"]); err != nil {
		return entry{}, err
	}
	info, err := s.link.Info()
	if err != nil {
		return entry{}, err
	}
	steps, err := mapID(collection.Maps["diff_readings"])
	return entry{info.ID, steps}, err
}

func attach(tracepoint string, program *ebpf.Program) (link.Link, error) {
	l, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: tracepoint, Program: program})
	if err != nil {
		return nil, Explain("attach to the tracepoint "+tracepoint, err)
	}
	return l, nil
}

// install opens an event on each CPU and hands it over to events, at row plus the CPU's number.
func install(events *ebpf.Map, row int, attr record.Attr, cpus []int) error {
	for _, cpu := range cpus {
		fd, err := sys.Kernel{}.OpenEvent(attr, -1, cpu, -1, 0)
		if err != nil {
			return explainOpen(err)
		}
		err = events.Put(uint32(row+cpu), uint32(fd))
		_ = unix.Close(fd)
		if err != nil {
			return Explain("read the event from BPF", err)
		}
	}
	return nil
}

func explainOpen(err error) error {
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.ENODEV) {
		return &reason{"this machine does not support the event", err}
	}
	return Explain("open the event on every CPU", err)
}

func (s *Share) release() {
	if s.link != nil {
		_ = s.link.Close()
	}
	_ = s.events.Close()
	_ = s.latest.Close()
	s.link, s.events, s.latest = nil, nil, nil
}

// Close lets go of the leader, and clears its entry if nobody else holds it.
func (s *Share) Close() {
	defer s.restoreLimit()
	s.release()
	if r, err := lockRegistry(s.path, false, leaveTimeout); err == nil {
		_ = r.tidy() // a dead entry holds nothing, and the next user tries again
		r.unlock()
	}
}
