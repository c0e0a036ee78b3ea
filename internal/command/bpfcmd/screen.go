package bpfcmd

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

const (
	// The alternate screen, with no cursor and no wrapping of long lines.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	// The headings are the line after the summary.
	headingLine = 1
)

// screen is a terminal given over to a table. The keys that send signals go on working.
type screen struct {
	in, out *os.File
	modes   *unix.Termios // to restore; nil if in is no terminal
	keys    chan byte
	signals chan os.Signal // for handle
}

func openScreen(in, out *os.File) (*screen, error) {
	s := &screen{in: in, out: out, keys: make(chan byte), signals: make(chan os.Signal, 3)}
	if modes, err := unix.IoctlGetTermios(int(in.Fd()), unix.TCGETS); err == nil {
		s.modes = modes
		go s.readKeys()
	}
	signal.Notify(s.signals, unix.SIGWINCH, unix.SIGTSTP, unix.SIGCONT)
	if err := s.enter(); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *screen) readKeys() {
	var key [1]byte
	for {
		if _, err := s.in.Read(key[:]); err != nil {
			return
		}
		s.keys <- key[0]
	}
}

func (s *screen) enter() error {
	if s.modes != nil {
		modes := *s.modes
		modes.Lflag &^= unix.ECHO | unix.ICANON
		modes.Cc[unix.VMIN], modes.Cc[unix.VTIME] = 1, 0
		if err := unix.IoctlSetTermios(int(s.in.Fd()), unix.TCSETS, &modes); err != nil {
			return err
		}
	}
	_, err := s.out.WriteString(enterScreen)
	return err
}

func (s *screen) leave() error {
	_, err := s.out.WriteString(leaveScreen)
	if s.modes != nil {
		err = errors.Join(err, unix.IoctlSetTermios(int(s.in.Fd()), unix.TCSETS, s.modes))
	}
	return err
}

func (s *screen) close() error {
	signal.Stop(s.signals)
	return s.leave()
}

// handle gives the terminal back while the process is suspended.
func (s *screen) handle(received os.Signal) error {
	if received == unix.SIGTSTP {
		if err := errors.Join(s.leave(), unix.Kill(os.Getpid(), unix.SIGSTOP)); err != nil {
			return err
		}
		// Another thread may take the signal, and this one must draw nothing meanwhile.
		for received != unix.SIGCONT {
			received = <-s.signals
		}
	}
	if received == unix.SIGCONT {
		return s.enter()
	}
	return nil
}

// draw shows as many lines as fit above the footer.
func (s *screen) draw(lines []string, footer string) error {
	width, height, err := term.GetSize(int(s.out.Fd()))
	if err != nil || width == 0 || height == 0 {
		width, height = 80, 24
	}
	if hidden := len(lines) - (height - 1); hidden > 0 {
		lines, footer = lines[:height-1], fmt.Sprintf("%d more; %s", hidden, footer)
	}
	var frame strings.Builder
	frame.WriteString("\x1b[H")
	for i, line := range lines {
		format := "\x1b[2K%-*.*s\r\n"
		if i == headingLine {
			format = "\x1b[7m%-*.*s\x1b[m\r\n"
		}
		fmt.Fprintf(&frame, format, width, width, line)
	}
	fmt.Fprintf(&frame, "\x1b[J\x1b[%dH%.*s", height, width, footer)
	_, err = s.out.WriteString(frame.String())
	return err
}
