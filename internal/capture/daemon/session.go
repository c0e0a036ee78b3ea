package daemon

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	pingTime = 5 * time.Second
	pingStep = 20 * time.Millisecond
	// stopTime is how long a recorder gets to finish its file and to see its command end.
	stopTime = 30 * time.Second
)

// A session is a recorder that has been started, or could not be.
type session struct {
	Process
	process      *os.Process
	started      time.Time
	orders, acks *os.File
	done         chan struct{} // closed once no process runs
}

// start runs program as the session's recorder, and calls ended when that has exited.
func (s *session) start(program string, ended func(error)) (err error) {
	if err := os.MkdirAll(s.Dir, 0o755); err != nil {
		return err
	}
	if s.orders, err = makeFIFO(s.File(ControlFile)); err != nil {
		return err
	}
	if s.acks, err = makeFIFO(s.File(AckFile)); err != nil {
		return err
	}
	output, err := CreateOutput(s.Dir)
	if err != nil {
		return err
	}
	defer output.Close()
	args := append([]string{"record", "--control=fifo:" + ControlFile + "," + AckFile}, strings.Fields(s.Run)...)
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.Dir, output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGTERM}
	if err := cmd.Start(); err != nil {
		return err
	}
	s.process, s.PID, s.started = cmd.Process, cmd.Process.Pid, time.Now()
	go func() {
		ended(cmd.Wait())
		close(s.done)
	}()
	return nil
}

// CreateOutput opens the file for the messages of a folder's process. It keeps those of earlier ones.
func CreateOutput(dir string) (*os.File, error) {
	return os.OpenFile(Process{Dir: dir}.File(OutputFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// makeFIFO makes a new FIFO, so that nothing meant for an earlier recorder is in it.
func makeFIFO(path string) (*os.File, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return nil, &fs.PathError{Op: "mkfifo", Path: path, Err: err}
	}
	return os.OpenFile(path, os.O_RDWR, 0)
}

func (s *session) running() bool {
	select {
	case <-s.done:
		return false
	default:
		return true
	}
}

// ping reports whether the recorder answers an order.
func (s *session) ping() bool {
	answers := make([]byte, 4096)
	_ = s.acks.SetReadDeadline(time.Now().Add(time.Millisecond)) // A FIFO takes deadlines.
	_, _ = s.acks.Read(answers)                                  // those that came too late
	deadline := time.Now().Add(pingTime)
	_ = s.orders.SetWriteDeadline(deadline)
	if _, err := s.orders.WriteString("ping\n"); err != nil {
		return false
	}
	for s.running() && time.Now().Before(deadline) { // One that fails as it starts never answers.
		_ = s.acks.SetReadDeadline(time.Now().Add(pingStep))
		if n, err := s.acks.Read(answers); !errors.Is(err, os.ErrDeadlineExceeded) {
			return bytes.Contains(answers[:n], []byte("ack\n"))
		}
	}
	return false
}

// stop ends the recorder as Ctrl-C would, and kills it if that takes too long.
func (s *session) stop() {
	if s.running() {
		_ = s.process.Signal(unix.SIGTERM) // It may have just ended.
	}
	select {
	case <-s.done:
	case <-time.After(stopTime):
		_ = s.process.Kill()
		<-s.done
	}
	_ = s.orders.Close() // Either may be nil, and neither holds data of ours.
	_ = s.acks.Close()
}
