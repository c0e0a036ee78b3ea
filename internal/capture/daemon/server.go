package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// reloadInterval is how often the configuration is read.
const reloadInterval = 500 * time.Millisecond

// Server runs the sessions of a configuration file. Set its fields and call Run.
type Server struct {
	Config  string       // the file's path
	Base    string       // a folder that [Prepare] has accepted
	Program string       // sideband
	Log     func(string) // is called from any goroutine

	started  time.Time
	sessions []*session
	seen     []Definition // at the last reading
	failure  string       // of the last reading
}

// BusyError reports a folder that has a daemon already.
type BusyError struct {
	PID  int
	Base string
}

func (e *BusyError) Error() string {
	return fmt.Sprintf("another perf daemon (pid %d) owns %s", e.PID, e.Base)
}

// Prepare makes a daemon's folder. It refuses one that has a daemon, or in which others could plant links.
func Prepare(base string) error {
	if err := os.MkdirAll(base, 0o755); err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Stat(base, &stat); err != nil {
		return err
	}
	if int(stat.Uid) != os.Geteuid() || stat.Mode&unix.S_IWOTH != 0 {
		return fmt.Errorf("%s belongs to another user, or all may write to it. Choose a folder of your own", base)
	}
	file, err := lock(base)
	if err != nil {
		return err
	}
	return file.Close()
}

// lock takes the folder's lock, in the way that perf does, until the file is closed.
func lock(base string) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(base, LockFile), os.O_RDWR|os.O_CREATE, 0o640)
	if err != nil {
		return nil, err
	}
	whole := unix.Flock_t{Type: unix.F_WRLCK}
	err = unix.FcntlFlock(file.Fd(), unix.F_SETLK, &whole)
	if err == nil {
		return file, nil
	}
	defer file.Close()
	if errors.Is(err, unix.EAGAIN) && unix.FcntlFlock(file.Fd(), unix.F_GETLK, &whole) == nil {
		return nil, &BusyError{int(whole.Pid), base}
	}
	return nil, fmt.Errorf("cannot lock %s: %w", file.Name(), err)
}

// Run follows the configuration and answers requests, until one says to stop or ctx is done. It leaves no session running.
func (s *Server) Run(ctx context.Context) error {
	config, err := LoadConfig(s.Config)
	if err != nil {
		return err
	}
	locked, err := lock(s.Base)
	if err != nil {
		return err
	}
	defer locked.Close()
	if err := locked.Truncate(0); err != nil {
		return err
	}
	if _, err := fmt.Fprint(locked, os.Getpid()); err != nil {
		return err
	}
	dir, err := os.Open(s.Base)
	if err != nil {
		return err
	}
	defer dir.Close()
	_ = os.Remove(socketPath(dir)) // A daemon that was killed leaves it.
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socketPath(dir)})
	if err != nil {
		return fmt.Errorf("cannot listen in %s: %w", s.Base, err)
	}
	defer listener.Close()
	s.started = time.Now()
	s.Log(fmt.Sprintf("daemon started (pid %d)", os.Getpid()))
	s.apply(config.Sessions)
	defer s.apply(nil)
	return s.serve(ctx, listener, locked)
}

func (s *Server) serve(ctx context.Context, listener *net.UnixListener, locked io.Closer) error {
	reload := time.Now()
	for ctx.Err() == nil {
		if time.Now().After(reload) {
			s.reload()
			reload = time.Now().Add(reloadInterval)
		}
		_ = listener.SetDeadline(reload) // It fails only once closed, as does the next call.
		conn, err := listener.AcceptUnix()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			continue
		}
		if err != nil {
			return err
		}
		request, err := receive(conn)
		if err != nil {
			s.Log("ignored a request: " + err.Error())
			_ = conn.Close()
			continue
		}
		reply := s.answer(request)
		if request.Verb == Stop { // Whoever asked may start the next daemon at once.
			_ = listener.Close()
			_ = locked.Close()
		}
		_ = json.NewEncoder(conn).Encode(reply) // The client may have left.
		_ = conn.Close()
		if request.Verb == Stop {
			break
		}
	}
	return nil
}

// receive reads a request from root, or from the daemon's own user.
func receive(conn *net.UnixConn) (request Request, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return request, err
	}
	var peer *unix.Ucred
	var peerErr error
	err = raw.Control(func(fd uintptr) { peer, peerErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(err, peerErr); err != nil {
		return request, err
	}
	if peer.Uid != 0 && int(peer.Uid) != os.Geteuid() {
		return request, fmt.Errorf("it came from user %d", peer.Uid)
	}
	if err := conn.SetReadDeadline(time.Now().Add(pingTime)); err != nil {
		return request, err
	}
	err = json.NewDecoder(io.LimitReader(conn, 1<<16)).Decode(&request)
	return request, err
}

func (s *Server) answer(request Request) Reply {
	reply := Reply{Daemon: Process{PID: os.Getpid(), Dir: s.Base, Up: time.Since(s.started)}}
	if request.Verb == Stop {
		s.apply(nil)
	}
	for _, session := range s.sessions {
		if request.Session != "" && request.Session != session.Name {
			continue
		}
		p := session.Process
		p.Up = time.Since(session.started)
		switch {
		case !session.running():
		case request.Verb == Ping:
			p.OK = session.ping()
		case request.Verb == Signal:
			p.OK = session.process.Signal(unix.SIGUSR2) == nil
		}
		p.Ended = !session.running()
		reply.Sessions = append(reply.Sessions, p)
	}
	return reply
}

// reload applies the configuration once two readings agree, since a file that is being written is empty for a moment.
func (s *Server) reload() {
	config, err := LoadConfig(s.Config)
	if err != nil {
		if err.Error() != s.failure {
			s.failure = err.Error()
			s.Log("keeping the sessions as they are: " + s.failure)
		}
		return
	}
	if slices.Equal(config.Sessions, s.seen) {
		s.apply(config.Sessions)
	}
	s.seen, s.failure = config.Sessions, ""
}

// apply stops the sessions that have changed or gone, and starts those that are new. One that has ended stays so.
func (s *Server) apply(wanted []Definition) {
	kept := map[Definition]*session{}
	var stopping sync.WaitGroup
	for _, session := range s.sessions {
		if slices.Contains(wanted, session.Definition) {
			kept[session.Definition] = session
		} else {
			stopping.Go(session.stop)
		}
	}
	stopping.Wait()
	s.sessions = nil
	for _, d := range wanted {
		if kept[d] == nil {
			kept[d] = s.start(d)
		}
		s.sessions = append(s.sessions, kept[d])
	}
}

func (s *Server) start(d Definition) *session {
	started := &session{done: make(chan struct{})}
	started.Process = Process{Definition: d, Dir: filepath.Join(s.Base, "session-"+d.Name)}
	err := started.start(s.Program, func(err error) {
		text := fmt.Sprintf("session '%s' has ended", d.Name)
		if err != nil {
			text += ": " + err.Error()
		}
		s.Log(text)
	})
	if err != nil {
		close(started.done)
		s.Log(fmt.Sprintf("cannot start session '%s': %v", d.Name, err))
	} else {
		s.Log(fmt.Sprintf("session '%s' started (pid %d): record %s", d.Name, started.PID, d.Run))
	}
	return started
}
