// Package terminal gives the whole terminal to a view. It reads the keys, follows changes of size, hands the terminal
// to the shell while the process is suspended, and restores it at the end.
package terminal

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/gdamore/tcell/v2"
	"golang.org/x/sys/unix"
)

// ErrUnavailable means that the terminal could not be taken over, so nothing was shown.
var ErrUnavailable = errors.New("cannot draw on the terminal")

// Interrupted is the error of a view that a signal ended.
type Interrupted struct{ Signal os.Signal }

func (i Interrupted) Error() string { return i.Signal.String() }

// A View is what the terminal shows. Run calls it from one goroutine.
type View interface {
	// Draw fills an empty screen. It is called after every key, tick and change of size.
	Draw(c *Canvas)
	// Press acts on a key: the character that was typed, or a name such as "Enter" or "Ctrl-C".
	// The terminal keeps Ctrl-Z and Ctrl-L for itself.
	Press(key string)
	// Done reports whether the view has ended.
	Done() bool
}

// A Clock updates a live view. The zero Clock never ticks.
type Clock struct {
	Ticks <-chan time.Time
	Tick  func() error // called for each of the Ticks; an error ends the view
}

type terminal struct {
	screen  tcell.Screen
	signals chan os.Signal
}

// Run shows a view until it is done. However it ends, the terminal is left as it was.
func Run(view View, clock Clock) error {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGTSTP, unix.SIGCONT)
	defer signal.Stop(signals)

	screen, err := tcell.NewTerminfoScreen()
	if err == nil {
		err = screen.Init()
	}
	if err != nil {
		return fmt.Errorf("%w (TERM=%s): %v", ErrUnavailable, os.Getenv("TERM"), err)
	}
	defer screen.Fini()

	events := make(chan tcell.Event, 64)
	quit := make(chan struct{})
	defer close(quit)
	go screen.ChannelEvents(events, quit)

	t := &terminal{screen: screen, signals: signals}
	for err == nil && !view.Done() {
		Draw(screen, view)
		select {
		case event := <-events:
			err = t.handleEvent(event, view)
		case received := <-signals:
			err = t.handleSignal(received)
		case <-clock.Ticks:
			err = clock.Tick()
		}
	}
	return err
}

// Draw shows one frame of a view. Tests call it with a simulated screen.
func Draw(screen tcell.Screen, view View) {
	screen.Clear()
	screen.HideCursor()
	c := &Canvas{screen: screen}
	c.Width, c.Height = screen.Size()
	view.Draw(c)
	screen.Show()
}

func (t *terminal) handleEvent(event tcell.Event, view View) error {
	switch event := event.(type) {
	case nil, *tcell.EventError: // The terminal has gone.
		return Interrupted{unix.SIGHUP}
	case *tcell.EventResize:
		t.screen.Sync()
	case *tcell.EventKey:
		switch key := keyName(event); key {
		case "Ctrl-Z":
			return t.suspend(true)
		case "Ctrl-L":
			t.screen.Sync()
		default:
			view.Press(key)
		}
	}
	return nil
}

func (t *terminal) handleSignal(received os.Signal) error {
	switch received {
	case unix.SIGTSTP:
		return t.suspend(false)
	case unix.SIGCONT:
		// A SIGSTOP cannot be caught, so the shell has used the terminal meanwhile. Set it up again.
		return errors.Join(t.screen.Suspend(), t.screen.Resume())
	}
	return Interrupted{received}
}

// suspend gives the terminal back, and stops the process until it is continued. With wholeJob it stops the rest of the
// process group too, as the kernel would on Ctrl-Z if the terminal were not in raw mode.
func (t *terminal) suspend(wholeJob bool) error {
	if err := t.screen.Suspend(); err != nil {
		return err
	}
	if wholeJob {
		signal.Ignore(unix.SIGTSTP)
		_ = unix.Kill(0, unix.SIGTSTP) // This process stops in any case.
		signal.Notify(t.signals, unix.SIGTSTP)
	}
	if err := unix.Kill(os.Getpid(), unix.SIGSTOP); err != nil {
		return err
	}
	// Another thread may take the stop, and this one must draw nothing meanwhile.
	for {
		switch received := <-t.signals; received {
		case unix.SIGTSTP:
		case unix.SIGCONT:
			return t.screen.Resume()
		default:
			return Interrupted{received}
		}
	}
}

func keyName(event *tcell.EventKey) string {
	switch event.Key() {
	case tcell.KeyRune:
		return string(event.Rune())
	case tcell.KeyBackspace, tcell.KeyBackspace2:
		return "Backspace"
	}
	return tcell.KeyNames[event.Key()]
}
