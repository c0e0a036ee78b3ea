package sched

import "testing"

func TestASliceHasOnlyTheSpansThatWereSeen(t *testing.T) {
	tr := newTracker()
	a, b := tr.thread(1), tr.thread(2)
	leave := func(from, to *Thread, time uint64, state byte, want [3]Span) {
		t.Helper()
		s := Slice{Thread: from, Next: to, End: time, State: state}
		tr.leave(&s)
		if got := [3]Span{s.Wait, s.Delay, s.Run}; got != want {
			t.Errorf("at %d the wait, delay and run are %v, want %v", time, got, want)
		}
	}
	leave(a, b, 100, 'S', [3]Span{Unknown, Unknown, Unknown}) // It ran before the recording began.
	tr.wake(a, 130)
	leave(b, a, 150, 'R', [3]Span{Unknown, Unknown, 50})
	tr.wake(a, 159) // It is woken on its way out.
	leave(a, b, 160, 'S', [3]Span{50, 20, 10})
	leave(b, a, 200, 'D', [3]Span{10, 10, 40}) // It was preempted.
	leave(a, b, 205, 'S', [3]Span{40, 40, 5})
	leave(b, tr.thread(3), 210, 'R', [3]Span{5, Unknown, 5}) // Its wake-up is missing.
	leave(b, tr.thread(3), 300, 'R', [3]Span{Unknown, Unknown, Unknown})
	tr.arrive(0, 320)
	leave(b, a, 330, 'R', [3]Span{20, 20, 10})
	tr.forget()
	leave(a, b, 400, 'S', [3]Span{Unknown, Unknown, Unknown})
	leave(b, a, 410, 'Z', [3]Span{Unknown, Unknown, 10})
	if !b.Ended || tr.thread(2) == b {
		t.Error("a thread that has ended keeps its id")
	}
}

func TestStatesAreSpelledAsByPs(t *testing.T) {
	for state, want := range map[uint64]byte{0: 'R', 256: 'R', 1: 'S', 2: 'D', 16: 'X', 32: 'Z', 128: 'I'} {
		if got := stateOf(state); got != want {
			t.Errorf("state %d is %c, want %c", state, got, want)
		}
	}
}
