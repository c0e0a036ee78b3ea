package runtimes

import (
	"bytes"
	"errors"
	"math"
	"testing"
)

func TestBadPointersCostBoundedWork(t *testing.T) {
	target := make([]byte, 256)
	target[8] = 8 // It points at itself.
	copy(target[120:], "across two pieces")
	open := func() *Memory { return NewMemory(bytes.NewReader(target), 1024) }

	if m := open(); m.String(120, 100) != "across two pieces" || m.String(120, 3) != "acr" || m.Err() != nil {
		t.Errorf("a string was not read: %v", m.Err())
	}
	cycle := open()
	for at := uint64(8); at != 0; {
		at = cycle.U64(at)
	}
	if !errors.Is(cycle.Err(), ErrBudget) {
		t.Errorf("a cycle ended with %v", cycle.Err())
	}
	for _, size := range []int{-1, math.MaxInt} {
		if m := open(); m.Bytes(0, size) != nil || !errors.Is(m.Err(), ErrBudget) {
			t.Errorf("a length of %d gave %v", size, m.Err())
		}
	}
	if m := open(); m.U64(math.MaxUint64) != 0 || m.U8(8) != 0 || m.Err() == nil {
		t.Error("reading went on after a wild pointer")
	}
}
