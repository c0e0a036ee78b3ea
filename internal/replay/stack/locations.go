package stack

import (
	"cmp"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/sideband-perf/sideband/internal/grow"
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
	index atomic.Pointer[index] // read without the lock

	mu     sync.Mutex
	list   []Location
	others map[Location]LocationID // those that have no key
}

// A key is a location in few bits: its position, and a tag made of its object, mode and Return.
type key struct {
	position uint64
	tag      uint32
}

const tagBits = 4

func tagOf(o *machine.Object, mode record.Mode, isReturn bool) (tag uint32, ok bool) {
	var id uint64
	if o != nil {
		id = o.ID
	}
	tag = uint32(id)<<tagBits | uint32(mode&7)<<1
	if isReturn {
		tag |= 1
	}
	return tag, id < 1<<(32-tagBits) && (id != 0 || o == nil)
}

// An index finds locations by their keys, with open addressing. Nearly every address of a
// recording is looked up in it, by all cores, so that takes one cache line and no lock.
type index struct {
	entries []indexEntry // the length is a power of two
	shift   int
}

type indexEntry struct {
	position atomic.Uint64
	tagged   atomic.Uint64 // the tag, and below it the id plus one; 0 until the entry is whole
}

// find returns the entry that has a key, or else the empty one where it belongs, and what that held.
func (x *index) find(k key) (*indexEntry, uint64) {
	mask := uint64(len(x.entries) - 1)
	for i := (k.position ^ uint64(k.tag)<<40) * golden >> x.shift; ; i++ {
		e := &x.entries[i&mask]
		tagged := e.tagged.Load()
		if tagged == 0 || uint32(tagged>>32) == k.tag && e.position.Load() == k.position {
			return e, tagged
		}
	}
}

// grown returns a larger index with the same entries. Those who still read the old one only miss the newest.
func (x *index) grown() *index {
	size := max(1<<13, 2*len(x.entries))
	larger := &index{entries: make([]indexEntry, size), shift: 64 - bits.TrailingZeros(uint(size))}
	clear(larger.entries) // Reading fresh pages before writing them would fault each twice.
	for i := range x.entries {
		if tagged := x.entries[i].tagged.Load(); tagged != 0 {
			position := x.entries[i].position.Load()
			e, _ := larger.find(key{position, uint32(tagged >> 32)})
			e.position.Store(position)
			e.tagged.Store(tagged)
		}
	}
	return larger
}

// Intern returns the id of a location, and reports whether it is new.
func (l *Locations) Intern(location Location) (id LocationID, fresh bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	id = LocationID(len(l.list))
	tag, ok := tagOf(location.Object, location.Mode, location.Return)
	if ok && location.Time == 0 {
		x := l.index.Load()
		if x == nil || 5*len(l.list) >= 3*len(x.entries) {
			x = cmp.Or(x, new(index)).grown()
			l.index.Store(x)
		}
		e, tagged := x.find(key{location.Position, tag})
		if tagged != 0 {
			return LocationID(tagged) - 1, false
		}
		e.position.Store(location.Position)
		e.tagged.Store(uint64(tag)<<32 | uint64(id+1))
	} else if known, ok := l.others[location]; ok {
		return known, false
	} else {
		if l.others == nil {
			l.others = map[Location]LocationID{}
		}
		l.others[location] = id
	}
	l.list = grow.Append(l.list, location)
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
