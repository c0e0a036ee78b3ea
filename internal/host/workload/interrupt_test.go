package workload

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"
)

func TestInterruptBeforeTheExecKeepsItsStatus(t *testing.T) {
	w, err := Hold([]string{"true"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	w.Signal(unix.SIGTERM)
	for errors.Is(unix.Waitid(unix.P_PID, w.PID(), new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
		continue
	}
	if failure, ok := errors.AsType[*StartError](w.Release()); !ok || failure.Status() != 143 {
		t.Errorf("got %v, want status 143", failure)
	}
}
