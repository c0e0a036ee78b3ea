package mapped

import (
	"fmt"
	"testing"
	"time"
)

func TestTablesShareOneBudget(t *testing.T) {
	var now time.Time
	b := &budget{now: func() time.Time { return now }}
	symbols, frames := Tables[string]{budget: b}, Tables[string]{budget: b}
	var reads []string
	get := func(tables *Tables[string], path string) {
		t.Helper()
		got := tables.Get(Key{Path: path}, func() (string, int) {
			reads = append(reads, path)
			return path, maxTableBytes / 2
		})
		if got != path {
			t.Errorf("%s has the table of %s", path, got)
		}
	}
	get(&symbols, "a")
	get(&symbols, "b")
	get(&frames, "c")
	get(&symbols, "a") // All are in use, so none has gone.
	now = now.Add(2 * inUse)
	get(&frames, "d") // This drops b and c.
	get(&symbols, "a")
	get(&symbols, "b")
	if fmt.Sprint(reads) != "[a b c d b]" {
		t.Errorf("read %v", reads)
	}
	symbols.Clear()
	frames.Clear()
	if b.size != 0 || b.charges.Len() != 0 {
		t.Errorf("%d bytes of %d tables are left", b.size, b.charges.Len())
	}
}

func TestSmallTablesAreBoundedInNumber(t *testing.T) {
	var now time.Time
	tables := Tables[int]{budget: &budget{now: func() time.Time { return now }}}
	const most = maxTableBytes / minTableBytes
	for i := range 3 * most {
		now = now.Add(time.Millisecond)
		tables.Get(Key{Path: fmt.Sprint(i)}, func() (int, int) { return i, 1 })
	}
	if len(tables.entries) != most {
		t.Errorf("%d tables are kept, want %d", len(tables.entries), most)
	}
}
