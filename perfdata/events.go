package perfdata

import (
	"fmt"
	"slices"

	"github.com/sideband-perf/sideband/record"
)

const (
	anonymousGroup = "{anon_group}"
	maxEvents      = 1 << 16
	maxEventCPUs   = 1 << 20 // in all: a range of thousands takes only 8 bytes
)

// Events returns the events, in the order of [record.Layout.Attrs]. Each has a
// name: the recording's, or else one made from its attr.
func (r *Reader) Events() []Event {
	if r == nil {
		return nil
	}
	if r.named == nil {
		r.named = slices.Clone(r.events)
		nameEvents(r.named, r.header.TracingData, r.eventTypes)
	}
	return r.named
}

// nameEvents names the events that have no name.
func nameEvents(events []Event, tracingData []byte, eventTypes map[uint64]string) {
	var formats map[uint64]string
	for i := range events {
		e := &events[i]
		if e.Name == "" && e.Attr.Type == record.PMUTracepoint {
			if formats == nil {
				formats = tracepointNames(tracingData)
			}
			if e.Name = formats[e.Attr.Config]; e.Name == "" {
				e.Name = eventTypes[e.Attr.Config]
			}
		}
		if e.Name == "" {
			e.Name = attrName(e.Attr)
		}
	}
}

func (r *Reader) addEvent(attr record.Attr, size int, ids []uint64) error {
	if len(r.events) == maxEvents {
		return fmt.Errorf("expected at most %d events", maxEvents)
	}
	if err := r.layout.Add(attr, ids); err != nil {
		return err
	}
	r.events = append(r.events, Event{Attr: attr, AttrSize: size, IDs: ids})
	return nil
}

func (r *Reader) updateEvent(u *record.EventUpdate) error {
	if r.eventCPUs += len(u.CPUs); r.eventCPUs > maxEventCPUs {
		return fmt.Errorf("expected the events to list at most %d CPUs in all", maxEventCPUs)
	}
	i, ok := r.layout.Event(u.ID)
	if !ok {
		return nil
	}
	switch e := &r.events[i]; u.Kind {
	case record.UpdateUnit:
		e.Unit = u.Text
	case record.UpdateScale:
		e.Scale = u.Scale
	case record.UpdateName:
		e.Name = u.Text
	case record.UpdateCPUs:
		e.CPUs = u.CPUs
	}
	return nil
}

// readEventNames reads FeatureEvents, which repeats the attrs and adds names.
func (r *Reader) readEventNames(c *codec) {
	n, attrSize := c.In.U32(), c.In.U32()
	for i := range c.In.Count(uint64(n), 8) {
		var name string
		c.In.Bytes(uint64(attrSize))
		count := c.In.U32()
		c.text(&name)
		ids := c.In.U64s(nil, uint64(count))
		if c.Err() != nil {
			return
		}
		if len(ids) > 0 {
			if owner, ok := r.layout.Event(ids[0]); ok {
				i = owner
			}
		}
		if i < len(r.events) {
			r.events[i].Name = name
		}
	}
}

func (w *Writer) encodeEventNames(c *codec) {
	c.U32(new(uint32(len(w.events))))
	c.U32(new(uint32(w.attrSize)))
	for _, e := range w.events {
		w.encodeAttr(c, e.Attr)
		c.U32(new(uint32(len(e.IDs))))
		c.text(&e.Name)
		c.Words(&e.IDs, uint64(len(e.IDs)))
	}
}

func (w *Writer) encodeAttr(c *codec, attr record.Attr) {
	var err error
	if c.Out, err = attr.Append(c.Out, w.layout.ByteOrder(), w.attrSize); err != nil {
		c.In.Fail(err)
	}
}

// group is an entry of FeatureGroups.
type group struct {
	name         string
	leader, size uint32
}

func (c *codec) groups(v *[]group) {
	list(c, v, 12, func(g *group) {
		c.text(&g.name)
		c.U32(&g.leader)
		c.U32(&g.size)
	})
}

func (r *Reader) readGroups(c *codec) {
	var groups []group
	c.groups(&groups)
	var next uint64
	for _, g := range groups {
		end := uint64(g.leader) + uint64(g.size)
		c.Require(uint64(g.leader) >= next && g.size > 0 && end <= uint64(len(r.events)), "expected groups of the recording's events, in order")
		if c.Err() != nil {
			return
		}
		if g.name != anonymousGroup {
			r.events[g.leader].Group = g.name
		}
		for next = uint64(g.leader) + 1; next < end; next++ {
			r.events[next].Member = true
		}
	}
}

func groupsOf(events []Event) (groups []group) {
	for leader, end := 0, 1; leader < len(events); leader, end = end, end+1 {
		for end < len(events) && events[end].Member {
			end++
		}
		name := events[leader].Group
		if name == "" {
			name = anonymousGroup
		}
		if end-leader > 1 {
			groups = append(groups, group{name, uint32(leader), uint32(end - leader)})
		}
	}
	return groups
}
