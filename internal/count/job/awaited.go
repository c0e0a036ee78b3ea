package job

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/cilium/ebpf"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/meter"
)

// mayAwait reports whether a BPF program that could not be found is one to wait for, since the command may load it.
func (p *Plan) mayAwait(name string, err error) bool {
	_, notID := strconv.ParseUint(name, 10, 32)
	alone := len(p.job.Programs) == 1 && !strings.Contains(p.job.Programs[0], ",")
	plain := p.job.Timing == Timing{Interval: p.job.Timing.Interval} && p.job.Control == ""
	return errors.Is(err, fs.ErrNotExist) && notID != nil && alone && plain && p.hasCommand()
}

// measureAwaited lets the command run, and counts its program from when that can be attached to.
func (m *measurement) measureAwaited(finished func(*Run)) (err error) {
	if err := m.job.Observer.Opened(); err != nil || m.interrupted() {
		return err
	}
	// The kernel's statistics count the runs before ours begin.
	statistics, err := meter.EnableStatistics()
	if err != nil {
		return err
	}
	m.job.Observer.Notice(fmt.Sprintf("waiting for the command to load the BPF program %q.", m.plan.awaited))
	if err := m.command.Release(); err != nil {
		return errors.Join(err, statistics.Close())
	}
	err = m.attachLate()
	_ = statistics.Close() // Closing this descriptor cannot fail.
	if err != nil {
		m.awaitCommand() // It has done no wrong.
		return err
	}
	defer func() {
		closeErr := m.set.Close()
		err = cmp.Or(err, closeErr)
	}()
	m.startTimers()
	return m.follow(m.plan.request, finished)
}

// awaitProgram returns the program once it is loaded.
func (m *measurement) awaitProgram() (bpf.ProgramID, error) {
	for !m.over {
		began := time.Now()
		id, err := bpf.FindProgram(m.plan.awaited)
		if !errors.Is(err, fs.ErrNotExist) {
			return id, err
		}
		select {
		case <-m.command.Done():
			m.over = true
		case received := <-m.interrupts:
			m.takeSignal(received)
		case <-time.After(time.Millisecond + 10*time.Since(began)): // Looking takes at most a tenth of a CPU.
		}
	}
	return 0, fmt.Errorf("the command did not load the BPF program %q, or unloaded it too soon to be seen",
		m.plan.awaited)
}

// attachLate starts counting, and tells how many runs came before. If it fails, it leaves no counter open.
func (m *measurement) attachLate() error {
	id, err := m.awaitProgram()
	if err != nil {
		return err
	}
	program, err := ebpf.NewProgramFromID(ebpf.ProgramID(id))
	if err != nil {
		return meter.Explain("open the BPF program that the command loaded", err)
	}
	defer program.Close()
	request := m.plan.request
	request.Programs = []bpf.ProgramID{id}
	if m.set, err = counting.Open(request); err != nil {
		return err
	}
	before, beforeErr := program.Stats()
	m.started = time.Now()
	enableErr := m.set.Enable()
	after, afterErr := program.Stats()
	if err := errors.Join(beforeErr, enableErr, afterErr); err != nil {
		return errors.Join(err, m.set.Close())
	}
	m.announce()
	missed := fmt.Sprint(before.RunCount)
	if after.RunCount != before.RunCount {
		missed += fmt.Sprint(" to ", after.RunCount)
	}
	m.job.Observer.Notice(fmt.Sprintf("counting BPF program %d. The counts lack its first %s runs.", id, missed))
	return nil
}
