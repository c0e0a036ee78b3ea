package stat

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/counting"
	"github.com/sideband-perf/sideband/internal/target"
	"github.com/sideband-perf/sideband/internal/workload"
	"github.com/sideband-perf/sideband/perf"
)

// A run is one measurement, from opening the counters to their last reading.
type run struct {
	*session
	first bool

	command *workload.Workload // nil if there is none
	set     *counting.Set

	started                 time.Time // when counting began or, with -D -1, could have
	delay, timeout, nextRow <-chan time.Time
	previous                counting.Snapshot // at the end of the last interval
	intervals               int

	over     bool // counting is to stop
	cutShort bool // and the command is to be ended
	gaveUp   bool // a second signal said not to wait for it
}

func (r *run) measure() (err error) {
	request := r.plan.request
	if len(r.plan.command) > 0 {
		if r.command, err = workload.Hold(r.plan.command, os.Stdout); err != nil {
			return err
		}
		defer r.command.Close()
	}
	if r.plan.target.Kind == target.Command {
		request.Targets, request.OnExec = []perf.Target{r.command.Target()}, r.flags.delay == 0
	}
	if r.set, err = counting.Open(request); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, r.set.Close()) }()
	for _, text := range r.set.Notices {
		r.out.notice(text)
	}
	if r.first {
		for _, text := range r.set.Baselines {
			r.out.notice(text)
		}
	}
	if err := r.out.open(r.plan.format); err != nil || r.interrupted() {
		return err
	}
	if err := r.start(request.OnExec); err != nil {
		return err
	}
	for !r.over && !r.cutShort {
		if err := r.step(); err != nil {
			return err
		}
	}
	return r.finish()
}

func (r *run) start(onExec bool) error {
	r.started = time.Now()
	switch {
	case onExec:
		r.set.Begin()
	case r.flags.delay == 0:
		if err := r.set.Enable(); err != nil {
			return err
		}
	default:
		r.out.say("Events disabled")
	}
	if r.flags.delay > 0 {
		r.delay = time.After(milliseconds(r.flags.delay))
	} else {
		r.startTimers()
	}
	if r.command == nil {
		return nil
	}
	return r.command.Release()
}

func (r *run) startTimers() {
	if r.flags.timeout > 0 {
		r.timeout = time.After(milliseconds(r.flags.timeout))
	}
	if r.flags.interval > 0 {
		r.nextRow = time.Tick(milliseconds(r.flags.interval))
	}
}

// step waits for the next thing to happen, and acts on it.
func (r *run) step() error {
	select {
	case <-r.command.Done():
		r.over = true
	case <-r.exited:
		r.over, r.last = true, true
	case received := <-r.interrupts:
		r.takeSignal(received)
	case <-r.timeout:
		r.cutShort = true
	case <-r.delay:
		r.started = time.Now()
		r.startTimers()
		return r.turn(true)
	case <-r.nextRow:
		// The last interval is read, like any last reading, once the counters have stopped.
		if r.intervals++; r.intervals != r.flags.intervalCount {
			return r.readInterval()
		}
		r.over = true
	case order, open := <-r.control.orders:
		if !open {
			r.control.orders = nil
			return nil
		}
		return r.answer(order)
	}
	return nil
}

// takeSignal lets a command end in its own way, unless it is the second signal.
func (r *run) takeSignal(received os.Signal) {
	if r.interrupt != nil || r.command == nil {
		r.over, r.gaveUp = true, true
	} else {
		r.command.Forward(received)
	}
	r.interrupt, r.last = cmp.Or(r.interrupt, received), true
}

func (r *run) turn(on bool) error {
	if on {
		defer r.out.say("Events enabled")
		return r.set.Enable()
	}
	defer r.out.say("Events disabled")
	return r.set.Disable()
}

func (r *run) answer(order string) error {
	known, err := r.obey(order)
	if known && err == nil {
		r.acknowledge()
	}
	return err
}

func (r *run) acknowledge() {
	if err := r.control.acknowledge(); err != nil {
		r.out.notice(fmt.Sprintf("--control: cannot acknowledge an order: %v.", err))
	}
}

// obey carries out an order from --control, and reports whether it was one.
func (r *run) obey(order string) (known bool, err error) {
	verb, event, _ := strings.Cut(order, " ")
	verb, event = strings.ToLower(verb), strings.TrimSpace(event)
	switch {
	case verb == "ping" || verb == "snapshot":
	case verb == "stop":
		r.last, r.cutShort = true, true
	case verb != "enable" && verb != "disable":
		r.out.say(fmt.Sprintf("--control: ignoring %q: the orders are enable, disable, ping and stop.", order))
		return false, nil
	case event != "":
		if err = r.set.Switch(event, verb == "enable"); errors.Is(err, counting.ErrNoEvent) {
			r.out.say(fmt.Sprintf("--control: cannot %s %s: %v.", verb, event, err))
			return true, nil
		}
	default:
		err = r.turn(verb == "enable")
	}
	return true, err
}

func (r *run) readInterval() error {
	at := time.Since(r.started)
	snapshot, err := r.set.Read()
	if err != nil {
		return err
	}
	return r.printInterval(at, snapshot)
}

func (r *run) printInterval(at time.Duration, snapshot counting.Snapshot) error {
	tally := counting.Tally{Rules: r.plan.rules}
	tally.Add(snapshot.Since(r.previous))
	r.previous = snapshot
	return r.out.Interval(at, tally.Rows())
}

// finish stops all the counters before it reads any, so that they cover the same span.
func (r *run) finish() error {
	elapsed := time.Since(r.started)
	if err := r.set.Disable(); err != nil {
		return err
	}
	snapshot, err := r.set.Read()
	if err != nil {
		return err
	}
	if r.flags.interval > 0 {
		if err := r.printInterval(elapsed, snapshot); err != nil {
			return err
		}
	}
	_, inTime := r.command.Exit()
	if exit, ended := r.awaitCommand(); ended && (inTime || r.cutShort) && r.plan.target.Kind == target.Command {
		snapshot.Usage = &result.Usage{User: exit.User, System: exit.System}
	}
	if r.flags.verbose {
		r.out.explain(snapshot)
	}
	if r.interrupt != nil && len(r.total.Elapsed) > 0 {
		r.out.say("leaving the interrupted run out of the averages.")
		return nil
	}
	r.tally.Rules = r.plan.rules
	r.tally.Add(snapshot)
	r.total.Elapsed, r.total.Usage = append(r.total.Elapsed, elapsed), snapshot.Usage
	return nil
}

// awaitCommand waits for the command, if there is one, and sets the exit status.
func (r *run) awaitCommand() (workload.Exit, bool) {
	if r.command != nil && r.cutShort {
		r.command.Signal(unix.SIGTERM)
	}
	exit, ended := r.command.Exit()
	for r.command != nil && !ended && !r.gaveUp {
		select {
		case <-r.command.Done():
			exit, ended = r.command.Exit()
		case received := <-r.interrupts:
			r.takeSignal(received)
		case _, open := <-r.control.orders: // too late to obey, but the command may be waiting for the answer
			if open {
				r.acknowledge()
			} else {
				r.control.orders = nil
			}
		}
	}
	r.status = exit.Status
	switch {
	case !ended && r.interrupt != nil:
		r.status = statusOf(r.interrupt)
	case r.cutShort && exit.Signal == unix.SIGTERM:
		r.status = 0
	case exit.Signal == unix.SIGINT:
		r.interrupted() // Ctrl-C may end the command before it reaches this process
	case exit.Signal != 0 && exit.Signal != r.interrupt:
		r.out.say(fmt.Sprintf("%s: %v", r.plan.command[0], exit.Signal))
	}
	return exit, ended
}
