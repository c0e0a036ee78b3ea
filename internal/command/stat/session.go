package stat

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/counting"
	"github.com/sideband-perf/sideband/internal/workload"
)

// A session is all the runs of one command line.
type session struct {
	flags *flags
	plan  *plan
	out   *output

	control    *control
	interrupts chan os.Signal
	exited     <-chan struct{} // closed when the tasks of -p or -t have ended

	interrupt os.Signal // the first that came
	last      bool      // no run is to follow
	status    int
	tally     counting.Tally
	total     result.Total
}

func (s *session) run() (err error) {
	if s.control, err = openControl(s.flags.control); err != nil {
		return err
	}
	defer s.control.close()
	// They stay caught until the process ends: to let go costs a round trip to another thread for each.
	s.interrupts = workload.Interrupts()
	if len(s.plan.command) == 0 {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		s.exited = s.plan.target.Exited(ctx)
	}
	// The runs that ended well are worth printing, whatever became of the next.
	if err := cmp.Or(s.repeat(), s.print(), s.out.close()); err != nil {
		return err
	}
	if s.interrupt != nil && s.status == statusOf(s.interrupt) {
		s.status = workload.Raise(s.interrupt)
	}
	if s.status != 0 {
		return cli.Status(s.status)
	}
	return nil
}

func statusOf(received os.Signal) int {
	number, _ := received.(unix.Signal)
	return 128 + int(number)
}

func (s *session) repeat() error {
	forever := s.flags.repeat == 0
	for n := 0; !s.last && (forever || n < s.flags.repeat); n++ {
		if err := s.hook("--pre", s.flags.pre); err != nil || s.interrupted() {
			return err
		}
		if s.flags.sync {
			unix.Sync()
		}
		r := run{session: s, first: n == 0}
		if err := r.measure(); err != nil {
			return err
		}
		if err := s.hook("--post", s.flags.post); err != nil {
			return err
		}
		if forever {
			if err := s.print(); err != nil {
				return err
			}
		}
	}
	return nil
}

// interrupted takes a signal that came between runs.
func (s *session) interrupted() bool {
	select {
	case received := <-s.interrupts:
		s.interrupt, s.status, s.last = received, statusOf(received), true
	default:
	}
	return s.interrupt != nil
}

func (s *session) hook(flag, command string) error {
	if command == "" {
		return nil
	}
	shell := exec.Command("/bin/sh", "-c", command)
	shell.Stdin, shell.Stdout, shell.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := shell.Run(); err != nil && !s.interrupted() {
		return fmt.Errorf("the command of %s failed: %w", flag, err)
	}
	return nil
}

// print writes the totals of the runs since it was last called.
func (s *session) print() error {
	total, tally := s.total, s.tally
	s.total, s.tally = result.Total{}, counting.Tally{}
	if len(total.Elapsed) == 0 || s.flags.interval > 0 && !s.flags.summary {
		return nil
	}
	total.Subject, total.Rows = s.plan.subject(), tally.Rows()
	return s.out.Total(total)
}
