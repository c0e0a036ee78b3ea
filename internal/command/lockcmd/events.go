package lockcmd

import (
	"fmt"

	"github.com/sideband-perf/sideband/internal/analysis/locks"
	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/pmu"
)

// addEvents adds the tracepoints of each kind of lock that the kernel has them for.
func addEvents(job *capture.Job, futexes bool) error {
	if !job.Sampling.CallGraph {
		job.Sampling.CallGraph = true
		job.Sampling.StackMethod = recorder.Unwound
	}
	// perf looks for the caller in the stack of a wait's end, too.
	const kernelStack = "/call-graph=fp,max-stack=12/"
	kernel := []capture.EventList{
		{Name: locks.Begin, Text: locks.Begin + kernelStack},
		{Name: locks.End, Text: locks.End + kernelStack},
	}
	user := []capture.EventList{
		{Text: locks.FutexEnter, Filters: []string{locks.FutexFilter()}},
		{Name: locks.FutexExit, Text: locks.FutexExit + "/call-graph=no/"},
	}
	catalog := pmu.System()
	_, noKernel := catalog.Parse(locks.Begin)
	_, noUser := catalog.Parse(locks.FutexEnter)
	switch {
	case noKernel != nil && (noUser != nil || !futexes):
		return noKernel
	case noKernel != nil:
		job.Notice(fmt.Sprintf("this kernel lacks %s, which came with Linux 5.19. Recording only futexes.",
			locks.Begin))
		kernel = nil
	case !futexes:
		user = nil
	case noUser != nil:
		job.Notice(fmt.Sprintf("this kernel lacks %s. Recording only the kernel's locks.", locks.FutexEnter))
		user = nil
	}
	job.Events = append(append(kernel, user...), job.Events...)
	return nil
}
