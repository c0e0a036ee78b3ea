package sys

import "testing"

func TestReadCounter(t *testing.T) {
	// The counter is 48 bits wide and counts up to zero. The clock is 16 bits wide, has
	// wrapped, and ticks every 1.5 ns.
	page := Page{
		Index: 3, Offset: 1000, Pmc_width: 48, Time_enabled: 500, Time_running: 200,
		Capabilities: canReadCounter | canReadTime | clockIsShort,
		Time_cycles:  0x1fff0, Time_mask: 0xffff, Time_mult: 3, Time_shift: 1, Time_offset: 1<<64 - 0x1fff0*3/2,
	}
	reads := 0
	counter := func(index uint32) uint64 {
		if reads++; reads == 1 { // the thread is interrupted, and the page changes
			page.Lock, page.Offset = 2, 2000
		}
		if index != 2 {
			t.Errorf("read counter %d", index)
		}
		return 1<<48 - 10
	}
	clock := func() uint64 { return 0x10 }
	if value, enabled, running, ok := page.readCounter(counter, clock); value != 1990 || enabled != 548 || running != 248 || !ok {
		t.Errorf("read %d, %d, %d, %v", value, enabled, running, ok)
	}
	for _, unreadable := range []Page{{Capabilities: page.Capabilities}, {Index: 1, Capabilities: canReadCounter}} {
		if _, _, _, ok := unreadable.ReadCounter(); ok {
			t.Errorf("read a counter with index %d and capabilities %#x", unreadable.Index, unreadable.Capabilities)
		}
	}
}

func TestGoroutine(t *testing.T) {
	mine, other := Goroutine(), make(chan uintptr)
	go func() { other <- Goroutine() }()
	if theirs := <-other; mine == 0 || theirs == mine || Goroutine() != mine {
		t.Errorf("goroutines %#x and %#x", mine, theirs)
	}
}
