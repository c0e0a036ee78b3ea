package job

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/host/control"
	"github.com/sideband-perf/sideband/internal/host/target"
	"github.com/sideband-perf/sideband/internal/host/workload"
	"github.com/sideband-perf/sideband/perf"
)

// A measurement is a run that is under way, from opening the counters to their last reading.
type measurement struct {
	*Session

	command *workload.Workload // nil if there is none
	set     *counting.Set

	started   time.Time         // when counting began or, if it waits for an order, could have
	previous  counting.Snapshot // the counts at the end of the last interval
	intervals int               // how many have ended

	// Each of these is nil unless its timer is running.
	delay, timeout, nextInterval <-chan time.Time

	switched   bool // an order may have stopped some counters
	unfollowed bool // the kernel is known to detach the counters at the exec

	over     bool // counting is to stop
	cutShort bool // counting is to stop, and the command is to be ended
	gaveUp   bool // a second signal said not to wait for the command
}

func (m *measurement) measure(finished func(*Run)) (err error) {
	request := m.plan.request
	if m.plan.hasCommand() {
		if m.command, err = m.job.Command.Hold(); err != nil {
			return err
		}
		defer m.command.Close()
	}
	if m.plan.awaited != "" {
		return m.measureAwaited(finished)
	}
	if m.plan.target.Kind == target.Command {
		request.Targets = []perf.Target{m.command.Target()}
		request.OnExec = m.job.Timing.startsAtOnce()
	}
	if m.set, err = counting.Open(request); err != nil {
		return cmp.Or(m.command.Interrupted(), err)
	}
	m.checkFollowed()
	defer func() {
		closeErr := m.set.Close()
		err = cmp.Or(err, closeErr)
	}()
	m.announce()
	if err := m.job.Observer.Opened(); err != nil || m.interrupted() {
		return err
	}
	if err := m.start(request.OnExec); err != nil {
		return err
	}
	return m.follow(request, finished)
}

// follow sees a run that has started to its end.
func (m *measurement) follow(request counting.Request, finished func(*Run)) error {
	for !m.over && !m.cutShort {
		if err := m.step(); err != nil {
			return m.explainEnd(err)
		}
	}
	outcome, err := m.finish()
	if err == nil {
		m.checkEscaped(outcome, request)
		finished(outcome)
	}
	return err
}

// announce passes on the fallbacks. Baselines differ a little from run to run, so only the first run's are told.
func (m *measurement) announce() {
	for _, text := range m.set.Notices {
		m.job.Observer.Notice(text)
	}
	if m.runs == 1 {
		for _, text := range m.set.Baselines {
			m.job.Observer.Notice(text)
		}
	}
}

func (m *measurement) start(onExec bool) error {
	m.started = time.Now()
	switch {
	case onExec:
		m.set.Begin()
	case m.job.Timing.startsAtOnce():
		if err := m.set.Enable(); err != nil {
			return err
		}
	default:
		m.job.Observer.Status("Events disabled")
	}
	if delay := m.job.Timing.Delay; delay > 0 {
		m.delay = time.After(delay)
	} else {
		m.startTimers()
	}
	if m.command == nil {
		return nil
	}
	return m.command.Release()
}

func (m *measurement) startTimers() {
	if m.job.Timing.Timeout > 0 {
		m.timeout = time.After(m.job.Timing.Timeout)
	}
	if m.job.Timing.Interval > 0 {
		m.nextInterval = time.Tick(m.job.Timing.Interval)
	}
}

// step waits for the next thing to happen, and acts on it.
func (m *measurement) step() error {
	select {
	case <-m.command.Done():
		m.over = true
	case <-m.targetExited:
		m.over = true
		m.ended = true
	case received := <-m.interrupts:
		m.takeSignal(received)
	case <-m.timeout:
		m.cutShort = true
	case <-m.delay:
		m.started = time.Now()
		m.startTimers()
		return m.setEnabled(true)
	case <-m.nextInterval:
		m.intervals++
		// The last interval is read, like any last reading, once the counters have stopped.
		if m.intervals != m.job.Timing.Intervals {
			return m.readInterval()
		}
		m.over = true
	case order, open := <-m.control.Orders:
		if !open {
			m.control.Orders = nil
			return nil
		}
		return m.answer(order)
	}
	return nil
}

// takeSignal lets a command end in its own way, unless it is the second signal.
func (m *measurement) takeSignal(received os.Signal) {
	if m.interrupt != nil || m.command == nil {
		m.over = true
		m.gaveUp = true
	} else {
		m.command.Forward(received)
	}
	m.interrupt = cmp.Or(m.interrupt, received)
	m.ended = true
}

func (m *measurement) setEnabled(on bool) error {
	if on {
		defer m.job.Observer.Status("Events enabled")
		return m.set.Enable()
	}
	defer m.job.Observer.Status("Events disabled")
	return m.set.Disable()
}

func (m *measurement) answer(order control.Order) error {
	m.switched = true
	known, err := m.obey(order)
	if known && err == nil {
		m.acknowledge()
	}
	return err
}

func (m *measurement) acknowledge() {
	if err := m.control.Acknowledge(); err != nil {
		m.job.Observer.Notice(fmt.Sprintf("--control: cannot acknowledge an order: %v.", err))
	}
}

// obey carries out an order from the control channel, and reports whether it was one.
func (m *measurement) obey(order control.Order) (known bool, err error) {
	verb, event := order.Verb, order.Argument
	switch {
	case verb == "ping" || verb == "snapshot":
	case verb == "stop":
		m.cutShort = true
		m.ended = true
	case verb != "enable" && verb != "disable":
		m.job.Observer.Status(
			fmt.Sprintf("--control: ignoring %q: the orders are enable, disable, ping and stop.", order))
		return false, nil
	case event != "":
		if err = m.set.Switch(event, verb == "enable"); errors.Is(err, counting.ErrNoEvent) {
			m.job.Observer.Status(fmt.Sprintf("--control: cannot %s %s: %v.", verb, event, err))
			return true, nil
		}
	default:
		err = m.setEnabled(verb == "enable")
	}
	return true, err
}

func (m *measurement) readInterval() error {
	at := time.Since(m.started)
	snapshot, err := m.set.Read()
	if err != nil {
		return err
	}
	return m.endInterval(at, snapshot)
}

func (m *measurement) endInterval(at time.Duration, snapshot counting.Snapshot) error {
	rows := m.plan.rules.Rows(snapshot.Since(m.previous))
	m.previous = snapshot
	if err := m.job.Observer.Read(at, snapshot); err != nil {
		return err
	}
	return m.job.Observer.Interval(at, rows)
}

// finish stops all the counters before it reads any, so that they cover the same span.
func (m *measurement) finish() (*Run, error) {
	outcome := &Run{Elapsed: time.Since(m.started), rules: m.plan.rules}
	if err := m.set.Disable(); err != nil {
		return nil, err
	}
	snapshot, err := m.set.Read()
	if err != nil {
		return nil, err
	}
	if m.job.Timing.Interval > 0 {
		if err := m.endInterval(outcome.Elapsed, snapshot); err != nil {
			return nil, err
		}
	}
	// The CPU time of a command that ran on after the counters stopped would not match their counts.
	_, inTime := m.command.Exit()
	exit, ended := m.awaitCommand()
	if ended && (inTime || m.cutShort) && m.plan.target.Kind == target.Command {
		snapshot.Usage = &result.Usage{User: exit.User, System: exit.System}
		outcome.maxRSS = exit.MaxRSS
	}
	m.job.Observer.Stopped(snapshot)
	if m.job.Timing.Interval == 0 {
		if err := m.job.Observer.Read(outcome.Elapsed, snapshot); err != nil {
			return nil, err
		}
	}
	outcome.snapshot = snapshot
	outcome.Usage = snapshot.Usage
	outcome.Status = m.status
	outcome.Interrupted = m.interrupt != nil
	return outcome, nil
}

// awaitCommand waits for the command, if there is one, and sets the exit status.
func (m *measurement) awaitCommand() (workload.Exit, bool) {
	if m.command != nil && m.cutShort {
		m.command.Signal(unix.SIGTERM)
	}
	exit, ended := m.command.Exit()
	for m.command != nil && !ended && !m.gaveUp {
		select {
		case <-m.command.Done():
			exit, ended = m.command.Exit()
		case received := <-m.interrupts:
			m.takeSignal(received)
		case _, open := <-m.control.Orders:
			// It is too late to obey, but the command may be waiting for the answer.
			if open {
				m.acknowledge()
			} else {
				m.control.Orders = nil
			}
		}
	}
	m.status = exit.Status
	switch {
	case !ended && m.interrupt != nil:
		m.status = statusOf(m.interrupt)
	case m.cutShort && exit.Signal == unix.SIGTERM:
		m.status = 0
	case exit.Signal == unix.SIGINT:
		m.interrupted() // Ctrl-C may end the command before it reaches this process
	case exit.Signal != 0 && exit.Signal != m.interrupt:
		m.job.Observer.Status(fmt.Sprintf("%s: %v", m.job.Command.Args[0], exit.Signal))
	}
	return exit, ended
}
