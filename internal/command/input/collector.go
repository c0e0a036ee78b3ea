package input

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// While a recording is read, nearly all that is allocated is kept, and little of it has
// pointers. So early collections find nothing, and later ones are cheap. The collector's
// default, to let the heap double, suits neither.
const (
	firstCollection = 44 << 20 // bytes of heap
	leastHeadroom   = 24 << 20
	leastPercent    = 30
	// The runtime starts its first collection at this size times the percentage.
	heapMinimum = 4 << 20
)

// paceCollector sets the collector's pace for reading, unless the user has.
func paceCollector(first uint64) {
	paced.Do(func() {
		if os.Getenv("GOGC") != "" {
			return
		}
		// A command that has recorded first has a heap already, which the percentage multiplies.
		setHeadroom(first)
		afterCollection()
	})
}

var paced sync.Once

// PaceForPrinting is for a command that prints sample by sample, before it opens its input. Its pages
// are full of pointers and are used again, so a collection costs it much and frees little.
func PaceForPrinting() { paceCollector(2 * firstCollection) }

// setHeadroom lets the heap grow by some bytes, or by leastPercent if that is more.
func setHeadroom(bytes uint64) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(max(leastPercent, 100*bytes/max(heapMinimum, live[0].Value.Uint64()))))
}

// afterCollection sets the pace anew, once the next collection has told what is kept.
func afterCollection() {
	marker := new([64]byte) // Smaller objects may share their memory with some that stay.
	runtime.AddCleanup(marker, func(struct{}) {
		setHeadroom(leastHeadroom)
		afterCollection()
	}, struct{}{})
}
