package sched

import "testing"

func TestRowsLeaveUnknownSpansOutOfTheirSums(t *testing.T) {
	var r Result
	for tid, delays := range [][]Span{{1000, Unknown, 5000}, {9000}, {Unknown}} {
		thread := &Thread{TID: int32(tid), Comm: []string{"worker", "worker", "main"}[tid]}
		for i, delay := range delays {
			thread.Totals.add(&Slice{CPU: int32(i), Start: 100 + uint64(delay), Delay: delay, Run: Unknown})
			r.Delays.add(delay)
		}
		r.Threads = append(r.Threads, thread)
	}
	order, err := ParseOrder(" AVG, pid")
	if err != nil {
		t.Fatal(err)
	}
	rows := r.Rows(true)
	order.Sort(rows)
	w := rows[0]
	if w.Threads != 2 || w.Slices != 4 || w.Moves != 2 || w.Delay.Mean() != 5000 || w.Delay.MaxEnd != 9100 {
		t.Errorf("the workers have %+v", w)
	}
	if m := rows[1]; m.Delay.Mean() != Unknown || m.Run.Mean() != Unknown {
		t.Errorf("a thread with no known span has %+v", m)
	}
	if want := (Histogram{1: 1, 3: 1, 4: 1}); r.Delays != want {
		t.Errorf("the histogram is %v", r.Delays[:5])
	}
}
