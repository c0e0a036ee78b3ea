package target

import (
	"bytes"
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// pollPeriod is how late the end of a thread may be noticed. The end of a process
// is noticed at once.
const pollPeriod = 20 * time.Millisecond

// Exited returns a channel that is closed when every process or thread that the target
// has now has ended. For other targets it never is. Cancel ctx to stop watching.
func (t *Target) Exited(ctx context.Context) <-chan struct{} {
	if len(t.IDs) == 0 {
		return nil
	}
	ids := t.IDs
	if chosen := t.Threads.Processes(); len(chosen) > 0 {
		ids = chosen
	}
	// Identify each task now, before its number can pass to another.
	started := make([]string, len(ids))
	for i, id := range ids {
		started[i] = readStatus(id).started
	}
	exited := make(chan struct{})
	go func() {
		for i, id := range ids {
			if !awaitExit(ctx, id, started[i], t.Kind == Processes) {
				return
			}
		}
		close(exited)
	}()
	return exited
}

func awaitExit(ctx context.Context, id int, started string, process bool) bool {
	if process {
		if fd, err := unix.PidfdOpen(id, 0); err == nil {
			defer func() { _ = unix.Close(fd) }() // nothing was written to it
			if readStatus(id).started != started {
				return true
			}
			if awaitReadable(ctx, fd) {
				return true
			}
		}
	}
	for ctx.Err() == nil {
		now := readStatus(id)
		// A process whose first thread has ended is a zombie while its others run.
		if now.started == "" || now.started != started || now.zombie && (!process || now.threads == "1") {
			return true
		}
		time.Sleep(pollPeriod)
	}
	return false
}

func awaitReadable(ctx context.Context, fd int) bool {
	for ctx.Err() == nil {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 500)
		if err != nil && !errors.Is(err, unix.EINTR) {
			break
		}
		if n > 0 {
			return true
		}
	}
	return false
}

// status holds fields of /proc/ID/stat. It is zero for a task that is gone.
type status struct {
	zombie           bool
	threads, started string
}

func readStatus(id int) status {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(id) + "/stat") // a failure leaves no fields
	// The command comes before the fields, in parentheses, and may hold any character.
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	const state, threads, started = 0, 17, 19
	if len(fields) <= started {
		return status{}
	}
	zombie := fields[state] == "Z" || fields[state] == "X"
	return status{zombie: zombie, threads: fields[threads], started: fields[started]}
}
