package job

import (
	"fmt"

	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/host/target"
	"github.com/sideband-perf/sideband/internal/host/workload"
)

// checkFollowed gives up on the plain counters of a command that the kernel will not let them follow.
func (m *measurement) checkFollowed() {
	if m.plan.target.Kind != target.Command {
		return
	}
	if reason := m.command.Unfollowed(); reason != "" && m.set.Detach(reason) {
		m.unfollowed = true
		m.job.Observer.Notice(reason + ".\n" + workload.UnfollowedAdvice)
	}
}

// checkEscaped finds out afterwards that the kernel detached the counters, as from a command's child.
func (m *measurement) checkEscaped(run *Run, request counting.Request) {
	wholeRun := request.OnExec && !request.NoInherit && !m.switched
	exit, ended := m.command.Exit()
	if !wholeRun || !ended || m.unfollowed || run.Usage == nil {
		return
	}
	followed, known := run.snapshot.Followed()
	if warning := exit.Escaped(followed); known && warning != "" {
		m.job.Observer.Notice(warning + ".")
		run.snapshot.MarkPlain("part of the command was not followed")
	}
}

// explainEnd adds the command's fate to an error that ends a run. It hides the cause from
// callers, who would take a closed pipe for a reader that has seen enough.
func (m *measurement) explainEnd(err error) error {
	if _, ended := m.command.Exit(); m.command == nil || ended {
		return err
	}
	return fmt.Errorf("%v. %s was sent SIGTERM", err, m.job.Command.Args[0])
}
