package workload

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Interrupts catches the signals that ask a measurement to end: SIGINT, SIGTERM and,
// unless nohup has set it aside, SIGHUP. [signal.Stop] undoes it.
func Interrupts() chan os.Signal {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM)
	if !signal.Ignored(unix.SIGHUP) {
		signal.Notify(signals, unix.SIGHUP)
	}
	return signals
}

// Forward passes on a signal from [Interrupts]. The terminal sends Ctrl-C to the
// command as well, and many programs take a second as an order to skip their clean-up,
// so in the foreground SIGINT is not repeated. A command that started out ignoring SIGINT,
// as a script's background job does, gets SIGTERM in its place.
func (w *Workload) Forward(received os.Signal) {
	signals, _ := inheritedSignals()
	switch {
	case received == unix.SIGINT && signals.Ignored>>(unix.SIGINT-1)&1 != 0:
		w.Signal(unix.SIGTERM)
	case received != unix.SIGINT || !inForeground():
		w.Signal(received)
	}
}

func inForeground() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	group, err := unix.IoctlGetUint32(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && int(group) == unix.Getpgrp()
}

// Raise sends this process a signal that it has caught, so that its parent learns that it
// was interrupted: a shell then leaves its loop. A command calls it last of all. If the process
// was started ignoring the signal, Raise returns the status to exit with instead.
func Raise(received os.Signal) int {
	number, _ := received.(syscall.Signal)
	signal.Reset(received)
	// Sent to this thread, it arrives before the call returns.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), number) // the status serves if it fails
	return 128 + int(number)
}
