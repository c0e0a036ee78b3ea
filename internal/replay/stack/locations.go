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

func (k key) hash() uint64 { return (k.position ^ uint64(k.tag)<<40) * golden }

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
	for i := k.hash() >> (x.shift & 63); ; i++ {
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
