// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The leader keeps an event open and reads it once for each context switch, on
// behalf of all users. Its shape is a protocol with perf: perf attaches to the
// function on_switch by name, and takes the step from the map whose id is registered.
#include "reading.h"

PER_CPU(prev_readings, reading);
PER_CPU(diff_readings, reading);

SEC("raw_tp/sched_switch")
int on_switch(__u64 *unused)
{
	reading *latest = element(&prev_readings, 0), *step = element(&diff_readings, 0);
	reading before;

	if (!latest || !step)
		return 0;
	before = *latest;
	// A failed read must give an empty step: perf adds whatever it finds.
	if (!read_event(0, latest))
		*latest = before;
	*step = (reading){
		latest->counter - before.counter,
		latest->enabled - before.enabled,
		latest->running - before.running,
	};
	return 0;
}
