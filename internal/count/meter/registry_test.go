//go:build linux

package meter

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// The lock is one for the whole machine, so it is held only in a guest.
func TestLockGivesUpOnAStuckHolder(t *testing.T) {
	testenv.NeedGuest(t)
	testenv.Mounts(t)
	defer sys.LiftMemoryLock()()
	const path = "/sys/fs/bpf/registry"
	holder, err := lockRegistry(path, true, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	_, err = lockRegistry(path, true, 10*time.Millisecond)
	if want := fmt.Sprintf("process %d has kept", os.Getpid()); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
	holder.unlock()
	next, err := lockRegistry(path, false, 10*time.Millisecond)
	if err != nil {
		t.Fatal(err)
	}
	next.unlock()
}
