package main

import "fmt"

// sched compares the readers of the scheduler's and the locks' tracepoints. The recordings are
// of one workload alone, so that the benchmark traces nothing else on the machine.
func (b *bench) sched() error {
	const events = "sched:sched_switch,sched:sched_wakeup,sched:sched_wakeup_new,sched:sched_stat_runtime"
	workload := []string{"--", b.perf, "bench", "sched", "messaging", "-t", "-g", "4", "-l", "2000"}
	samples := map[string]uint64{}
	for name, args := range map[string][]string{
		"sched.data": {"record", "-e", events, "-o", "sched.data"},
		"lock.data":  {"lock", "record", "-o", "lock.data"},
	} {
		_, err := output(b.command(b.perf, append(args, workload...)...))
		if err == nil {
			samples[name], _, err = b.count(name)
		}
		if err != nil {
			return err
		}
	}
	row := func(args, file string) race {
		return race{name: fmt.Sprintf("%s, %d events", args, samples[file]), args: args + " -i " + file, runs: 7, faster: 5}
	}
	return b.race("Scheduler and locks",
		row("sched latency", "sched.data"), row("sched timehist", "sched.data"), row("lock contention", "lock.data"))
}
