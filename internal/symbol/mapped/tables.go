package mapped

import (
	"container/list"
	"sync"
	"time"
)

const (
	maxTableBytes = 128 << 20
	// minTableBytes is what the smallest table counts as, which bounds their number too.
	minTableBytes = 64 << 10
	// inUse is how long after its last use a table is kept in any case. Dropping those
	// that each round needs would only have them read again and again.
	inUse = time.Second
)

// Tables keeps what has been read out of files, such as symbols or unwind information.
// When all Tables of the process together pass their limit, the least recently used
// are dropped, and are read again if they are needed.
//
// The zero value is empty. It is safe for concurrent use.
type Tables[T any] struct {
	budget  *budget // nil for that of the process
	entries map[Key]*entry[T]
}

type entry[T any] struct {
	charge
	read  sync.Once
	value T
	ready bool
}

// A budget is the memory that some Tables share. Its lock guards their entries too.
type budget struct {
	mu      sync.Mutex
	size    int
	charges list.List // the most recently used first
	now     func() time.Time
}

var sharedBudget = budget{now: time.Now}

// A charge is one table's share of a budget.
type charge struct {
	size   int
	used   time.Time
	place  *list.Element // nil once it is dropped
	remove func()        // from its Tables
}

func (b *budget) drop(c *charge) {
	b.size -= c.size
	b.charges.Remove(c.place)
	c.place = nil
	c.remove()
}

func (b *budget) trim() {
	for now := b.now(); b.size > maxTableBytes; {
		oldest := b.charges.Back().Value.(*charge)
		if now.Sub(oldest.used) < inUse {
			return
		}
		b.drop(oldest)
	}
}

func (t *Tables[T]) lock() *budget {
	b := t.budget
	if b == nil {
		b = &sharedBudget
	}
	b.mu.Lock()
	return b
}

// Get returns the table of a file. If there is none, read returns it, with its size in bytes.
func (t *Tables[T]) Get(key Key, read func() (table T, size int)) T {
	e := t.entry(key)
	e.read.Do(func() {
		table, size := read()
		b := t.lock()
		defer b.mu.Unlock()
		e.value = table
		e.ready = true
		if e.place != nil {
			e.size = max(size, minTableBytes)
			b.size += e.size
			b.trim()
		}
	})
	return e.value
}

func (t *Tables[T]) entry(key Key) *entry[T] {
	b := t.lock()
	defer b.mu.Unlock()
	e := t.entries[key]
	if e == nil {
		e = new(entry[T])
		e.place = b.charges.PushFront(&e.charge)
		e.remove = func() { delete(t.entries, key) }
		if t.entries == nil {
			t.entries = map[Key]*entry[T]{}
		}
		t.entries[key] = e
	}
	e.used = b.now()
	b.charges.MoveToFront(e.place)
	return e
}

// Peek returns the table of a file if it has been read. That does not count as a use.
func (t *Tables[T]) Peek(key Key) (table T, ok bool) {
	b := t.lock()
	defer b.mu.Unlock()
	if e := t.entries[key]; e != nil && e.ready {
		return e.value, true
	}
	return table, false
}

// Drop forgets the table of a file.
func (t *Tables[T]) Drop(key Key) {
	b := t.lock()
	defer b.mu.Unlock()
	if e := t.entries[key]; e != nil {
		b.drop(&e.charge)
	}
}

// Clear forgets all tables. It must be called before the Tables are abandoned.
func (t *Tables[T]) Clear() {
	b := t.lock()
	defer b.mu.Unlock()
	for _, e := range t.entries {
		b.drop(&e.charge)
	}
}
