// Package browser shows profiles and annotated code on a terminal, with perf's keys.
package browser

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/gdamore/tcell/v2"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/safe"
)

// ErrNoTerminal means that the terminal could not be taken over, so nothing was shown.
var ErrNoTerminal = errors.New("cannot draw on the terminal")

// Interrupted is the error of a browser that a signal ended.
type Interrupted struct{ Signal os.Signal }

func (i Interrupted) Error() string { return i.Signal.String() }

// A page fills the screen, but for the last line.
type page interface {
	draw(c *canvas)
	// press acts on a key, named as by keyName, and reports whether it knows it.
	press(key string) bool
	hints() string
	help() string
}

// terminal is a stack of pages, of which the last is shown.
type terminal struct {
	screen  tcell.Screen
	palette palette
	notices func() []string
	seen    int // of the notices
	pages   []page
	message string // in place of the hints, until the next key
	prompt  *prompt

	ticks <-chan time.Time
	tick  func() error
}

// A prompt is a line that is being typed.
type prompt struct {
	label  string
	text   []rune
	change func(text string) // after each key, and with "" if the user gives up
}

func (t *terminal) push(p page) { t.pages = append(t.pages, p) }
func (t *terminal) pop()        { t.pages = t.pages[:len(t.pages)-1] }
func (t *terminal) top() page   { return t.pages[len(t.pages)-1] }

// run shows the pages until none is left. However it ends, the terminal is as it was.
func (t *terminal) run() (err error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGTSTP, unix.SIGCONT)
	defer signal.Stop(signals)
	if t.screen, err = tcell.NewTerminfoScreen(); err == nil {
		err = t.screen.Init()
	}
	if err != nil {
		return fmt.Errorf("%w (TERM=%s): %v", ErrNoTerminal, os.Getenv("TERM"), err)
	}
	defer t.screen.Fini()
	t.palette = newPalette(os.Getenv("NO_COLOR") == "" && t.screen.Colors() >= 8)
	events, quit := make(chan tcell.Event, 64), make(chan struct{})
	defer close(quit)
	go t.screen.ChannelEvents(events, quit)
	for len(t.pages) > 0 && err == nil {
		t.draw()
		select {
		case event := <-events:
			err = t.handle(event, signals)
		case received := <-signals:
			err = t.receive(received, signals)
		case <-t.ticks:
			err = t.tick()
		}
	}
	return err
}

func (t *terminal) handle(event tcell.Event, signals chan os.Signal) error {
	switch event := event.(type) {
	case nil, *tcell.EventError:
		return Interrupted{unix.SIGHUP}
	case *tcell.EventResize:
		t.screen.Sync()
	case *tcell.EventKey:
		switch key := keyName(event); key {
		case "Ctrl-Z":
			return t.suspend(signals, true)
		case "Ctrl-L":
			t.screen.Sync()
		default:
			t.press(key)
		}
	}
	return nil
}

func (t *terminal) receive(received os.Signal, signals chan os.Signal) error {
	switch received {
	case unix.SIGTSTP:
		return t.suspend(signals, false)
	case unix.SIGCONT: // after a SIGSTOP, in which the shell has had the terminal
		return errors.Join(t.screen.Suspend(), t.screen.Resume())
	}
	return Interrupted{received}
}

// suspend gives the terminal back until the process is continued. Ctrl-Z stops the whole job.
func (t *terminal) suspend(signals chan os.Signal, job bool) error {
	if err := t.screen.Suspend(); err != nil {
		return err
	}
	if job {
		signal.Ignore(unix.SIGTSTP)
		_ = unix.Kill(0, unix.SIGTSTP) // this process stops in any case
		signal.Notify(signals, unix.SIGTSTP)
	}
	if err := unix.Kill(os.Getpid(), unix.SIGSTOP); err != nil {
		return err
	}
	// Another thread may take the stop, and this one must draw nothing meanwhile.
	for {
		switch received := <-signals; received {
		case unix.SIGTSTP:
		case unix.SIGCONT:
			return t.screen.Resume()
		default:
			return Interrupted{received}
		}
	}
}

// keyName returns the character that was typed, or a name such as "Enter" or "Ctrl-C".
func keyName(event *tcell.EventKey) string {
	switch event.Key() {
	case tcell.KeyRune:
		return string(event.Rune())
	case tcell.KeyBackspace, tcell.KeyBackspace2:
		return "Backspace"
	}
	return tcell.KeyNames[event.Key()]
}

func (t *terminal) press(key string) {
	t.message = ""
	_, reading := t.top().(*pager)
	switch {
	case key == "Ctrl-C":
		t.pages = nil
	case t.prompt != nil:
		t.edit(key)
	case t.top().press(key):
	case key == "q":
		t.pop()
	case key == "Esc" || key == "Left":
		if len(t.pages) > 1 {
			t.pop()
		}
	case reading:
	case key == "?" || key == "h" || key == "F1":
		t.read("Keys", t.top().help()+commonHelp)
	case key == "l":
		t.readNotices()
	default:
		t.message = "That key does nothing here. Press ? for those that do."
	}
}

const commonHelp = `
Up Down PgUp PgDn Space Home End   move
l            show the warnings
? h F1       show this help
Ctrl-Z       suspend
q            leave this view; Ctrl-C leaves them all`

func (t *terminal) edit(key string) {
	p := t.prompt
	switch typed := []rune(key); {
	case key == "Enter":
		t.prompt = nil
	case key == "Esc":
		t.prompt, p.text = nil, nil
	case key == "Ctrl-U":
		p.text = nil
	case key == "Backspace":
		p.text = p.text[:max(0, len(p.text)-1)]
	case len(typed) == 1:
		p.text = append(p.text, typed[0])
	}
	p.change(string(p.text))
}

func (t *terminal) draw() {
	t.screen.Clear()
	t.screen.HideCursor()
	c := &canvas{screen: t.screen, palette: t.palette}
	c.width, c.height = t.screen.Size()
	// The end of a message is what to do about it, so it gets the lines that it needs.
	message := wrap(safe.Text(t.message), c.width)
	message = message[:min(len(message), max(1, c.height/2))]
	c.height -= len(message)
	if _, reading := t.top().(*pager); !reading {
		t.drawNotice(c)
	}
	t.top().draw(c)
	_, c.height = t.screen.Size()
	c.moveTo(c.height - len(message))
	switch {
	case t.prompt != nil:
		c.put(t.prompt.label, c.strong)
		c.put(string(t.prompt.text), c.plain)
		t.screen.ShowCursor(c.x, c.y)
	case t.message != "":
		for _, line := range message {
			c.put(line, c.warning)
			c.newLine()
		}
	default:
		c.hints(t.top().hints())
	}
	t.screen.Show()
}
