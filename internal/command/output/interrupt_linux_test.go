package output

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"
)

func TestInterruptedWriteLeavesNoFile(t *testing.T) {
	const variable = "SIDEBAND_TEST_OUTPUT"
	if path := os.Getenv(variable); path != "" {
		t.Fatal(Write(new(cobra.Command), path, func(io.Writer) error {
			_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
			time.Sleep(time.Minute)
			return nil
		}))
	}
	dir := t.TempDir()
	child := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"="+filepath.Join(dir, "flame.html"))
	err := child.Run()
	if left, _ := os.ReadDir(dir); err == nil || err.Error() != "signal: terminated" || len(left) > 0 {
		t.Errorf("ended with %v, and left %v", err, left)
	}
}
