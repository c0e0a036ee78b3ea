package daemon

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Verb says what a request is for.
type Verb string

// The verbs.
const (
	List   Verb = "list"
	Ping   Verb = "ping"   // find out which sessions answer on their control channel
	Signal Verb = "signal" // send SIGUSR2
	Stop   Verb = "stop"   // end the sessions, and then the daemon
)

// Request is for one session or, if Session is empty, for all.
type Request struct {
	Verb    Verb
	Session string
}

// Process describes the daemon or a session.
type Process struct {
	Definition
	PID int
	Dir string
	Up  time.Duration
	OK  bool // the ping was answered, or the signal sent

	Ended bool // the session's recorder has exited, or never started
}

// The files in the folder of the daemon or of a session.
const (
	OutputFile  = "output"
	LockFile    = "lock"
	ControlFile = "control" // the daemon's socket, or a session's FIFO
	AckFile     = "ack"
)

// File returns the path of one of the process's files.
func (p Process) File(name string) string { return filepath.Join(p.Dir, name) }

// Reply describes the daemon, and the sessions that a request was for.
type Reply struct {
	Daemon   Process
	Sessions []Process
}

// ErrNotRunning reports a folder on which no daemon runs.
var ErrNotRunning = errors.New("no daemon is running")

// answerTime is longer than any request should take.
const answerTime = 2 * time.Minute

// socketPath names the socket through its open folder, since an address holds only 107 bytes.
func socketPath(base *os.File) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", base.Fd(), ControlFile)
}

// Ask sends a request to the daemon of a folder.
func Ask(base string, request Request) (reply Reply, err error) {
	var conn net.Conn
	dir, err := os.Open(base)
	if err == nil {
		defer dir.Close()
		conn, err = net.Dial("unix", socketPath(dir))
	}
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED) {
		return reply, fmt.Errorf("%w on %s", ErrNotRunning, base)
	}
	if err != nil {
		return reply, fmt.Errorf("cannot reach the daemon of %s: %w", base, err)
	}
	defer conn.Close()
	err = conn.SetDeadline(time.Now().Add(answerTime))
	if err == nil {
		err = json.NewEncoder(conn).Encode(request)
	}
	if err == nil {
		err = json.NewDecoder(conn).Decode(&reply)
	}
	if err != nil {
		return reply, fmt.Errorf("the daemon of %s did not answer: %v", base, err)
	}
	return reply, nil
}
