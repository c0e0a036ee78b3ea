package aggregate

import (
	"unsafe"

	"github.com/sideband-perf/sideband/internal/replay/stack"
)

// left is the class of what is left out.
const left = -1

// classify numbers the distinct keys of items from 0, and returns each item's
// number and each number's first item. An item without a key is left out.
func classify[T any, K comparable](items []T, key func(*T) (K, bool)) (classes, firsts []int32) {
	var c classifier[K]
	classes = make([]int32, len(items))
	for i := range items {
		classes[i] = left
		if k, ok := key(&items[i]); ok {
			classes[i] = c.number(k, i)
		}
	}
	return classes, c.firsts
}

type classifier[K comparable] struct {
	numbers map[K]int32
	firsts  []int32
}

func (c *classifier[K]) number(key K, item int) int32 {
	n, seen := c.numbers[key]
	if !seen {
		if c.numbers == nil {
			c.numbers = map[K]int32{}
		}
		n = int32(len(c.firsts))
		c.numbers[key] = n
		c.firsts = append(c.firsts, int32(item))
	}
	return n
}

// classifyFunctions is classify for a key that is the same throughout a function. It leaves
// out the frames that keep refuses, unless that is nil.
func classifyFunctions[K comparable](frames []stack.Frame, key func(*stack.Frame) K, keep func(*stack.Frame) bool) (classes, firsts []int32) {
	var c classifier[K]
	classes = make([]int32, len(frames))
	twins := new(twins)
	for i := range frames {
		f := &frames[i]
		if keep != nil && !keep(f) {
			classes[i] = left
			continue
		}
		twin := twins.place(f)
		if !twin.is(f) {
			*twin = twinOf(f, c.number(key(f), i))
		}
		classes[i] = twin.class
	}
	return classes, c.firsts
}

// twins remembers the class of some functions. The frames of one function share the bytes
// of its name, so their address finds it without hashing the name.
type twins [1 << twinBits]twin

const twinBits = 13

type twin struct {
	symbol, object string
	start          uint64
	class          int32
	kind           stack.Kind
	level          byte
}

func (t *twins) place(f *stack.Frame) *twin {
	const golden = 0x9e3779b97f4a7c15
	address := uint64(uintptr(unsafe.Pointer(unsafe.StringData(f.Symbol))))
	return &t[address*golden>>(64-twinBits)]
}

func twinOf(f *stack.Frame, class int32) twin {
	return twin{f.Symbol, f.Object, f.Start, class, f.Kind, f.Level()}
}

func (t *twin) is(f *stack.Frame) bool {
	if f.Symbol == "" || t.kind != f.Kind || t.level != f.Level() {
		return false
	}
	return (t.start == f.Start || f.Kind == stack.Inlined) && t.symbol == f.Symbol && t.object == f.Object
}
