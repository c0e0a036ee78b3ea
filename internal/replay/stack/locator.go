package stack

import (
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/record"
)

// Locator turns addresses into locations. Each goroutine needs its own.
type Locator struct {
	// CodeTime, if set, gives Location.Time for the code of a JIT that has a jitdump.
	CodeTime func(Location) uint64
	// AllJITs asks CodeTime of the other JITs too, whose perf maps the recorder may have dated. That is slower.
	AllJITs bool
	// Found, if set, is told of each location that is new.
	Found func(Location)

	locations *Locations
	// Most addresses lie in a mapping that was hit a moment ago. These are by the address
	// space and the part of it.
	recent [1 << recentBits]recentMapping
}

const recentBits = 8

type recentMapping struct {
	version     uint64 // of the space
	start, size uint64
	offset      uint64 // from an address to its position
	tag         uint32
}

// Use sets the locations that ids are taken from.
func (l *Locator) Use(locations *Locations) { l.locations = locations }

// Locate returns the location of one of a task's addresses.
func (l *Locator) Locate(task *machine.Task, link record.Link) LocationID {
	const partBits = 20
	space := task.SpaceOf(link)
	version := space.Version()
	m := &l.recent[(version^link.Addr>>partBits<<16)*golden>>(64-recentBits)]
	if (m.version != version || link.Addr-m.start >= m.size) && !l.fill(m, space, link) {
		return l.search(space, link)
	}
	k := key{link.Addr + m.offset, m.tag}
	if link.Return {
		k.tag |= 1
	}
	if x := l.locations.index.Load(); x != nil {
		if _, tagged := x.find(k); tagged != 0 {
			return LocationID(tagged) - 1
		}
	}
	return l.search(space, link)
}

// fill takes the mapping of an address, and reports whether the locations in it have keys.
func (l *Locator) fill(m *recentMapping, space *machine.Space, link record.Link) bool {
	found := space.Mapping(link.Addr)
	if found == nil || l.isTimed(found.Object) {
		return false
	}
	tag, ok := tagOf(found.Object, link.Mode, false)
	if ok {
		*m = recentMapping{space.Version(), found.Start, found.End - found.Start, found.Position - found.Start, tag}
	}
	return ok
}

// isTimed reports whether the code at an address of an object can depend on the time.
func (l *Locator) isTimed(o *machine.Object) bool {
	return o.Dump() != nil || l.AllJITs && o.Kind == machine.Anonymous
}

func (l *Locator) search(space *machine.Space, link record.Link) LocationID {
	location := Location{Mode: link.Mode, Return: link.Return}
	location.Object, location.Position = space.Find(link.Addr)
	if o := location.Object; o != nil && l.isTimed(o) && l.CodeTime != nil {
		location.Time = l.CodeTime(location)
	}
	id, fresh := l.locations.Intern(location)
	if fresh && l.Found != nil {
		l.Found(location)
	}
	return id
}
