package testprofile

import (
	"testing"

	"github.com/sideband-perf/sideband/internal/replay/waits"
	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/record"
)

// WriteWaits writes a recording of 100 ms from the time 1 s on, and returns its path. Process 7,
// app, runs in work for 30 ms, sleeps in lock for 60 ms until process 8 wakes it, and is
// preempted in work for 10 ms. Process 8, idle, sleeps in poll all the time. All are called by main.
func WriteWaits(t testing.TB) string {
	t.Helper()
	const ms, start, base = 1_000_000, 1_000_000_000, 0x10000
	const main, work, lock, poll = base + 0x10, base + 0x110, base + 0x210, base + 0x310
	offCPU := synthetic.Clock(waits.Fields)
	offCPU.Name, offCPU.Attr.Config = waits.EventName, record.SoftwareBPFOutput
	r := synthetic.New(t, synthetic.Clock(0), offCPU)
	r.Add(synthetic.Comm(7, 1, "app"), synthetic.Comm(8, 1, "idle"))
	r.Program(7, 2, base, "/bin/app", "main", "work", "lock", "poll")
	r.Program(8, 2, base, "/bin/idle", "main", "work", "lock", "poll")
	for i := range uint64(30) {
		s := synthetic.Sample(7, start+(i+1)*ms, work, main)
		s.Period = ms
		r.Add(s)
	}
	wait := func(pid int32, from, until, addr uint64, d waits.Details) {
		s := synthetic.Sample(pid, start+until*ms, addr, main)
		s.Event, s.Period, s.Transaction = 1, (until-from)*ms, d.Pack()
		r.Add(s)
	}
	wait(7, 30, 90, lock, waits.Details{State: waits.Sleeping, Waker: 8})
	wait(7, 90, 100, work, waits.Details{State: waits.Preempted})
	wait(8, 0, 100, poll, waits.Details{State: waits.Sleeping})
	return r.Write()
}
