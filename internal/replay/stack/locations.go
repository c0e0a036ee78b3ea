package stack

import (
	"sync"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/record"
)

// Location is a place in the code, wherever that code was mapped.
type Location struct {
	Object   *machine.Object // nil if nothing was mapped there
	Position uint64          // in the object, or else the address
	Time     uint64          // for JIT code whose address was reused, a time when it was there
	Mode     record.Mode
	Return   bool // a return address: the call that it stands for lies just before
}

// LocationID numbers locations, from 0.
type LocationID uint32

// Locations numbers the distinct locations. It is safe for concurrent use, so its numbers
// follow no order that output may depend on: see [Table.Renumber]. The zero value is empty.
type Locations struct {
	mu   sync.Mutex
	list []Location
	ids  map[Location]LocationID
}

// Intern returns the id of a location, and reports whether it is new.
func (l *Locations) Intern(location Location) (id LocationID, fresh bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	id, known := l.ids[location]
	if known {
		return id, false
	}
	if l.ids == nil {
		l.ids = map[Location]LocationID{}
	}
	id = LocationID(len(l.list))
	l.list = append(l.list, location)
	l.ids[location] = id
	return id, true
}

// All returns the locations so far, indexed by LocationID.
func (l *Locations) All() []Location {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.list[:len(l.list):len(l.list)]
}

// Locator turns addresses into locations. Each goroutine needs its own.
type Locator struct {
	// CodeTime, if set, gives Location.Time for the code of a JIT that has a jitdump, and
	// says whether another sample may get another.
	CodeTime func(Location) (time uint64, varies bool)
	// Found, if set, is told of each location that is new.
	Found func(Location)

	locations *Locations
	// Most addresses repeat, so a cache spares them the search of the address space and
	// the map. Each set is one line of the CPU's cache, the newest address first.
	recent [1 << recentBits][4]recentAddress
}

const recentBits = 13

type recentAddress struct {
	addr    uint64
	context uint32     // the space's version, the mode and the Return bit
	next    LocationID // the id plus one, so that 0 is an empty entry
}

// Use sets the locations that ids are taken from.
func (l *Locator) Use(locations *Locations) {
	if l.locations != nil && l.locations != locations {
		clear(l.recent[:])
	}
	l.locations = locations
}

// Locate returns the location of one of a task's addresses.
func (l *Locator) Locate(task *machine.Task, link record.Link) LocationID {
	space := task.Space(link.Mode)
	context := space.Version()<<4 | uint64(link.Mode)<<1
	if link.Return {
		context |= 1
	}
	set := &l.recent[(link.Addr^context<<40)*golden>>(64-recentBits)]
	for i := range set {
		if recent := &set[i]; recent.addr == link.Addr && uint64(recent.context) == context && recent.next != 0 {
			return recent.next - 1
		}
	}
	id, varies := l.search(space, link)
	if context>>32 == 0 && !varies {
		copy(set[1:], set[:])
		set[0] = recentAddress{link.Addr, uint32(context), id + 1}
	}
	return id
}

func (l *Locator) search(space *machine.Space, link record.Link) (id LocationID, varies bool) {
	location := Location{Mode: link.Mode, Return: link.Return}
	location.Object, location.Position = space.Find(link.Addr)
	if o := location.Object; o != nil && o.Dump() != nil && l.CodeTime != nil {
		location.Time, varies = l.CodeTime(location)
	}
	id, fresh := l.locations.Intern(location)
	if fresh && l.Found != nil {
		l.Found(location)
	}
	return id, varies
}
