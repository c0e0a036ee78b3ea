package capture

import (
	"errors"
	"time"

	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/host/control"
)

func (p *Plan) checkRanges() error {
	var previous time.Duration
	for i, r := range p.job.Ranges {
		if r.To <= r.From || i > 0 && r.From <= previous {
			return usagef("-D: each range must end after it starts, and start after the one before it has ended")
		}
		previous = r.To
	}
	if len(p.job.Ranges) > 1 && p.job.Waits != nil {
		return usagef("-D: %v, so --off-cpu takes only one range", recorder.ErrWaitsRun)
	}
	return nil
}

// A step is an order that the clock gives.
type step struct {
	at    time.Duration
	order control.Order
}

// timetable returns the steps of the job's delay or ranges.
func (j *Job) timetable() (steps []step) {
	add := func(at time.Duration, verb string) { steps = append(steps, step{at, control.Order{Verb: verb}}) }
	if j.Delay > 0 {
		add(j.Delay, "enable")
	}
	for i, r := range j.Ranges {
		if r.From > 0 {
			add(r.From, "enable")
		}
		if i < len(j.Ranges)-1 {
			add(r.To, "disable")
		} else {
			add(r.To, "stop")
		}
	}
	return steps
}

// steering starts and stops the sampling of a run, by the clock and by orders.
type steering struct {
	*run
	sampled bool // some event has been enabled
}

// runSteered runs the recorder at once, for the metadata, while sampling starts and stops as the job says.
func (r *run) runSteered() error {
	steps := r.job.timetable()
	if len(steps) == 0 && r.job.Control == "" && !r.options.Paused {
		return r.recorder.Run()
	}
	if r.options.Paused {
		r.job.notice("Events disabled")
	}
	s := steering{run: r, sampled: !r.options.Paused}
	drained := make(chan struct{})
	steered := make(chan error)
	go func() {
		err := s.steer(steps, drained)
		r.recorder.Stop()
		steered <- err
	}()
	runErr := r.recorder.Run()
	close(drained)
	err := errors.Join(runErr, <-steered)
	switch {
	case s.sampled:
	case len(steps) > 0:
		r.job.notice("the recording ended within the %v of -D, so nothing was sampled.", steps[0].at)
	default:
		r.job.notice("no order to enable the events came, so nothing was sampled.")
	}
	return err
}

// steer returns when the recording is to end, or has.
func (s *steering) steer(steps []step, drained <-chan struct{}) (err error) {
	orders := s.control.Orders
	for !s.ended && err == nil {
		var due <-chan time.Time
		if len(steps) > 0 {
			due = time.After(steps[0].at - time.Since(s.result.Start))
		}
		select {
		case <-drained:
			return nil
		case <-due:
			_, err = s.obey(steps[0].order)
			steps = steps[1:]
		case order, open := <-orders:
			if open {
				err = s.answer(order)
			} else {
				orders = nil
			}
		}
	}
	return err
}

func (s *steering) answer(order control.Order) error {
	known, err := s.obey(order)
	if errors.Is(err, recorder.ErrNoEvent) || errors.Is(err, recorder.ErrWaitsRun) {
		s.job.notice("--control: cannot %v: %v.", order, err)
	} else if !known || err != nil {
		return err
	}
	if err := s.control.Acknowledge(); err != nil {
		s.job.notice("--control: cannot acknowledge an order: %v.", err)
	}
	return nil
}

// obey carries out an order, and reports whether it was one.
func (s *steering) obey(order control.Order) (known bool, err error) {
	switch order.Verb {
	case "enable", "disable":
		err = s.setEnabled(order.Argument, order.Verb == "enable")
	case "stop":
		s.ended = true
	case "evlist":
		if listed := s.job.Progress.Listed; listed != nil {
			listed(describeEvents(s.recorder.Events()), order.Argument)
		}
	case "ping", "snapshot": // A snapshot is of a hardware trace, and there is none.
	default:
		s.job.notice("--control: ignoring %q: the orders are enable, disable, evlist, ping and stop.", order)
		return false, nil
	}
	return true, err
}

// setEnabled switches the events of one name or, if that is empty, all.
func (s *steering) setEnabled(name string, on bool) (err error) {
	subject, state := "Events", "disabled"
	switch {
	case name != "":
		subject = "Event " + name
		err = s.recorder.Switch(name, on)
	case on:
		err = s.recorder.Enable()
	default:
		err = s.recorder.Disable()
	}
	if err != nil {
		return err
	}
	if on {
		state = "enabled"
		s.sampled = true
	}
	s.job.notice("%s %s", subject, state)
	return nil
}
